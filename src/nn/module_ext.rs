//! What can be done to any module's parameters by name.

use std::collections::BTreeSet;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::state::{self, Leniency};
use super::visit::{Entry, EntryMut, visit, visit_mut};
use super::{Init, Initializer, ModelSummary, Module};
use crate::io::{Pattern, StateDict};
use crate::tensor::RawTensor;
use crate::{DynTensor, Error, Float, Mismatch, Result};

/// More methods for every [`Module`], also for a `dyn` one.
///
/// Those that take a [`Pattern`] choose parameters by their keys. They fail, and change nothing, if one
/// of its globs matches none.
///
/// ```
/// use shapewise::prelude::*;
///
/// let mut rng = StdRng::seed_from_u64(0);
/// let mut model = <(Linear<4, 8>, Relu, Linear<8, 2>)>::init(&mut rng);
/// model.initialize("*.weight", Initializer::XavierUniform(1.0), &mut rng)?;
/// model.freeze(Pattern::from("*").except("2.*"))?;
///
/// let gradients = model.forward(Tensor::<s![4]>::ones()).sum().backward();
/// assert!(gradients.get(&model.0.weight).is_none() && gradients.get(&model.2.weight).is_some());
/// # Ok::<(), shapewise::Error>(())
/// ```
pub trait ModuleExt: Module {
    /// The chosen parameters by key, as tensors that pass their gradients on: for a penalty on them, say.
    fn find_parameters<E: Float>(
        &self,
        pattern: impl Into<Pattern>,
    ) -> Result<Vec<(String, DynTensor<E>)>> {
        let converted = |(key, param): (String, RawTensor)| {
            Ok((key, DynTensor::from_raw(param.cast(E::DTYPE)?)))
        };
        chosen(self, "find_parameters", &pattern.into())?.into_iter().map(converted).collect()
    }

    /// Stops the chosen parameters from getting gradients, and optimisers from changing them.
    ///
    /// A frozen batch norm still learns its running averages, unless it is in eval mode.
    #[doc(alias = "requires_grad")]
    fn freeze(&mut self, pattern: impl Into<Pattern>) -> Result<()> {
        let chosen = chosen(self, "freeze", &pattern.into())?;
        set_tracked(self, &chosen.into_iter().map(|(key, _)| key).collect(), false);
        Ok(())
    }

    /// Undoes [`freeze`](Self::freeze). An optimiser goes on with what it remembers of those parameters.
    fn unfreeze(&mut self, pattern: impl Into<Pattern>) -> Result<()> {
        let chosen = chosen(self, "unfreeze", &pattern.into())?;
        set_tracked(self, &chosen.into_iter().map(|(key, _)| key).collect(), true);
        Ok(())
    }

