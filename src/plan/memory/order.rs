//! Runs a model's branches in the order that keeps the fewest bytes alive.
//!
//! The best order is NP-hard to find. This beam search adds one step at a time, and keeps the best few of the sets of steps that can have run.

use std::collections::HashSet;

use crate::plan::program::Program;
use crate::runtime::call::Slot;

const BEAM: usize = 32;
/// Each try copies a few numbers for each step, so a longer program stays as it is.
const MOST_STEPS: usize = 1000;

#[derive(Clone)]
struct Partial {
    order: Vec<usize>,
    is_done: Vec<bool>,
    /// For each buffer, the steps that have yet to write it, and those that have yet to read it.
    writers: Vec<u16>,
    readers: Vec<u16>,
    is_alive: Vec<bool>,
    alive: usize,
    peak: usize,
}

/// The buffers that a step reads, and the one that it writes.
type Uses = (Vec<usize>, usize);

impl Partial {
    fn can_run(&self, step: usize, (reads, _): &Uses) -> bool {
        !self.is_done[step] && reads.iter().all(|&buffer| self.writers[buffer] == 0)
    }

    fn then(mut self, program: &Program, step: usize, (reads, out): &Uses) -> Self {
        if !std::mem::replace(&mut self.is_alive[*out], true) {
            self.alive += program.buffers[*out].bytes;
        }
        (self.peak, self.is_done[step]) = (self.peak.max(self.alive), true);
        self.writers[*out] -= 1;
        self.order.push(step);
        for &buffer in reads {
            self.readers[buffer] -= 1;
            self.alive -= if self.readers[buffer] == 0 { program.buffers[buffer].bytes } else { 0 };
        }
        self
    }
}

pub fn for_least_memory(program: &mut Program) {
    let (count, buffers) = (program.steps.len(), program.buffers.len());
    let fits =
        program.buffers.iter().try_fold(0_usize, |all, own| all.checked_add(own.bytes)).is_some();
    // A state is updated in place only if its readers run before its writer.
    if count > MOST_STEPS || !fits || !program.states.is_empty() {
        return;
    }
    let buffer = |slot| if let Slot::Buffer(own) = slot { Some(own) } else { None };
    let uses = program.steps.iter().map(|step| {
        Some((
            step.arguments.iter().filter_map(|own| buffer(own.slot)).collect(),
            buffer(step.out)?,
        ))
    });
    let Some(uses) = uses
        .collect::<Option<Vec<Uses>>>()
        .filter(|all| all.iter().all(|(reads, out)| !reads.contains(out)))
    else {
        return;
    };
    let alive = program.input_buffers.iter().map(|&own| program.buffers[own].bytes).sum();
    let mut start = Partial {
        order: Vec::new(),
        is_done: vec![false; count],
        writers: vec![0; buffers],
        readers: vec![0; buffers],
        is_alive: vec![false; buffers],
        alive,
        peak: alive,
    };
    uses.iter().for_each(|(_, out)| start.writers[*out] += 1);
    uses.iter()
        .flat_map(|(reads, _)| reads)
        .chain(program.outputs.iter().map(|own| &own.buffer))
        .for_each(|&own| start.readers[own] += 1);
    // The bytes of a buffer that is read but never written would not have been counted.
    if (0..buffers).any(|own| {
        start.writers[own] == 0
            && start.readers[own] > 0
            && program.buffers[own].bytes > 0
            && !program.input_buffers.contains(&own)
    }) {
        return;
    }

    let given = uses
        .iter()
        .enumerate()
        .fold(start.clone(), |own, (step, uses)| own.then(program, step, uses));
    let mut beam = vec![start];
    for _ in 0..count {
        let mut next = Vec::new();
        for own in &beam {
            let ready =
                uses.iter().enumerate().filter(|&(step, uses)| own.can_run(step, uses)).take(BEAM);
            next.extend(
                ready
                    .map(|(step, uses)| own.clone().then(program, step, uses))
                    .filter(|own| own.peak < given.peak),
            );
        }
        next.sort_by_key(|own| (own.peak, own.alive));
        let mut seen = HashSet::new();
        beam = next.into_iter().filter(|own| seen.insert(own.is_done.clone())).take(BEAM).collect();
    }
    if let Some(best) = beam.first() {
        program.reorder(best.order.iter().copied());
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::testing::{checked, conv};

    #[test]
    fn each_wide_branch_is_narrowed_before_the_next_starts() {
        let plan = checked(&[1, 1, 8, 8], |x| {
            let wide =
                [conv(&x, 40, 1)?, conv(&x, 41, 1)?, conv(&x, 42, 1)?].map(|own| own.softmax(1));
            wide.into_iter().try_fold(x, |sum, own| own?.max_axis_keep(1)? * sum)
        });
        let [given, best] =
            [plan.summary(), plan.portable().unwrap().summary()].map(|own| own.live_bytes);
        assert!(best * 10 < given * 6, "{best} and {given}");
    }
}
