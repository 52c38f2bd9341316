//! Has layers write over their inputs, a band at a time, where that lowers the most memory that a run needs.

use super::planner::profile;
use crate::plan::program::{Program, Step, Work};
use crate::runtime::call::{Form, Slot};

/// No layer does so for a need that is under `enough` bytes.
pub fn at_the_peak(program: &mut Program, enough: usize) {
    let (lifetimes, alive) = (program.lifetimes(), profile(program));
    // What a step needs as it is, and at the least.
    let needs = |(time, step): (usize, &Step)| {
        let (alive, first) = (
            alive.get(time).copied().unwrap_or(0),
            step.arguments.first().filter(|own| own.offset == 0).map(|own| own.slot),
        );
        let usual = alive.saturating_add(step.firmware_scratch_bytes());
        let (Some(other), Some(Slot::Buffer(input)), Slot::Buffer(_)) =
            (step.call().and_then(|own| own.overwriting.as_ref()), first, step.out)
        else {
            return [usual; 2];
        };
        let is_free = lifetimes[input].as_ref().is_some_and(|life| life.end == time + 1)
            && program.buffers[input].bytes == step.ty.bytes();
        match is_free && step.arguments.iter().all(|own| own.slot != step.out) {
            true => [
                usual,
                usual.min(alive - step.ty.bytes() + other.firmware_scratch_bytes.unwrap_or(0)),
            ],
            false => [usual; 2],
        }
    };
    let needs = Vec::from_iter(program.steps.iter().enumerate().map(needs));
    let goal = needs.iter().map(|own| own[1]).fold(enough, usize::max);
    for (step, [usual, _]) in program.steps.iter_mut().zip(needs) {
        if let Work::Kernel(call) = &mut step.work
            && let Some(other) = call.overwriting.take().filter(|_| usual > goal)
        {
            (*call, step.arguments[0].form) = (*other, Form::Aligned);
        }
    }
}