    /// Runs `code` with the chosen parameters frozen. Gradients still flow through their layers to earlier ones.
    #[doc(alias = "detach_modules")]
    fn while_frozen<R>(
        &mut self,
        pattern: impl Into<Pattern>,
        code: impl FnOnce(&Self) -> R,
    ) -> Result<R> {
        /// Thaws them on a panic too.
        struct Frozen<'a, M: Module + ?Sized>(&'a mut M, BTreeSet<String>);
        impl<M: Module + ?Sized> Drop for Frozen<'_, M> {
            fn drop(&mut self) {
                set_tracked(self.0, &self.1, true);
            }
        }
        let chosen = chosen(self, "while_frozen", &pattern.into())?;
        let frozen = Frozen(
            self,
            chosen
                .into_iter()
                .filter(|(_, param)| param.is_tracked())
                .map(|(key, _)| key)
                .collect(),
        );
        set_tracked(frozen.0, &frozen.1, false);
        Ok(code(frozen.0))
    }

    /// Replaces each chosen parameter's values with `change` of its key and them. It fails, and changes
    /// none, if `change` fails or returns another shape.
    fn update_parameters<E: Float>(
        &mut self,
        pattern: impl Into<Pattern>,
        mut change: impl FnMut(&str, DynTensor<E>) -> Result<DynTensor<E>>,
    ) -> Result<()> {
        let mut new = StateDict::new();
        for (key, param) in chosen(self, "update_parameters", &pattern.into())? {
            new.insert(&key, change(&key, DynTensor::from_raw(param.detach().cast(E::DTYPE)?))?);
        }
        self.load_partial(&new, &Leniency::default().with_missing("*")).map(drop)
    }

    /// Draws the chosen parameters anew. It fails if `initializer` [cannot draw](Initializer::draw) one.
    fn initialize(
        &mut self,
        pattern: impl Into<Pattern>,
        initializer: Initializer,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<()> {
        self.update_parameters::<f64>(pattern, |key, old| {
            initializer.draw(old.sizes(), rng).map_err(|error| match error {
                Error::Op { op, shapes, reason } => {
                    Error::Op { op, shapes, reason: format!("{key:?}: {reason}") }
                }
                other => other,
            })
        })
    }

    /// Calls `action` with the path of each layer or container in this one, and that layer. Parents come first.
    #[doc(alias = "named_modules")]
    fn walk(&self, mut action: impl FnMut(&str, &dyn Module)) {
        visit(self, |key, entry| {
            if let Entry::Child(child) = entry {
                action(key, child);
            }
        });
    }

    /// [`walk`](Self::walk), for changes. [`type_name`](Module::type_name) tells the layers apart.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let mut model = <(Conv2d<3, 8, 3>, BatchNorm2d<8>)>::init(&mut StdRng::seed_from_u64(0));
    /// model.walk_mut(|_path, layer| {
    ///     if layer.type_name() == "BatchNorm" {
    ///         layer.eval();
    ///     }
    /// });
    /// ```
    #[doc(alias = "apply")]
    fn walk_mut(&mut self, mut action: impl FnMut(&str, &mut dyn Module)) {
        visit_mut(self, |key, entry| {
            if let EntryMut::Child(child) = entry {
                action(key, child);
            }
        });
    }

    /// [`load_state_dict`](Module::load_state_dict), with the differences that `leniency` allows. It returns those,
    /// and fails, changing nothing, on any other.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let mut rng = StdRng::seed_from_u64(0);
    /// let trained = <(Linear<4, 8>, Linear<8, 1000>)>::init(&mut rng).state_dict();
    /// let mut model = <(Linear<4, 8>, Linear<8, 10>)>::init(&mut rng);
    /// let report = model.load_partial(&trained, &Leniency::default().with_misshapen("1.*"))?;
    /// assert_eq!(report.misshapen.len(), 2);
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    fn load_partial(&mut self, state: &StateDict, leniency: &Leniency) -> Result<Mismatch> {
        state::replace(self, state, leniency, None)
    }

    /// The same model as an `M`, which is its type with another element: `net.cast_to::<Net<f64>>()`. It fails
    /// if their keys or shapes differ.
    ///
    /// Values, modes, random streams and what is frozen carry over. Settings are those that `init` gives.
    #[doc(alias = "double", alias = "float")]
    fn cast_to<M: Init>(&self) -> Result<M> {
        let mut other = M::init(&mut Xoshiro256PlusPlus::seed_from_u64(0));
        other.load_state_dict(&self.state_dict())?;
        super::progress::set_modes(&mut other, &super::progress::modes(self));
        super::progress::set_streams(&mut other, &super::progress::streams(self))?;
        let frozen = chosen(self, "", &Pattern::from("*"))
            .unwrap_or_default()
            .into_iter()
            .filter(|(_, param)| !param.is_tracked());
        set_tracked(&mut other, &frozen.map(|(key, _)| key).collect(), false);
        Ok(other)
    }

    /// A table of its layers and parameters.
    fn summary(&self) -> ModelSummary {
        ModelSummary::of(self)
    }
}

impl<M: Module + ?Sized> ModuleExt for M {}

/// The parameters that `pattern` matches, in the order of the fields.
pub(crate) fn chosen(
    module: &(impl Module + ?Sized),
    op: &'static str,
    pattern: &Pattern,
) -> Result<Vec<(String, RawTensor)>> {
    let mut all = Vec::new();
    visit(module, |key, entry| {
        if let Entry::Param(param) = entry {
            all.push((key.to_owned(), param.clone()));
        }
    });
    pattern.check(op, all.iter().map(|(key, _)| key.as_str()))?;
    all.retain(|(key, _)| pattern.matches(key));
    Ok(all)
}

fn set_tracked(module: &mut (impl Module + ?Sized), keys: &BTreeSet<String>, tracked: bool) {
    visit_mut(module, |key, entry| match entry {
        EntryMut::Param(param) if keys.contains(key) => param.set_tracked(tracked),
        _ => {}
    });
}
