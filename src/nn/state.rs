//! Moving a model's tensors to and from a state dict.

use std::collections::HashSet;
use std::path::Path;

use super::Module;
use super::visit::{Entry, EntryMut, visit, visit_mut};
use crate::io::{Pattern, StateDict};
use crate::tensor::{Array, RawTensor};
use crate::{Error, Mismatch, Misshapen, Result};

/// The key of a checkpoint's format version.
pub const CHECKPOINT_KEY: &str = "shapewise_checkpoint";

/// The keys on which a set of weights may differ from a model, in [`load_partial`](super::ModuleExt::load_partial).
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

pub fn collect(module: &(impl Module + ?Sized), with_buffers: bool) -> StateDict {
    let mut state = StateDict::new();
    visit(module, |key, entry| {
        let tensor = match entry {
            Entry::Param(tensor) => tensor,
            Entry::Buffer(tensor) if with_buffers => tensor,
            _ => return,
        };
        let earlier = state.arrays.insert(key.to_owned(), tensor.read("state_dict").clone());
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

/// The model's `state` with the `given` values. All that can fail is done here, before any change.
fn checked(
    mut state: StateDict,
    given: &StateDict,
    leniency: &Leniency,
    path: Option<&Path>,
) -> Result<(StateDict, Mismatch)> {
    if let (Some(path), Some(_)) = (path, given.dtype(CHECKPOINT_KEY)) {
        return Err(Error::format(
            path,
            "this is a checkpoint; `Checkpoint::load(path)?.weights()` has the model's part",
        ));
    }
    let mut given = given.clone();
    for (key, own) in
        state.arrays.iter().filter(|(key, _)| key.rsplit('.').next() == Some("num_batches_tracked"))
    {
        // Older files lack this count, which PyTorch allows too, and `half` of all tensors makes it a float.
        let count = given.arrays.entry(key.clone()).or_insert_with(|| own.clone());
        *count = RawTensor::from(count.clone()).cast(own.dtype())?.array;
    }
    let mismatch = Mismatch { path: path.map(Path::to_owned), ..compare(&state, &given) };
    leniency.refused(mismatch.clone()).into_result()?;
    for weight in &mismatch.misshapen {
        given.remove(&weight.key);
    }
    for (key, array) in &mut state.arrays {
        if let Some(new) = given.arrays.get(key) {
            *array = stored_like(array, new)?;
        }
    }
    Ok((state, mismatch))
}

/// Returns the differences, all of which `leniency` allows.
pub fn replace(
    module: &mut (impl Module + ?Sized),
    given: &StateDict,
    leniency: &Leniency,
    path: Option<&Path>,
) -> Result<Mismatch> {
    let (mut state, mismatch) = checked(collect(module, true), given, leniency, path)?;
    visit_mut(module, |key, entry| {
        if let EntryMut::Param(tensor) | EntryMut::Buffer(tensor) = entry {
            tensor.array =
                state.arrays.remove(key).expect("`visit` and `visit_mut` name the same children");
        }
    });
    Ok(mismatch)
}

/// `new`, with the element type and the layout that a layer chose for `old`.
pub fn stored_like(old: &Array, new: &Array) -> Result<Array> {
    RawTensor::from(new.clone()).cast(old.dtype())?.array.arranged(&old.layout.order())
}
