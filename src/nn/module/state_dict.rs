//! Moving a model's tensors to and from a state dict.

use std::collections::HashSet;
use std::path::Path;

use super::visit::{Entry, EntryMut, visit, visit_mut};
use super::{cures, weight_norm};
use crate::io::{Pattern, StateDict};
use crate::nn::Module;
use crate::tensor::{Array, RawTensor, without_recycling};
use crate::{Error, Mismatch, Misshapen, Result};

/// The key of a checkpoint's format version.
pub const CHECKPOINT_KEY: &str = "shapewise_checkpoint";

/// The keys on which a set of weights may differ from a model, in [`load_partial`](crate::nn::ModuleExt::load_partial).
/// By default there are none.
#[derive(Clone, Debug, Default)]
#[doc(alias = "strict")]
pub struct Leniency {
    unused: Vec<Pattern>,
    missing: Vec<Pattern>,
    misshapen: Vec<Pattern>,
}

macro_rules! allowances {
    ($($(#[$doc:meta])* $method:ident $field:ident)*) => {
        impl Leniency {$(
            $(#[$doc])*
            #[must_use]
            pub fn $method(mut self, keys: impl Into<Pattern>) -> Self {
                self.$field.push(keys.into());
                self
            }
        )*}
    };
}

allowances! {
    /// The weights may have these keys though the model lacks them.
    with_unused unused
    /// The weights may lack these keys. The model keeps its values there.
    with_missing missing
    /// The weights may have another shape for these keys. The model keeps its values there.
    with_misshapen misshapen
}

impl Leniency {
    /// The part of `mismatch` that it does not allow.
    fn refused(&self, mut mismatch: Mismatch) -> Mismatch {
        let allows =
            |patterns: &[Pattern], key: &str| patterns.iter().any(|pattern| pattern.matches(key));
        mismatch.unused.retain(|key| !allows(&self.unused, key));
        mismatch.missing.retain(|key| !allows(&self.missing, key));
        mismatch.misshapen.retain(|weight| !allows(&self.misshapen, &weight.key));
        mismatch
    }
}

/// From a parameter to its form in files, or back.
fn transposed_if(is_transposed: bool, array: &Array) -> Array {
    match is_transposed && array.sizes().len() == 2 {
        true => array.view(array.layout.permuted(&[1, 0])),
        false => array.clone(),
    }
}

pub fn collect(module: &(impl Module + ?Sized), with_buffers: bool) -> StateDict {
    let (mut state, mut is_transposed) = (StateDict::new(), false);
    visit(module, |key, entry| {
        let array = match entry {
            Entry::Param(tensor, _) => transposed_if(is_transposed, tensor.read("state_dict")),
            Entry::Buffer(tensor, _) if with_buffers => tensor.read("state_dict").clone(),
            Entry::Transposed => return is_transposed = !is_transposed,
            _ => return,
        };
        let earlier = state.arrays.insert(key.to_owned(), array);
        assert!(earlier.is_none(), "two of the model's tensors have the key {key:?}");
    });
    state
}

pub fn compare(own: &StateDict, given: &StateDict) -> Mismatch {
    let mut mismatch = Mismatch::default();
    for (key, own) in &own.arrays {
        let Some(given) = given.arrays.get(key) else {
            mismatch.missing.push(key.clone());
            continue;
        };
        if own.sizes() != given.sizes() || !given.dtype().can_stand_for(own.dtype()) {
            let (expected, found) = (own.sizes().to_vec(), given.sizes().to_vec());
            mismatch.misshapen.push(Misshapen {
                key: key.clone(),
                expected,
                found,
                expected_dtype: own.dtype(),
                found_dtype: given.dtype(),
            });
        }
    }
    let used_ties: HashSet<_> = own.keys().filter_map(|key| given.ties.get(key)).collect();
    let is_used = |key: &str| {
        own.arrays.contains_key(key)
            || given.ties.get(key).is_some_and(|tie| used_ties.contains(tie))
    };
    mismatch.unused = given.keys().filter(|key| !is_used(key)).map(str::to_owned).collect();
    mismatch
}

/// Of a checkpoint that `torch.save` wrote, the dict that has the model's weights.
fn section_for(own: &StateDict, given: StateDict) -> Result<StateDict> {
    if own.keys().any(|key| given.arrays.contains_key(key)) {
        return Ok(given);
    }
    let fitting = |section: &String| {
        let fits = |&(key, array): &(&str, &Array)| {
            let own = own.arrays.get(weight_norm::weight_of(key).as_deref().unwrap_or(key));
            own.is_some_and(|own| own.sizes() == array.sizes())
        };
        given.starting_with(section).filter(fits).count()
    };
    let most = given.sections.iter().map(fitting).max().filter(|&most| most > 0);
    let best: Vec<_> =
        given.sections.iter().filter(|section| Some(fitting(section)) == most).collect();
    match *best {
        [] => Ok(given),
        [section] => Ok(given.under(section)),
        [first, second, ..] => {
            let reason = format!(
                "there are weights for this model under both {first:?} and {second:?}; choose with `StateDict::load(path)?.filter({:?})?.strip_prefix({first:?})?`",
                format!("{first}*")
            );
            Err(Error::op("load", &[], reason))
        }
    }
}

/// Spells `given` as the model does, where PyTorch has other ways to say the same.
pub(crate) fn respelled(own: &StateDict, given: StateDict) -> Result<StateDict> {
    let mut given = section_for(own, given)?;
    weight_norm::fold(own, &mut given)?;
    for (key, own) in &own.arrays {
        if key.rsplit('.').next() == Some("num_batches_tracked") {
            // Older files lack this count, which PyTorch allows too, and `half` of all tensors makes it a float.
            let count = given.arrays.entry(key.clone()).or_insert_with(|| own.clone());
            *count = RawTensor::from(count.clone()).cast(own.dtype())?.array;
        } else if let Some(reason) = given.unreadable.get(key) {
            return Err(Error::op("load", &[], format!("{key:?}: {reason}")));
        } else if let Some(kept) = given.metadata().get(key).cloned()
            && !given.arrays.contains_key(key)
            && given.arrays.contains_key(&kept)
        {
            // That the model asks for it shows that this note is a tie.
            given.tie(key, &kept)?;
        }
    }
    Ok(given)
}

/// The arrays that are to replace the model's, as it stores them. All that can fail is done here, before any change.
fn checked(
    module: &(impl Module + ?Sized),
    given: StateDict,
    leniency: &Leniency,
    path: Option<&Path>,
) -> Result<(StateDict, Mismatch)> {
    if path.is_some() && given.dtype(CHECKPOINT_KEY).is_some() {
        let reason =
            "this is a checkpoint; `Checkpoint::load(path)?.weights()` has the model's part";
        return Err(Error::op("load", &[], reason));
    }
    let own = collect(module, true);
    let mut given = respelled(&own, given)?;
    let mismatch = Mismatch { path: path.map(Path::to_owned), ..compare(&own, &given) };
    let refused = leniency.refused(mismatch.clone());
    Mismatch { cures: cures::find(&own, &given, &refused), ..refused }.into_result()?;
    for weight in &mismatch.misshapen {
        given.remove(&weight.key);
    }
    // Each is taken out as it is converted, so that only one is ever held twice.
    let (mut new, mut is_transposed) = (Ok(StateDict::new()), false);
    visit(module, |key, entry| {
        let (dtype, order, is_transposed) = match entry {
            Entry::Param(param, provenance) => (param.dtype(), provenance.order, is_transposed),
            Entry::Buffer(buffer, _) => (buffer.dtype(), buffer.array.layout.order(), false),
            Entry::Transposed => return is_transposed = !is_transposed,
            _ => return,
        };
        if let (Ok(state), Some(array)) = (&mut new, given.arrays.remove(key)) {
            match transposed_if(is_transposed, &array)
                .converted(dtype)
                .and_then(|array| array.arranged(&order))
            {
                Ok(array) => drop(state.arrays.insert(key.to_owned(), array)),
                Err(error) => new = Err(error.about(key)),
            }
        }
    });
    Ok((new?, mismatch))
}

/// Returns the differences, all of which `leniency` allows.
pub fn replace(
    module: &mut (impl Module + ?Sized),
    given: StateDict,
    leniency: &Leniency,
    path: Option<&Path>,
) -> Result<Mismatch> {
    let (state, mismatch) = without_recycling(|| checked(module, given, leniency, path))
        .map_err(|error| error.in_file(path))?;
    visit_mut(module, |key, entry| match (entry, state.arrays.get(key).cloned()) {
        (EntryMut::Param(param, provenance), Some(array)) => {
            (param.array, provenance.is_drawn) = (array, false)
        }
        (EntryMut::Buffer(buffer, _), Some(array)) => buffer.array = array,
        _ => {}
    });
    Ok(mismatch)
}

/// `new`, with the element type and the layout that a layer chose for `old`.
pub fn stored_like(old: &Array, new: &Array) -> Result<Array> {
    new.converted(old.dtype())?.arranged(&old.layout.order())
}
