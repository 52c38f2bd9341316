//! Tensors by name.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::fault::invalid;
use super::{safetensors, shards};
use crate::tensor::{Array, without_recycling};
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
    pub(crate) ties: BTreeMap<String, u64>,
    /// What a file has that no tensor can hold, with the reason. No key is both here and in `arrays`.
    pub(crate) unreadable: BTreeMap<String, String>,
    /// What the keys of each dict inside a PyTorch checkpoint start with. Parents come first.
    pub(crate) sections: Vec<String>,
    pub(super) metadata: BTreeMap<String, String>,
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

    /// Reads weights or other tensors from
    ///
    /// - a safetensors file;
    /// - a file that `torch.save` wrote, as data: nothing in it is run. A tensor in a nested dict has its path as its
    ///   key, such as `model.fc.weight`, and the outer dict's numbers and strings become [metadata](Self::metadata);
    /// - a `.index.json`, with the shards that it lists;
    /// - a folder with a `model.safetensors` or a `pytorch_model.bin`, whole or in shards;
    /// - a [NumPy archive](Self::load_npz).
    ///
    /// [Tied](Self::tie) weights come back under all their keys. `uint16` becomes `i32`, and wider unsigned integers
    /// `i64`. What no tensor can hold, such as 8-bit floats, keeps its key, and is an error only to whatever asks for it.
    ///
    /// # Errors
    /// If it cannot be read, is none of those, or is damaged.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let mut state = without_recycling(|| shards::read(path.as_ref()))?;
        state.take_ties_from_notes();
        Ok(state)
    }

    /// Writes a safetensors file, with the [metadata](Self::metadata). A file already there is replaced all at once or not at all.
    ///
    /// # Errors
    /// If it cannot be written or is read-only, a key is `__metadata__`, which the format reserves, or a tensor
    /// was unreadable or holds `Complex<f64>`, which it lacks.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        safetensors::write(path.as_ref(), self)
    }

    /// The notes of its file: safetensors' `__metadata__`.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The notes that a save writes.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("net.safetensors");
    /// let mut state = Linear::<4, 2>::init(&mut StdRng::seed_from_u64(0)).state_dict();
    /// state.metadata_mut().insert("classes".into(), "cat,dog".into());
    /// state.save(&path)?;
    /// assert_eq!(StateDict::load(&path)?.metadata()["classes"], "cat,dog");
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    pub fn metadata_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.metadata
    }

    /// Adds what a reader found under `key`.
    pub(super) fn add_from_file(&mut self, key: &str, array: io::Result<Array>) -> io::Result<()> {
        match array {
            _ if self.has(key) => return invalid(format!("two arrays have the name {key:?}")),
            Ok(array) => drop(self.arrays.insert(key.to_owned(), array)),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                self.unreadable.insert(key.to_owned(), error.to_string());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Refuses to be saved without something that its file had.
    pub(super) fn check_whole(&self, path: &Path) -> Result<()> {
        self.unreadable.first_key_value().map_or(Ok(()), |(key, reason)| {
            Err(Error::format(
                path,
                format!("cannot be saved, as {key:?} was not read: {reason}; `remove` it first"),
            ))
        })
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.arrays.contains_key(key) || self.unreadable.contains_key(key)
    }

    /// Stores `tensor`'s values under `key`, in place of any that were there.
    pub fn insert<E: Element>(&mut self, key: impl Into<String>, tensor: impl Into<DynTensor<E>>) {
        let key = key.into();
        self.remove(&key);
        self.arrays.insert(key, tensor.into().raw.read("StateDict::insert").clone());
    }

    /// Removes `key`, and returns whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        self.ties.remove(key);
        self.arrays.remove(key).is_some() || self.unreadable.remove(key).is_some()
    }

    /// The tensor under `key`. Floats are converted to other floats, and integers to wider ones.
    ///
    /// # Errors
    /// If there is none, or its elements are of another kind or too large for `E`.
    pub fn get<E: Element>(&self, key: &str) -> Result<DynTensor<E>> {
        let refuse = |reason| Error::op("StateDict::get", &[], reason);
        let array = self.arrays.get(key).ok_or_else(|| match self.unreadable.get(key) {
            Some(reason) => refuse(format!("{key:?}: {reason}")),
            None => refuse(format!("there is no key {key:?}")),
        })?;
        if !array.dtype().can_stand_for(E::DTYPE) {
            return Err(refuse(format!("{key:?} holds {}, not {}", array.dtype(), E::DTYPE)));
        }
        Ok(DynTensor::from_raw(array.converted(E::DTYPE).map_err(|error| error.about(key))?.into()))
    }

    /// The element type of the tensor under `key`.
    pub fn dtype(&self, key: &str) -> Option<DType> {
        self.arrays.get(key).map(Array::dtype)
    }

    /// The keys, in alphabetical order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        let (mut read, mut unread) =
            (self.arrays.keys().peekable(), self.unreadable.keys().peekable());
        (0..self.len()).map(move |_| {
            let next = unread.next_if(|key| read.peek().is_none_or(|other| key < other));
            next.or_else(|| read.next()).map_or("", String::as_str)
        })
    }

    /// How many tensors it holds.
    pub fn len(&self) -> usize {
        self.arrays.len() + self.unreadable.len()
    }

    /// Whether it holds no tensor.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// A clone, which copies no tensor.
impl From<&StateDict> for StateDict {
    fn from(state: &Self) -> Self {
        state.clone()
    }
}

/// Each key with its element type and shape.
impl std::fmt::Debug for StateDict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut map = f.debug_map();
        for (key, array) in &self.arrays {
            map.entry(key, &format_args!("{}{:?}", array.dtype(), array.sizes()));
        }
        map.entries(&self.unreadable).finish()
    }
}
