//! What an optimiser remembers of each parameter, and how that follows a parameter which is replaced.
//!
//! One optimiser may step several models whose keys are the same, so a memory belongs to a parameter
//! and not to a key. It passes to another of the same key only once that has taken the first one's place.

use std::collections::BTreeMap;
use std::sync::Weak;

use crate::Result;
use crate::kernels::elementwise::update::{Rule, Update, update};
use crate::nn::module::state_dict;
use crate::nn::visit;
use crate::nn::{Entry, Module};
use crate::simd::Level;
use crate::tensor::{Array, Axes, NodeId, threads, with_float};

/// PyTorch's name for each of a rule's moments; `None` if the settings do not need it.
pub type Names = [Option<&'static str>; 3];

#[derive(Clone)]
pub struct Memory {
    /// Each is dense in the order of its parameter.
    pub moments: [Option<Array>; 3],
    pub count: u64,
    key: String,
    sizes: Axes,
    life: Weak<()>,
    /// When its parameter was last seen. Those of one model have the same number.
    seen: u64,
}

#[derive(Clone, Default)]
pub struct Memories {
    pub by_parameter: BTreeMap<NodeId, Memory>,
    looks: u64,
}

/// A parameter as an optimiser sees it.
pub struct Parameter {
    pub key: String,
    pub id: NodeId,
    pub weights: Array,
    pub life: Weak<()>,
}

pub fn parameters(model: &dyn Module) -> Vec<Parameter> {
    let mut all = Vec::new();
    visit(model, |key, entry| {
        if let Entry::Param(param, provenance) = entry {
            all.extend(param.leaf_id().map(|id| Parameter {
                key: key.to_owned(),
                id,
                weights: param.array.clone(),
                life: provenance.life(),
            }));
        }
    });
    all
}

impl Memories {
    /// The memory of a parameter of the model that was [followed](Self::follow) last, which may be a new one.
    pub fn of(
        &mut self,
        id: NodeId,
        key: &str,
        sizes: Axes,
        life: impl FnOnce() -> Weak<()>,
    ) -> &mut Memory {
        self.by_parameter.entry(id).or_insert_with(|| Memory {
            moments: Default::default(),
            count: 0,
            key: key.to_owned(),
            sizes,
            life: life(),
            seen: self.looks,
        })
    }

    /// Gives each new parameter of `model` the memory of the one that it replaced: one of the same key that
    /// is gone, or that was last seen in this model or, if `model` is the `only` one, anywhere.
    pub fn follow(&mut self, model: &dyn Module, only: bool) -> Result<()> {
        let (mut known, mut last_seen) = (0, None);
        self.looks += 1;
        visit(model, |key, entry| {
            if let Entry::Param(param, _) = entry
                && let Some(memory) = param.leaf_id().and_then(|id| self.by_parameter.get_mut(&id))
            {
                (known, last_seen) = (known + 1, last_seen.max(Some(memory.seen)));
                key.clone_into(&mut memory.key);
                memory.seen = self.looks;
            }
        });
        if known == self.by_parameter.len() {
            return Ok(());
        }
        // Of several with one key, the oldest is taken first.
        let mut replaced = BTreeMap::new();
        for (&id, memory) in
            self.by_parameter.iter().rev().filter(|(_, memory)| memory.seen != self.looks)
        {
            if only || !memory.is_alive() || Some(memory.seen) == last_seen {
                replaced.insert(memory.key.clone(), id);
            }
        }
        for Parameter { key, id, weights, life } in parameters(model) {
            if !self.by_parameter.contains_key(&id)
                && let Some(mut memory) =
                    replaced.remove(&key).and_then(|old| self.by_parameter.remove(&old))
                && memory.sizes == weights.sizes()
            {
                for moment in memory.moments.iter_mut().flatten() {
                    *moment = state_dict::stored_like(&weights, moment)?;
                }
                self.by_parameter.insert(id, Memory { life, seen: self.looks, ..memory });
            }
        }
        Ok(())
    }

    /// How many are of parameters that still exist, outside the model that was followed last.
    pub fn elsewhere(&self) -> usize {
        self.by_parameter
            .values()
            .filter(|memory| memory.seen != self.looks && memory.is_alive())
            .count()
    }
}

impl Memory {
    fn is_alive(&self) -> bool {
        self.life.strong_count() > 0
    }

    pub fn step(
        &mut self,
        weights: &mut Array,
        (gradient, sign): (&Array, f64),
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
                Update {
                    rate,
                    weight_decay,
                    count,
                    weights,
                    gradient: (gradient, sign as E),
                    moments,
                }
            });
            threads::for_each(tasks, cost, |task| update(Level::best(), rule, task));
        });
        Ok(())
    }
}
