//! Lets the step that computes a state's next value write it where the state is.
//!
//! Lowering copies each next value after all other steps. That copy stays if the old value is read later, or if a later
//! step can fail: a run that fails leaves the state as it was. It then runs as early as those allow, which frees its buffer.

use std::collections::HashMap;

use super::in_place::lines_up;
use crate::plan::program::{Program, Role, Step};
use crate::runtime::call::{Failure, Slot};
use crate::tensor::ranking;

/// The name of such a copy.
pub const UPDATE: &str = "update state";

pub fn update_in_place(program: &mut Program) {
    let (lifetimes, steps) = (program.lifetimes(), &program.steps);
    let last_failure = steps.iter().rposition(|step| step.failure != Failure::Never);
    let mut last_reads = vec![None; program.states.len()];
    for (time, step) in steps.iter().enumerate() {
        for argument in &step.arguments {
            if let Slot::State(state) = argument.slot {
                last_reads[state] = Some(time);
            }
        }
    }
    let mut homes = vec![None; program.buffers.len()];
    for step in steps {
        let (Role::Update(buffer), Slot::State(state)) = (step.about.role, step.out) else {
            continue;
        };
        // An output's buffer lives past the last step.
        let Some(life) = lifetimes[buffer].as_ref().filter(|life| life.end <= steps.len()) else {
            continue;
        };
        let (first, last_read) = (Some(life.start), last_reads[state]);
        let is_free =
            last_read < first || (last_read == first && lines_up(&steps[life.start], step.out));
        let is_safe = last_failure < first || steps[life.start].about.role == Role::Append;
        if is_free && is_safe && homes[buffer].is_none() {
            homes[buffer] = Some(step.out);
        }
    }
    program.steps.retain(
        |step| !matches!(step.about.role, Role::Update(buffer) if homes[buffer] == Some(step.out)),
    );
    for step in &mut program.steps {
        for slot in step.arguments.iter_mut().map(|own| &mut own.slot).chain([&mut step.out]) {
            if let Slot::Buffer(buffer) = *slot {
                *slot = homes[buffer].unwrap_or(*slot);
            }
        }
    }
}

/// Moves each of the last steps that only copy to a state to just after the last step that it must follow.
pub fn update_early(program: &mut Program) {
    let is_copy = |step: &&Step| matches!(step.out, Slot::State(_)) && step.about.name == UPDATE;
    let first = program.steps.len() - program.steps.iter().rev().take_while(is_copy).count();
    let (mut writes, mut reads, mut failure, mut places) =
        (HashMap::new(), HashMap::new(), None, Vec::new());
    for (time, step) in program.steps.iter().enumerate() {
        let earlier = step
            .arguments
            .iter()
            .map(|own| writes.get(&own.slot).copied())
            .chain([reads.get(&step.out).copied(), failure]);
        let place: usize = if time < first { time } else { earlier.flatten().max().unwrap_or(0) };
        for argument in &step.arguments {
            let last: &mut usize = reads.entry(argument.slot).or_default();
            *last = place.max(*last);
        }
        writes.insert(step.out, place);
        failure = if step.failure == Failure::Never { failure } else { Some(place) };
        places.push(place);
    }
    program.reorder(ranking(places.len(), |time| (places[time], time)));
}
