//! The passes over a program's steps, which decide where each tensor lies.

mod in_place;
mod planner;
mod state;

pub use planner::{ALIGNMENT, live_bytes};
pub use state::UPDATE;

use super::program::{Program, Role, Step};

pub fn assign(program: &mut Program) {
    state::update_in_place(program);
    state::update_early(program);
    in_place::in_place(program);
    attach_epilogues(program);
    planner::place(program);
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
                    && layer.prefix.is_some() == step.prefix.is_some() =>
            {
                layer.epilogue = Some(Box::new(step))
            }
            _ => steps.push(step),
        }
    }
    program.steps = steps;
}
