//! What the optimisers share: their groups, their memory of each parameter, and a step's bookkeeping.

use std::collections::HashMap;

use super::Group;
use super::resumable::rate_in;
use crate::io::StateDict;
use crate::kernel::update::{Rule, Update, update};
use crate::nn::{Entry, EntryMut, Module, chosen, state, visit, visit_mut};
use crate::simd::Level;
use crate::tensor::{Array, NodeId, RawTensor, threads, trace, with_float};
use crate::{Error, Gradients, Result, Tensor};

/// PyTorch's name for each of a rule's moments; `None` if the settings do not need it.
pub(super) type Names = [Option<&'static str>; 3];

#[derive(Clone, Default)]
struct Memory {
    /// Each is dense in the order of its parameter.
    moments: [Option<Array>; 3],
    count: u64,
}

#[derive(Clone)]
pub(super) struct Stepper {
    pub rate: f64,
    /// The rate to which those of the groups are relative.
    first_rate: f64,
    pub weight_decay: f64,
    pub maximize: bool,
    pub groups: Vec<Group>,
    memories: HashMap<NodeId, Memory>,
}

impl Stepper {
    pub fn new(rate: f64, weight_decay: f64) -> Self {
        Self {
            rate,
            first_rate: rate,
            weight_decay,
            maximize: false,
            groups: Vec::new(),
            memories: HashMap::new(),
        }
    }

    /// The learning rate and the weight decay of one parameter.
    fn settings(&self, key: &str) -> [f64; 2] {
        let groups = || self.groups.iter().filter(|group| group.pattern.matches(key));
        let factor = if self.first_rate == 0.0 { 1.0 } else { self.rate / self.first_rate };
        let rate =
            groups().find_map(|group| group.learning_rate).map_or(self.rate, |own| own * factor);
        [rate, groups().find_map(|group| group.weight_decay).unwrap_or(self.weight_decay)]
    }

    pub fn step(
        &mut self,
        model: &mut dyn Module,
        gradients: &Gradients,
        rule: Rule,
        names: Names,
    ) -> Result<()> {
        if trace::forbid("Optimizer::step", "changes the model, which a plan cannot", None) {
            return Ok(());
        }
        self.groups.iter().try_for_each(|group| chosen(model, "step", &group.pattern).map(drop))?;
        let (mut trainable, mut updated, mut outcome) = (0, 0, Ok(()));
        visit_mut(model, |key, entry| {
            let EntryMut::Param(param) = entry else { return };
            trainable += usize::from(param.is_tracked());
            if let (true, Some(id), Some(gradient), Ok(())) =
                (param.is_tracked(), param.watch_id(), gradients.of(param), &outcome)
            {
                updated += 1;
                let (settings, gradient) =
                    (self.settings(key), RawTensor::from(gradient.read("step").clone()));
                outcome = if self.maximize { gradient.negate() } else { Ok(gradient) }.and_then(
                    |gradient| {
                        self.memories.entry(id).or_default().step(
                            &mut param.array,
                            &gradient.array,
                            rule,
                            names,
                            settings,
                        )
                    },
                );
            }
        });
        if trainable > 0 && updated == 0 {
            let reason = "none of the model's parameters has a gradient; was the loss computed with another model, or with a clone of this one?";
            return Err(Error::op("step", &[], reason));
        }
        outcome
    }

    pub fn state_dict(&self, model: &dyn Module, names: Names) -> Result<StateDict> {
        let (mut state, mut found) = (StateDict::new(), 0);
        state.insert("learning_rate", Tensor::scalar(self.rate));
        state.insert("first_learning_rate", Tensor::scalar(self.first_rate));
        for (key, id, _) in parameters(model) {
            let Some(memory) = self.memories.get(&id) else { continue };
            found += 1;
            state.insert(format!("step/{key}"), Tensor::scalar(memory.count.cast_signed()));
            let moments = names.iter().zip(&memory.moments);
            state.arrays.extend(moments.filter_map(|(name, moment)| {
                Some((format!("{}/{key}", (*name)?), moment.clone()?))
            }));
        }
        match self.memories.len() - found {
            0 => Ok(state),
            lost => Err(Error::op(
                "Optimizer::state_dict",
                &[],
                format!(
                    "it has stepped {lost} parameters that are not in this model; is this a clone, or only a part?"
                ),
            )),
        }
    }

    pub fn load_state_dict(
        &mut self,
        model: &dyn Module,
        given: &StateDict,
        names: Names,
    ) -> Result<()> {
        // What it would hold after stepping the same parameters.
        let mut stepped = parameters(model);
        stepped.retain(|(key, ..)| given.dtype(&format!("step/{key}")).is_some());
        let blank = |(_, id, weights): &(String, NodeId, Array)| {
            (*id, Memory { moments: names.map(|name| name.map(|_| weights.clone())), count: 0 })
        };
        let mut new = Self { memories: stepped.iter().map(blank).collect(), ..self.clone() };
        state::compare(&new.state_dict(model, names)?, given).into_result()?;

        for (key, id, weights) in &stepped {
            let memory = new.memories.entry(*id).or_default();
            memory.count = given.get::<i64>(&format!("step/{key}"))?.item()?.max(0).cast_unsigned();
            for (moment, name) in memory.moments.iter_mut().zip(names) {
                *moment = name
                    .map(|name| {
                        state::stored_like(weights, &given.arrays[&format!("{name}/{key}")])
                    })
                    .transpose()?;
            }
        }
        (new.rate, new.first_rate) =
            (rate_in(given, "learning_rate")?, rate_in(given, "first_learning_rate")?);
        *self = new;
        Ok(())
    }
}

fn parameters(model: &dyn Module) -> Vec<(String, NodeId, Array)> {
    let mut all = Vec::new();
    visit(model, |key, entry| {
        if let Entry::Param(param) = entry {
            all.extend(param.watch_id().map(|id| (key.to_owned(), id, param.array.clone())));
        }
    });
    all
}

impl Memory {
    fn step(
        &mut self,
        weights: &mut Array,
        gradient: &Array,
        rule: Rule,
        names: Names,
        [rate, weight_decay]: [f64; 2],
    ) -> Result<()> {
        let order = weights.layout.order();
        let fresh = || Array::unwritten(weights.dtype(), weights.sizes(), &order);
        for (moment, name) in self.moments.iter_mut().zip(names) {
            match moment {
                _ if name.is_none() => *moment = None,
                None => *moment = Some(fresh()?.zeroed()),
                // It may be shared with a clone of the optimiser, or with a state dict.
                Some(own) => {
                    if !own.is_unshared() {
                        *own = own.copied(&order)?
                    }
                }
            }
        }
        // The loss's graph may still read the old weights.
        if !weights.is_unshared() {
            *weights = weights.copied(&order)?;
        }
        let gradient = gradient.arranged(&order)?;
        self.count += 1;
        let (count, cost) =
            (self.count, weights.len() * if matches!(rule, Rule::Sgd { .. }) { 2 } else { 4 });
        let share = threads::share(weights.len(), cost).max(1);
        with_float!(weights.dtype(), |E| {
            let mut moments = self.moments.each_mut().map(|moment| {
                moment.as_mut().map_or(&mut [][..], Array::dense_mut::<E>).chunks_mut(share)
            });
            let parts = weights.dense_mut().chunks_mut(share).zip(gradient.dense().chunks(share));
            let tasks = parts.map(|(weights, gradient)| {
                let moments = moments.each_mut().map(|moment| moment.next().unwrap_or_default());
                Update { rate, weight_decay, count, weights, gradient, moments }
            });
            threads::for_each(tasks, cost, |task| update(Level::best(), rule, task));
        });
        Ok(())
    }
}

impl std::fmt::Debug for Stepper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rate, weight_decay, maximize, groups, .. } = self;
        let mut fields = f.debug_struct("Stepper");
        fields
            .field("rate", rate)
            .field("weight_decay", weight_decay)
            .field("maximize", maximize)
            .field("groups", groups);
        fields.field("parameters", &self.memories.len()).finish_non_exhaustive()
    }
}
