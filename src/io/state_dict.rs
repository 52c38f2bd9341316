//! Tensors by name.

use std::collections::BTreeMap;
use std::path::Path;

use super::{build_inputs, safetensors};
use crate::tensor::{Array, RawTensor};
use crate::{DType, DynTensor, Element, Error, Result};

/// Tensors of any shapes and element types, by name: what a safetensors file holds.
///
/// ```
/// use shapewise::io::StateDict;
/// use shapewise::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("data.safetensors");
/// let mut state = StateDict::new();
/// state.insert("steps", Tensor::from([1_i64, 2, 3]));
/// state.save(&path)?;
/// assert_eq!(StateDict::load(&path)?.get::<i64>("steps")?.to_vec(), [1, 2, 3]);
/// # Ok::<(), shapewise::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct StateDict {
    pub(crate) arrays: BTreeMap<String, Array>,
    /// Keys with the same number here name one tensor.
    pub(crate) ties: BTreeMap<String, usize>,
}

impl DType {
    /// Whether stored elements of this type may be converted to `wanted` without being asked to.
    pub(crate) fn can_stand_for(self, wanted: Self) -> bool {
        let is_integer = |dtype: Self| !dtype.part().is_float() && dtype != Self::Bool;
        self == wanted
            || (self.is_float() && wanted.is_float())
            || (self.is_complex() && wanted.is_complex())
            || (is_integer(self) && is_integer(wanted) && self.size() < wanted.size())
    }
}

impl StateDict {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a safetensors file.
    ///
    /// `safetensors.torch.save_model` stores [tied](Self::tie) weights once, and notes their other keys. Those
    /// come back.
    ///
    /// # Errors
    /// If it cannot be read, is not a whole safetensors file, or has a tensor of over six axes or
    /// of an element type that is not in [`DType`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        build_inputs::note(path.as_ref());
        let (arrays, notes) = safetensors::read(path.as_ref())?;
        let mut state = Self { arrays, ..Self::default() };
        for (dropped, kept) in notes {
            if state.arrays.contains_key(&kept)
                && !state.arrays.contains_key(&dropped)
                && dropped != "format"
            {
                state.tie(&dropped, &kept)?;
            }
        }
        Ok(state)
    }

    /// Writes a safetensors file. A file already there is replaced all at once or not at all.
    ///
    /// # Errors
    /// If it cannot be written, a key is `__metadata__`, which the format reserves, or a tensor
    /// holds `Complex<f64>`, which it lacks.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        safetensors::write(path.as_ref(), &self.arrays)
    }

    /// Stores `tensor`'s values under `key`, in place of any that were there.
    pub fn insert<E: Element>(&mut self, key: impl Into<String>, tensor: impl Into<DynTensor<E>>) {
        let key = key.into();
        self.ties.remove(&key);
        self.arrays.insert(key, tensor.into().raw.read("StateDict::insert").clone());
    }

    /// Removes `key`, and returns whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        self.ties.remove(key);
        self.arrays.remove(key).is_some()
    }

    /// The tensor under `key`. Floats are converted to other floats, and integers to wider ones.
    ///
    /// # Errors
    /// If there is none, or its elements are of another kind.
    pub fn get<E: Element>(&self, key: &str) -> Result<DynTensor<E>> {
        let refuse = |reason| Error::op("StateDict::get", &[], reason);
        let array =
            self.arrays.get(key).ok_or_else(|| refuse(format!("there is no key {key:?}")))?;
        if !array.dtype().can_stand_for(E::DTYPE) {
            return Err(refuse(format!("{key:?} holds {}, not {}", array.dtype(), E::DTYPE)));
        }
        RawTensor::from(array.clone()).cast(E::DTYPE).map(DynTensor::from_raw)
    }

    /// The element type of the tensor under `key`.
    pub fn dtype(&self, key: &str) -> Option<DType> {
        self.arrays.get(key).map(Array::dtype)
    }

    /// The keys, in alphabetical order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.arrays.keys().map(String::as_str)
    }

    /// How many tensors it holds.
    pub fn len(&self) -> usize {
        self.arrays.len()
    }

    /// Whether it holds no tensor.
    pub fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }
}

/// Each key with its element type and shape.
impl std::fmt::Debug for StateDict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut map = f.debug_map();
        for (key, array) in &self.arrays {
            map.entry(key, &format_args!("{}{:?}", array.dtype(), array.sizes()));
        }
        map.finish()
    }
}
