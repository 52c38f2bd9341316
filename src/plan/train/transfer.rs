//! Moving what is learned between a trainer and the state of its plan, so that only one of them holds it.

use std::collections::HashMap;

use crate::graph::TensorType;
use crate::graph::train::{SKIPPED, TrainingGraph};
use crate::io::StateDict;
use crate::nn::module::streams::{set_streams, streams};
use crate::nn::{EntryMut, Module, visit_mut};
use crate::plan::run::Executor;
use crate::plan::weights::{copy_out, load};
use crate::tensor::{Array, Axes, Scalar};
use crate::train::{Optimizer, WeightAverage};
use crate::{DType, Result};

/// The parts of a trainer that a plan's state stands for.
pub struct Learner<'a> {
    pub model: &'a mut dyn Module,
    pub optimizer: &'a mut dyn Optimizer,
    pub average: Option<&'a mut WeightAverage>,
    pub was_skipped: bool,
}

/// What stays in the place of `array`. It takes no memory, and could not pass for weights.
fn hollow(array: &Array) -> Result<Array> {
    Array::repeat(
        array.dtype(),
        if array.dtype().is_float() { Scalar::Float(f64::NAN) } else { Scalar::Int(0) },
        array.sizes(),
    )
}

impl Learner<'_> {
    /// Each of its tensors that is a state of `step`, under that state's name.
    pub fn tensors(&mut self, step: &TrainingGraph) -> Result<HashMap<String, Array>> {
        let mut all = HashMap::<_, _>::from_iter(self.optimizer.state_dict(self.model)?.arrays);
        let was_skipped =
            Array::repeat(DType::Bool, Scalar::Int(self.was_skipped.into()), Axes::default())?;
        all.insert(SKIPPED.to_owned(), was_skipped);
        let averages = self.average.iter().flat_map(|own| &own.weights.arrays);
        all.extend(averages.map(|(key, array)| (format!("average/{key}"), array.clone())));
        all.extend(
            streams(self.model)
                .arrays
                .into_iter()
                .map(|(key, array)| (format!("random/{key}"), array)),
        );
        visit_mut(self.model, |key, entry| {
            if let EntryMut::Param(own, _) | EntryMut::Buffer(own, _) = entry {
                all.insert(format!("model/{key}"), own.array.clone());
            }
        });
        Ok(step.graph.states.iter().filter_map(|state| all.remove_entry(&state.name)).collect())
    }

    /// Copies its tensors to the state of `executor`, and frees them. What the optimiser has not begun to remember starts at 0.
    pub fn move_to(&mut self, step: &TrainingGraph, executor: &mut Executor) -> Result<()> {
        let tensors = self.tensors(step)?;
        executor.state.fill(0);
        for (state, own) in step.graph.states.iter().zip(&executor.program.states) {
            if let Some(array) = tensors.get(&state.name) {
                let array = array.converted(own.initial.dtype())?;
                copy_out(
                    &array,
                    &Axes::in_order(array.sizes().len()),
                    &mut executor.state[own.range.clone()],
                );
            }
        }
        let mut remembered = self.optimizer.state_dict(self.model)?;
        remembered.arrays.retain(|key, _| !tensors.contains_key(key));
        self.optimizer.load_state_dict(self.model, &remembered)?;
        self.replace(&mut |name| tensors.get(name).map(hollow).transpose(), false)
    }

    /// Replaces the model's and the average's tensors by `new` of their names, in the order that they `are_stored` in if so.
    fn replace(
        &mut self,
        new: &mut dyn FnMut(&str) -> Result<Option<Array>>,
        are_stored: bool,
    ) -> Result<()> {
        let mut outcome = Ok(());
        visit_mut(self.model, |key, entry| {
            let (tensor, order) = match entry {
                EntryMut::Param(own, provenance) => (own, provenance.order),
                EntryMut::Buffer(own, _) => {
                    let order = Axes::in_order(own.rank());
                    (own, order)
                }
                _ => return,
            };
            let stored = |array: Array| if are_stored { array.arranged(&order) } else { Ok(array) };
            match new(&format!("model/{key}")).and_then(|own| own.map(stored).transpose()) {
                Ok(Some(array)) => std::mem::replace(&mut tensor.array, array).never_recycle(),
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        });
        for (key, own) in self.average.iter_mut().flat_map(|own| &mut own.weights.arrays) {
            new(&format!("average/{key}"))?.into_iter().for_each(|array| *own = array);
        }
        outcome
    }

    /// Takes a copy of the state of `executor`.
    pub fn copy_from(&mut self, step: &TrainingGraph, executor: &Executor) -> Result<()> {
        let places: HashMap<_, _> = step
            .graph
            .states
            .iter()
            .map(|own| own.name.as_str())
            .zip(&executor.program.states)
            .collect();
        let read = |name: &str| {
            places
                .get(name)
                .map(|own| load(TensorType::of(&own.initial), &executor.state[own.range.clone()]))
                .transpose()
        };
        self.replace(&mut |name| read(name), true)?;

        let (mut positions, mut remembered): (StateDict, _) =
            (streams(self.model), self.optimizer.state_dict(self.model)?);
        for (key, position) in &mut positions.arrays {
            read(&format!("random/{key}"))?.into_iter().for_each(|array| *position = array);
        }
        set_streams(self.model, &positions)?;
        for update in &step.updates {
            let key = &step.graph.states[update.state].name["model/".len()..];
            let count =
                read(&format!("step/{key}"))?.expect("each update counts").dense::<i64>()[0];
            for name in step.moments.into_iter().flatten().chain(["step"]).filter(|_| count > 0) {
                let name = format!("{name}/{key}");
                remembered.arrays.extend(read(&name)?.map(|array| (name, array)));
            }
            if let Some(average) = &mut self.average {
                average.updates = count
                    .saturating_sub(update.settings.average_start as i64)
                    .max(0)
                    .cast_unsigned();
            }
        }
        self.optimizer.load_state_dict(self.model, &remembered)
    }
}
