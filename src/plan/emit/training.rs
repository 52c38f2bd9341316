//! The code of a training step: a state that can be stored, and a module that predicts with it.

use super::weights::{Weights, hash};
use super::{
    EmitOptions, Emitted, Module, budget, cargo_folder, check, fill, refuse, state, write_files,
};
use crate::Result;
use crate::graph::Graph;
use crate::graph::train::TrainingGraph;
use crate::plan::program::{Program, Target};
use crate::plan::weights::load;

/// Lowers a step for a target, within a limit on what a function says is its size.
type Lower<'a> = &'a dyn Fn(Target, Option<usize>, &dyn Fn(&Program) -> usize) -> Result<Program>;

/// What tells the state of one training step from another's: its layout, and the frozen weights that it was learned on.
pub fn fingerprint(graph: &Graph) -> u64 {
    /// Smaller constants are mostly settings, which may change.
    const LEAST_BYTES: usize = 257;
    let layout = graph
        .states
        .iter()
        .flat_map(|own| format!("{}: {}\n", own.name, graph.ty(own.value)).into_bytes());
    // A sum does not depend on the order in which passes leave them.
    let weights = graph
        .data
        .iter()
        .filter(|own| own.bytes().len() >= LEAST_BYTES)
        .map(|own| hash(own.bytes().iter().copied()));
    weights.fold(hash(layout), u64::wrapping_add)
}

/// Writes `step`, whose state starts as these `bytes`.
pub fn training(
    (step, lower): (&TrainingGraph, Lower<'_>),
    prediction: Option<&Graph>,
    bytes: &[u8],
    name: &str,
    options: &EmitOptions,
) -> Result<Emitted> {
    let folder = options.folder.clone().map_or_else(cargo_folder, Ok)?;
    check(name, options)?;
    if options.replaceable_weights || options.self_test.is_some() {
        return refuse("a training step has neither replaceable weights nor a self-test");
    }
    let ram = |program: &Program| budget::arena_bytes(program) + program.state_bytes();
    let mut program = lower(budget::target(options, 0), options.ram_limit, &ram)?;
    for state in &mut program.states {
        state.initial = load(state.ty(), &bytes[state.range.clone()])?;
    }

    let (mut weights, mut initial) = (Weights::new(false), None);
    let module = Module::new((&step.graph, &program), name, &mut weights, &mut |weights, _| {
        let items;
        (items, initial) =
            state::definitions((&step.graph, &program), &format!("{name}.state"), weights)?;
        Ok(items
            + &fill(
                include_str!("saving.rs.in"),
                &[("FINGERPRINT", &format!("{:#x}", fingerprint(&step.graph)))],
            ))
    })?;
    weights.begin_another();
    let predict = |graph: &Graph| {
        let graph = step.sharing_state(graph)?;
        Module::new(
            (&graph, &budget::choose(&graph, options)?.0),
            name,
            &mut weights,
            &mut |_, _| Ok(String::new()),
        )
    };
    let (predict, stored) =
        (prediction.map(predict).transpose()?, weights.finish(name, options, ""));

    let (mut code, mut emitted) = (
        module.text(&weights, &stored),
        Emitted { weight_bytes: weights.bytes.len(), ..module.emitted },
    );
    if let Some(own) = predict {
        let text = own.text(&weights, "#[allow(unused_imports)]\nuse super::{State, WEIGHTS};");
        code += &format!(
            "\n/// Predicts with what has been learned. It leaves the state as it is.\n#[allow(dead_code)]\npub mod predict {{\n{text}}}\n"
        );
        emitted.arena_bytes = emitted.arena_bytes.max(own.emitted.arena_bytes);
    }
    write_files(&folder, name, initial.as_deref(), &weights, &code).map(|()| emitted)
}
