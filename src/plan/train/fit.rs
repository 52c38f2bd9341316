//! Compiling a training step: from a trainer's settings, and within a limit on memory.

use super::transfer::Learner;
use crate::graph::train::{Recipe, Settings, Traced, TrainingGraph};
use crate::nn::{Entry, visit};
use crate::plan::lower::lower_training;
use crate::plan::program::{Program, Target};
use crate::tensor::trace;
use crate::train::Formula;
use crate::{Error, Result};

/// The step of the `traced` loss, as `learner` would take it now.
pub fn graph(
    traced: &Traced,
    learner: &Learner<'_>,
    max_norm: Option<f64>,
) -> Result<TrainingGraph> {
    let unknown = || {
        Error::op("compile", &[], "a plan has steps only for `Sgd`, `Adam`, `AdamW` and `RmsProp`")
    };
    let Formula { rule, names, stepper } = learner.optimizer.formula().ok_or_else(unknown)?;
    stepper.check_groups(learner.model)?;
    learner.average.iter().try_for_each(|average| average.check(learner.model))?;
    let (remembered, mut not_finite) = (learner.optimizer.state_dict(learner.model)?, Vec::new());
    visit(learner.model, |key, entry| match entry {
        Entry::Buffer(buffer, _) if buffer.array.is_finite().is_ok_and(|own| !own) => {
            not_finite.push(key.to_owned())
        }
        _ => {}
    });
    let settings = |key: &str| {
        let (rate, weight_decay) = stepper.settings(key);
        let count =
            remembered.get::<i64>(&format!("step/{key}")).and_then(|own| own.item()).unwrap_or(0);
        Settings {
            rate,
            weight_decay,
            average_start: learner
                .average
                .as_ref()
                .map_or(0, |own| count as isize - own.updates as isize),
        }
    };
    let recipe = Recipe {
        rule,
        moments: names,
        maximize: stepper.maximize,
        max_norm,
        average_decay: learner.average.as_ref().map(|own| own.decay),
        settings: &settings,
        is_finite: &|key| !not_finite.iter().any(|own| own == key),
    };
    let mut step = trace::fold(|| TrainingGraph::new(traced, &recipe))?;
    step.graph.shrink_to_fit();
    Ok(step)
}

/// The program of `step` that computes the least again, and whose `size` is within `limit`.
pub fn program(
    step: &TrainingGraph,
    target: Target,
    limit: Option<usize>,
    size: &dyn Fn(&Program) -> usize,
) -> Result<Program> {
    let (mut program, mut least) = (lower_training(step, target, None)?, usize::MAX);
    let Some(limit) = limit else { return Ok(program) };
    // Gaps in the arena, and scratch, show only once the buffers are placed.
    let mut arena = program.arena_bytes;
    for tries in 0.. {
        let found = size(&program);
        if found <= limit {
            return Ok(program);
        }
        least = least.min(found);
        if arena == 0 {
            break;
        }
        arena =
            arena.saturating_sub((found - limit).max(arena >> 8_u32.saturating_sub(tries)).max(1));
        program = lower_training(step, target, Some(arena))?;
    }
    Err(Error::op(
        "compile",
        &[],
        format!("a step does not fit in {limit} bytes; the least that it can take is {least}"),
    ))
}
