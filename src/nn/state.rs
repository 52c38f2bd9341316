//! Moving a model's tensors to and from a state dict.

use std::path::Path;

use super::Module;
use super::visit::{Entry, EntryMut, visit, visit_mut};
use crate::io::StateDict;
use crate::tensor::{Array, RawTensor};
use crate::{Error, Mismatch, Misshapen, Result};

pub fn collect(module: &(impl Module + ?Sized), with_buffers: bool) -> StateDict {
    let mut state = StateDict::new();
    visit(module, |key, entry| {
        let tensor = match entry {
            Entry::Buffer(_) if !with_buffers => return,
            Entry::Param(tensor) | Entry::Buffer(tensor) => tensor,
        };
        let earlier = state.arrays.insert(key.to_owned(), tensor.read("state_dict").clone());
        assert!(earlier.is_none(), "two of the model's tensors have the key {key:?}");
    });
    state
}

fn compare(own: &StateDict, given: &StateDict) -> Mismatch {
    let mut mismatch = Mismatch::default();
    for (key, own) in &own.arrays {
        let Some(given) = given.arrays.get(key) else {
            mismatch.missing.push(key.clone());
            continue;
        };
        let elements = (!given.dtype().can_stand_for(own.dtype()))
            .then(|| [own.dtype().name(), given.dtype().name()]);
        if own.sizes() != given.sizes() || elements.is_some() {
            let (expected, found) = (own.sizes().to_vec(), given.sizes().to_vec());
            mismatch.misshapen.push(Misshapen { key: key.clone(), expected, found, elements });
        }
    }
    mismatch.unused =
        given.arrays.keys().filter(|key| !own.arrays.contains_key(*key)).cloned().collect();
    mismatch
}

/// The model's `state` with the `given` values. All that can fail is done here, before any change.
fn checked(mut state: StateDict, given: &StateDict, path: Option<&Path>) -> Result<StateDict> {
    let mismatch = compare(&state, given);
    if mismatch != Mismatch::default() {
        return Err(Error::Mismatch(Box::new(Mismatch {
            path: path.map(Path::to_owned),
            ..mismatch
        })));
    }
    for (key, array) in &mut state.arrays {
        *array = stored_like(array, &given.arrays[key])?;
    }
    Ok(state)
}

pub fn replace(
    module: &mut (impl Module + ?Sized),
    given: &StateDict,
    path: Option<&Path>,
) -> Result<()> {
    let mut state = checked(collect(module, true), given, path)?;
    visit_mut(module, |key, entry| {
        if let EntryMut::Param(tensor) | EntryMut::Buffer(tensor) = entry {
            tensor.array =
                state.arrays.remove(key).expect("`visit` and `visit_mut` name the same children");
        }
    });
    Ok(())
}

/// `new`, with the element type and the layout that a layer chose for `old`.
pub fn stored_like(old: &Array, new: &Array) -> Result<Array> {
    RawTensor::from(new.clone()).cast(old.dtype())?.array.arranged(&old.layout.order())
}
