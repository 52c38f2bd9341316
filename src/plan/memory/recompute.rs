//! Frees a tensor after its use in the forward pass, and computes it again for the backward pass.
//!
//! Each turn looks at the step where the most is alive, and takes the tensor that frees the most bytes there for its cost.

use std::cmp::Reverse;
use std::ops::Range;

use super::ALIGNMENT;
use super::in_place::lines_up;
use crate::plan::program::{Buffer, Program, Role};
use crate::runtime::call::{Failure, Slot};

/// With no limit, a step runs again only if it saves this many times as large a share of the memory as it adds to the time, and
/// all of them add no more than one part in `MOST_ADDED`.
const GAIN: f64 = 2.0;
const MOST_ADDED: usize = 8;
/// What is this many times smaller than a tensor is kept for it, rather than computed again too.
const NEGLIGIBLE: usize = 32;

/// One of the program's steps, on other buffers.
#[derive(Clone)]
struct Run {
    step: usize,
    /// For each argument.
    reads: Vec<Option<usize>>,
    writes: Option<usize>,
}

#[derive(Clone)]
struct Schedule<'a> {
    program: &'a Program,
    runs: Vec<Run>,
    /// For each buffer, the program's own that has the same elements.
    originals: Vec<usize>,
    /// That of the program's steps, each run once.
    cost: usize,
}

/// When each buffer is written and read.
struct Timeline {
    writers: Vec<Vec<usize>>,
    readers: Vec<Vec<usize>>,
    lives: Vec<Range<usize>>,
    /// The bytes that are alive during each run.
    alive: Vec<usize>,
}

impl Timeline {
    fn peak(&self) -> usize {
        self.alive.iter().copied().max().unwrap_or(0)
    }

    /// Of two schedules, the one for which this is less needs less memory, at its peak or else next to it.
    fn heights(&self) -> Vec<usize> {
        let mut heights = self.alive.clone();
        heights.sort_unstable_by_key(|&own| Reverse(own));
        heights
    }
}

/// The runs that compute a buffer again, by their times, just before the time `at`.
struct Chain {
    buffer: usize,
    at: usize,
    times: Vec<usize>,
    cost: usize,
}

impl Schedule<'_> {
    fn bytes(&self, buffer: usize) -> usize {
        self.program.buffers[self.originals[buffer]].bytes.next_multiple_of(ALIGNMENT)
    }

    fn timeline(&self) -> Timeline {
        let (count, end) = (self.originals.len(), self.runs.len());
        let (mut writers, mut readers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (time, run) in self.runs.iter().enumerate() {
            run.reads.iter().flatten().for_each(|&own| readers[own].push(time));
            run.writes.iter().for_each(|&own| writers[own].push(time));
        }
        self.program.outputs.iter().for_each(|own| readers[own.buffer].push(end));
        let life = |own: usize| {
            let last = readers[own].last().max(writers[own].last());
            last.map_or(0..0, |last| writers[own].first().copied().unwrap_or(0)..last + 1)
        };
        let (lives, mut changes) = (Vec::from_iter((0..count).map(life)), vec![0_i128; end + 2]);
        for (buffer, life) in lives.iter().enumerate() {
            changes[life.start] += self.bytes(buffer) as i128;
            changes[life.end] -= self.bytes(buffer) as i128;
        }
        let (mut alive, mut sum) = (Vec::new(), 0);
        for (time, run) in self.runs.iter().enumerate() {
            sum += changes[time];
            let step = &self.program.steps[run.step];
            let is_overwritten =
                |(own, argument): (&Option<usize>, &crate::runtime::call::Argument)| {
                    own.is_some_and(|own| {
                        lives[own].end == time + 1
                            && self.program.buffers[self.originals[own]].bytes == step.ty.bytes()
                            && lines_up(step, argument.slot)
                    })
                };
            let saved =
                run.writes.filter(|_| run.reads.iter().zip(&step.arguments).any(is_overwritten));
            alive.push(
                usize::try_from(sum).unwrap_or(usize::MAX) - saved.map_or(0, |own| self.bytes(own)),
            );
        }
        Timeline { writers, readers, lives, alive }
    }

    /// How to do without `buffer` at the time `peak`. Nothing may run after the time `last`, when the states change.
    fn chain(&self, timeline: &Timeline, buffer: usize, [peak, last]: [usize; 2]) -> Option<Chain> {
        let Timeline { writers, readers, lives, .. } = timeline;
        let next = *readers[buffer].iter().find(|&&time| time >= peak)?;
        let (at, is_output) = (next.min(last), lives[buffer].end > self.runs.len());
        if at <= peak || is_output || *writers[buffer].last()? >= peak {
            return None;
        }
        let (mut chain, mut waiting) =
            (Chain { buffer, at, times: Vec::new(), cost: 0 }, vec![buffer]);
        while let Some(own) = waiting.pop() {
            for &time in &writers[own] {
                let (run, step) = (&self.runs[time], &self.program.steps[self.runs[time].step]);
                // An eager step may not give the same again.
                step.call()?;
                if chain.times.contains(&time) {
                    continue;
                }
                chain.times.push(time);
                chain.cost = chain.cost.saturating_add(step.cost());
                let is_gone = |&&read: &&usize| {
                    lives[read].end <= peak && self.bytes(read) > self.bytes(buffer) / NEGLIGIBLE
                };
                waiting.extend(run.reads.iter().flatten().filter(is_gone));
            }
        }
        chain.times.sort_unstable();
        Some(chain)
    }

    /// This schedule with `chain`. If it `shares`, what the chain computes on its way also serves for later chains.
    fn with(&self, timeline: &Timeline, chain: &Chain, shares: bool) -> Self {
        let (mut own, mut copies) = (self.clone(), vec![None; self.originals.len()]);
        let mut again = Vec::new();
        for &time in &chain.times {
            let mut run = self.runs[time].clone();
            run.reads.iter_mut().flatten().for_each(|read| *read = copies[*read].unwrap_or(*read));
            run.writes = run.writes.map(|buffer| {
                *copies[buffer].get_or_insert_with(|| {
                    own.originals.push(self.originals[buffer]);
                    own.originals.len() - 1
                })
            });
            again.push(run);
        }
        let fresh = self.originals.len()..own.originals.len();
        for read in own.runs[chain.at..].iter_mut().flat_map(|run| &mut run.reads).flatten() {
            if *read == chain.buffer {
                *read = copies[chain.buffer].expect("the chain writes it");
            } else if shares && timeline.lives[*read].start >= chain.at {
                *read = fresh
                    .clone()
                    .find(|&copy| own.originals[copy] == self.originals[*read])
                    .unwrap_or(*read);
            }
        }
        own.runs.splice(chain.at..chain.at, again);

        let (mut is_read, mut runs) = (vec![false; own.originals.len()], Vec::new());
        self.program.outputs.iter().for_each(|output| is_read[output.buffer] = true);
        for run in std::mem::take(&mut own.runs).into_iter().rev() {
            let checks = |buffer| {
                self.program.steps[run.step].failure != Failure::Never
                    && buffer < self.program.buffers.len()
            };
            if run.writes.is_none_or(|buffer| is_read[buffer] || checks(buffer)) {
                run.reads.iter().flatten().for_each(|&read| is_read[read] = true);
                runs.push(run);
            }
        }
        runs.reverse();
        Self { runs, ..own }
    }

    /// A schedule that needs less memory, and what it adds to the cost.
    fn improved(
        &self,
        timeline: &Timeline,
        spare: Option<usize>,
    ) -> Option<(Self, Timeline, usize)> {
        let (heights, last) =
            (timeline.heights(), self.runs.iter().position(|run| run.writes.is_none())?);
        let peak = timeline.alive.iter().position(|&own| own == heights[0])?;
        let chains =
            (0..self.originals.len()).filter_map(|own| self.chain(timeline, own, [peak, last]));
        let is_worth_it = |chain: &Chain| {
            spare.is_none_or(|spare| {
                let saved = self.bytes(chain.buffer) as f64
                    / (heights[0] + self.program.state_bytes()) as f64;
                chain.cost <= spare
                    && saved >= (GAIN * chain.cost as f64 / self.cost as f64).max(1.0 / 64.0)
            })
        };
        let mut chains = Vec::from_iter(chains.filter(is_worth_it));
        // A step takes some time, however small it is.
        let price = |chain: &Chain| {
            (chain.cost + 256 * chain.times.len()) as f64 / self.bytes(chain.buffer) as f64
        };
        chains.sort_by(|a, b| price(a).total_cmp(&price(b)));
        chains.iter().flat_map(|chain| [(chain, true), (chain, false)]).find_map(
            |(chain, shares)| {
                let other = self.with(timeline, chain, shares);
                let found = other.timeline();
                (found.heights() < heights).then_some((other, found, chain.cost))
            },
        )
    }
}

