//! Lets the step that computes a state's next value write it where the state is.
//!
//! Lowering copies each next value after all other steps. That copy stays if the old value is read later, or if a later
//! step can fail: a run that fails leaves the state as it was.

use super::in_place::lines_up;
use crate::plan::program::{Program, Role};
use crate::runtime::call::{Failure, Slot};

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
        if is_free && last_failure < first && homes[buffer].is_none() {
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
