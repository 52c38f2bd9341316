//! What can be done to any module's parameters by name.

use std::collections::BTreeSet;

use rand::Rng;

use super::state_dict::{self, Leniency};
use super::visit::{Entry, EntryMut, visit, visit_mut};
use super::{carried, loading, mode, streams};
use crate::io::{Pattern, StateDict};
use crate::nn::{Init, Initializer, ModelSummary, Module};
use crate::tensor::RawTensor;
use crate::{DynTensor, Float, Mismatch, Result};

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
    /// The pattern chooses among the [buffers](crate::nn::Buffer::is_frozen) too. A batch norm whose averages are frozen
    /// uses them, in either mode, and leaves them as they are.
    #[doc(alias = "requires_grad")]
    fn freeze(&mut self, pattern: impl Into<Pattern>) -> Result<()> {
        set_frozen(self, "freeze", &pattern.into(), true)
    }

    /// Undoes [`freeze`](Self::freeze). An optimiser goes on with what it remembers of those parameters.
    fn unfreeze(&mut self, pattern: impl Into<Pattern>) -> Result<()> {
        set_frozen(self, "unfreeze", &pattern.into(), false)
    }

    /// Runs `code` with the chosen parameters frozen. Gradients still flow through their layers to earlier ones.
    ///
    /// The layers compute what they did before, so no buffer is frozen.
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
        update(self, &pattern.into(), false, &mut |key, old| {
            Ok(change(key, DynTensor::from_raw(old.cast(E::DTYPE)?))?.raw)
        })
    }

    /// Draws the chosen parameters anew. It fails if `initializer` [cannot draw](Initializer::draw) one.
    fn initialize(
        &mut self,
        pattern: impl Into<Pattern>,
        initializer: Initializer,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<()> {
        update(self, &pattern.into(), true, &mut |key, old| {
            initializer
                .draw::<f64>(&old.sizes(), rng)
                .map(|new| new.raw)
                .map_err(|error| error.about(key))
        })
    }

    /// Gives each layer that draws, such as a [`Dropout`](crate::nn::Dropout), a new seed from `rng`.
    ///
    /// `init` does this, and a [`Trainer`](crate::train::Trainer) does it for a loaded model.
    #[doc(alias = "manual_seed")]
    fn seed(&mut self, rng: &mut (impl Rng + ?Sized)) {
        streams::seed(self, false, rng);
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
        state_dict::replace(self, state.clone(), leniency, None)
    }

    /// The same model as an `M`, which is its type with another element: `net.cast_to::<Net<f64>>()`.
    ///
    /// Values, settings, skipped fields, modes, random streams and what is frozen carry over. It fails if the two
    /// differ in more than their element, if a value is too large for the new one, or if a skipped field cannot be cloned.
    #[doc(alias = "double", alias = "float")]
    fn cast_to<M: Init>(&self) -> Result<M> {
        let mut other = loading::blank::<M>()?;
        state_dict::replace(&mut other, self.state_dict(), &Leniency::default(), None)?;
        carried::carry(self, &mut other)?;
        mode::choose(&mut other, mode::choices(self));
        streams::copy(self, &mut other)?;
        let mut frozen = BTreeSet::new();
        visit(self, |key, entry| match entry {
            Entry::Param(param, _) if !param.is_tracked() => drop(frozen.insert(key.to_owned())),
            Entry::Buffer(_, flags) if flags.is_frozen => drop(frozen.insert(key.to_owned())),
            _ => {}
        });
        freeze_where(&mut other, |key| Some(frozen.contains(key)));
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
        if let Entry::Param(param, _) = entry {
            all.push((key.to_owned(), param.clone()));
        }
    });
    pattern.check(op, all.iter().map(|(key, _)| key.as_str()))?;
    all.retain(|(key, _)| pattern.matches(key));
    Ok(all)
}

/// Replaces the chosen parameters' values with `change` of them, all or none.
fn update(
    module: &mut (impl Module + ?Sized),
    pattern: &Pattern,
    is_drawn: bool,
    change: &mut dyn FnMut(&str, RawTensor) -> Result<RawTensor>,
) -> Result<()> {
    let (mut old, mut new) = (StateDict::new(), StateDict::new());
    for (key, param) in chosen(module, "update_parameters", pattern)? {
        let values = change(&key, param.clone().detach())?
            .read("update_parameters")
            .converted(param.dtype());
        new.arrays.insert(key.clone(), values.map_err(|error| error.about(&key))?);
        old.arrays.insert(key, param.array);
    }
    state_dict::compare(&old, &new).into_result()?;
    for (key, array) in &mut new.arrays {
        *array = state_dict::stored_like(&old.arrays[key], array)?;
    }
    visit_mut(module, |key, entry| {
        if let (EntryMut::Param(param, provenance), Some(array)) = (entry, new.arrays.get(key)) {
            (param.array, provenance.is_drawn) = (array.clone(), is_drawn);
        }
    });
    Ok(())
}

fn set_frozen(
    module: &mut (impl Module + ?Sized),
    op: &'static str,
    pattern: &Pattern,
    frozen: bool,
) -> Result<()> {
    let mut keys = Vec::new();
    visit(module, |key, entry| {
        if let Entry::Param(..) | Entry::Buffer(..) = entry {
            keys.push(key.to_owned());
        }
    });
    pattern.check(op, keys.iter().map(String::as_str))?;
    freeze_where(module, |key| pattern.matches(key).then_some(frozen));
    Ok(())
}

/// Freezes or thaws each parameter and buffer for whose key `is_frozen` has an answer.
fn freeze_where(module: &mut (impl Module + ?Sized), is_frozen: impl Fn(&str) -> Option<bool>) {
    visit_mut(module, |key, entry| match (entry, is_frozen(key)) {
        (EntryMut::Param(param, _), Some(frozen)) => param.set_tracked(!frozen),
        (EntryMut::Buffer(_, flags), Some(frozen)) => flags.is_frozen = frozen,
        _ => {}
    });
}

fn set_tracked(module: &mut (impl Module + ?Sized), keys: &BTreeSet<String>, tracked: bool) {
    freeze_where(module, |key| keys.contains(key).then_some(!tracked));
}
