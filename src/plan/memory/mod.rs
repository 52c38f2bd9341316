//! The passes over a program's steps, which decide where each tensor lies.

mod bands;
mod guards;
mod in_place;
mod order;
mod overwrite;
mod planner;
mod recompute;
mod state;

pub use bands::MOST_PRODUCERS;
pub use planner::{ALIGNMENT, live_bytes, tops};
pub use state::UPDATE;

use super::program::{Buffer, Program, Role, Step, Target};
use crate::runtime::call::Slot;

/// A training step has a `recomputation`, with the most bytes of its arena if there is a limit.
pub fn assign(program: &mut Program, recomputation: Option<Option<usize>>) {
    let firmware = if let Target::Portable(own) = program.target { Some(own) } else { None };
    if firmware.is_some_and(|own| own.inputs_in_arena) {
        move_inputs_to_arena(program);
    }
    recomputation.into_iter().for_each(|limit| recompute::within(program, limit));
    if firmware.is_some() {
        order::for_least_memory(program);
    }
    state::update_in_place(program);
    state::update_early(program);
    if firmware.is_none() {
        guards::attach(program);
    }
    in_place::in_place(program);
    if let Some(firmware) = firmware {
        overwrite::at_the_peak(program, firmware.enough_bytes);
        in_place::in_place(program);
    }
    attach_epilogues(program);
    if firmware.is_none() {
        bands::join(program, bands::Limits::CHOSEN);
    }
    planner::place(program);
}

fn move_inputs_to_arena(program: &mut Program) {
    let first = program.buffers.len();
    program.buffers.extend(program.inputs.iter().map(|ty| Buffer { bytes: ty.bytes(), offset: 0 }));
    program.input_buffers = (first..program.buffers.len()).collect();
    for argument in program.steps.iter_mut().flat_map(|step| &mut step.arguments) {
        if let Slot::Input(input) = argument.slot {
            argument.slot = Slot::Buffer(first + input);
        }
    }
}

/// Makes an elementwise step part of the layer whose output it overwrites.
fn attach_epilogues(program: &mut Program) {
    let mut steps: Vec<Step> = Vec::new();
    for step in std::mem::take(&mut program.steps) {
        match steps.last_mut() {
            Some(layer)
                if (layer.about.role, step.about.role) == (Role::Layer, Role::Elementwise)
                    && layer.out == step.out
                    && layer.epilogue.is_none()
                    && layer.guard == step.guard
                    && layer.prefix.is_some() == step.prefix.is_some() =>
            {
                layer.epilogue = Some(Box::new(step))
            }
            _ => steps.push(step),
        }
    }
    program.steps = steps;
}
