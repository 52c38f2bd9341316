//! The passes over a program's steps, which decide where each tensor lies.

mod in_place;
mod planner;
mod state;

pub use planner::{ALIGNMENT, live_bytes};

use super::program::{Program, Role, Step};

pub fn assign(program: &mut Program) {
    state::update_in_place(program);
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
                    && layer.epilogue.is_none() =>
            {
                layer.epilogue = Some(Box::new(step))
            }
            _ => steps.push(step),
        }
    }
    program.steps = steps;
}