/// Brings what is alive at once down to `limit`, as far as it can. With none, it does only what saves much for little.
pub fn within(program: &mut Program, limit: Option<usize>) {
    let buffer = |slot| if let Slot::Buffer(own) = slot { Some(own) } else { None };
    let run = |(index, step): (usize, &crate::plan::program::Step)| Run {
        step: index,
        reads: step.arguments.iter().map(|own| buffer(own.slot)).collect(),
        writes: buffer(step.out),
    };
    let runs = program.steps.iter().enumerate().map(run).collect();
    let cost = program.steps.iter().map(|step| step.cost()).fold(0, usize::saturating_add);
    let mut best =
        Schedule { program, runs, originals: (0..program.buffers.len()).collect(), cost };
    for mut spare in [Some(cost / MOST_ADDED)].into_iter().chain(limit.map(|_| None)) {
        let (mut schedule, mut timeline) = (best.clone(), best.timeline());
        let mut least = timeline.peak();
        for _ in 0..4 * program.steps.len() {
            if spare.is_none() && Some(least) <= limit {
                break;
            }
            let Some((other, found, cost)) = schedule.improved(&timeline, spare) else { break };
            (schedule, timeline, spare) = (other, found, spare.map(|own| own - cost));
            if timeline.peak() < least {
                (best, least) = (schedule.clone(), timeline.peak());
            }
        }
    }

    let Schedule { runs, originals, .. } = best;
    let step = |run: Run| {
        let mut step = program.steps[run.step].clone();
        let slots = step.arguments.iter_mut().map(|own| &mut own.slot).chain([&mut step.out]);
        let mut is_moved = false;
        for (slot, new) in slots.zip(run.reads.into_iter().chain([run.writes])) {
            let new = new.map_or(*slot, Slot::Buffer);
            is_moved |= std::mem::replace(slot, new) != new;
        }
        // These name buffers too.
        if is_moved && matches!(step.about.role, Role::Choice(_) | Role::Update(_)) {
            step.about.role = Role::Other;
        }
        step
    };
    program.steps = runs.into_iter().map(step).collect();
    program.buffers =
        originals.into_iter().map(|own| Buffer { offset: 0, ..program.buffers[own] }).collect();
}
