//! What the optimisers share: their groups, a step's bookkeeping, and their state dicts.

use super::memory::{Memories, Names, Parameter, parameters};
use super::resumable::rate_in;
use super::{Group, checks};
use crate::io::StateDict;
use crate::kernels::elementwise::update::Rule;
use crate::nn::module::state_dict;
use crate::nn::{EntryMut, Module, chosen, visit_mut};
use crate::tensor::trace;
use crate::{Error, Gradients, Result, Tensor};

/// What a plan needs to know of one of this crate's optimisers.
#[derive(Debug)]
pub struct Formula<'a> {
    pub(crate) rule: Rule,
    pub(crate) names: Names,
    pub(crate) stepper: &'a Stepper,
}

#[derive(Clone)]
pub(crate) struct Stepper {
    pub rate: f64,
    /// The rate to which those of the groups are relative.
    first_rate: f64,
    pub weight_decay: f64,
    pub maximize: bool,
    pub groups: Vec<Group>,
    pub memories: Memories,
}

impl Stepper {
    pub fn new(rate: f64, weight_decay: f64) -> Self {
        Self {
            rate,
            first_rate: rate,
            weight_decay,
            maximize: false,
            groups: Vec::new(),
            memories: Memories::default(),
        }
    }

    /// The learning rate of one parameter, as a term and a factor of the optimiser's, and its weight decay.
    pub fn settings(&self, key: &str) -> ([f64; 2], f64) {
        let groups = || self.groups.iter().filter(|group| group.pattern.matches(key));
        let rate = match groups().find_map(|group| group.learning_rate) {
            None => [0.0, 1.0],
            Some(own) if self.first_rate == 0.0 => [own, 0.0],
            Some(own) => [0.0, own / self.first_rate],
        };
        (rate, groups().find_map(|group| group.weight_decay).unwrap_or(self.weight_decay))
    }

    pub fn check_groups(&self, model: &dyn Module) -> Result<()> {
        self.groups.iter().try_for_each(|group| chosen(model, "step", &group.pattern).map(drop))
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
        self.check_groups(model)?;
        checks::mode_is_chosen(model)?;
        checks::no_gradient_went_to_a_clone(model, gradients)?;
        checks::gradients_are_finite(model, gradients)?;
        self.memories.follow(model, false)?;
        let (mut trainable, mut updated, mut outcome) = (0, 0, Ok(()));
        visit_mut(model, |key, entry| {
            let EntryMut::Param(param, provenance) = entry else { return };
            trainable += usize::from(param.is_tracked());
            if let (true, Some(id), Some(gradient), Ok(())) =
                (param.is_tracked(), param.leaf_id(), gradients.of(param), &outcome)
            {
                (updated, provenance.is_drawn) = (updated + 1, false);
                let ([fixed, factor], weight_decay) = self.settings(key);
                let (settings, sign) = (
                    [fixed + factor * self.rate, weight_decay],
                    if self.maximize { -1.0 } else { 1.0 },
                );
                let memory = self.memories.of(id, key, param.sizes(), || provenance.life());
                outcome = memory.step(
                    &mut param.array,
                    (gradient.read("step"), sign),
                    rule,
                    names,
                    settings,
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
        let (mut state, mut memories) = (StateDict::new(), self.memories.clone());
        memories.follow(model, true)?;
        state.insert("learning_rate", Tensor::scalar(self.rate));
        state.insert("first_learning_rate", Tensor::scalar(self.first_rate));
        for Parameter { key, id, .. } in parameters(model) {
            let Some(memory) = memories.by_parameter.get(&id) else { continue };
            state.insert(format!("step/{key}"), Tensor::scalar(memory.count.cast_signed()));
            let moments = names.iter().zip(&memory.moments);
            state.arrays.extend(moments.filter_map(|(name, moment)| {
                Some((format!("{}/{key}", (*name)?), moment.clone()?))
            }));
        }
        match memories.elsewhere() {
            0 => Ok(state),
            lost => Err(Error::op(
                "Optimizer::state_dict",
                &[],
                format!(
                    "it has stepped {lost} parameters that are not in this model; is this only a part of it?"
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
        stepped.retain(|own| given.dtype(&format!("step/{}", own.key)).is_some());
        let mut new = Self { memories: Memories::default(), ..self.clone() };
        for Parameter { key, id, weights, life } in &stepped {
            let memory = new.memories.of(*id, key, weights.sizes(), || life.clone());
            memory.moments = names.map(|name| name.map(|_| weights.clone()));
        }
        state_dict::compare(&new.state_dict(model, names)?, given).into_result()?;

        for Parameter { key, id, weights, life } in stepped {
            let memory = new.memories.of(id, &key, weights.sizes(), || life);
            memory.count = given.get::<i64>(&format!("step/{key}"))?.item()?.max(0).cast_unsigned();
            for (moment, name) in memory.moments.iter_mut().zip(names) {
                *moment = name
                    .map(|name| {
                        state_dict::stored_like(&weights, &given.arrays[&format!("{name}/{key}")])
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

impl std::fmt::Debug for Stepper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rate, weight_decay, maximize, groups, .. } = self;
        let mut fields = f.debug_struct("Stepper");
        fields
            .field("rate", rate)
            .field("weight_decay", weight_decay)
            .field("maximize", maximize)
            .field("groups", groups);
        fields.field("parameters", &self.memories.by_parameter.len()).finish_non_exhaustive()
    }
}
