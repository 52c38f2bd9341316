//! All that a run needs to go on.

use std::path::{Path, PathBuf};

use super::{Optimizer, Resumable};
use crate::io::StateDict;
use crate::nn::Module;
use crate::nn::module::state_dict::CHECKPOINT_KEY;
use crate::nn::module::streams;
use crate::{Error, Result, Tensor};

/// The state of a model, its optimiser and other [`Resumable`] things at one moment.
///
/// A run that goes on from one gives the same bits as a run that never stopped. What is in your code is not in it:
/// settings, a schedule's curve, each layer's mode, and what is frozen.
///
/// ```
/// use shapewise::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// let mut rng = ChaCha12Rng::seed_from_u64(0);
/// let (mut model, mut adam, mut epoch) = (Linear::<4, 2>::init(&mut rng), Adam::new(1e-3), 0_u64);
/// Checkpoint::new(&model, &adam, &[("rng", &rng), ("epoch", &epoch)])?.save(&path)?;
///
/// Checkpoint::load(&path)?.restore(&mut model, &mut adam, &mut [("rng", &mut rng), ("epoch", &mut epoch)])?;
/// # Ok::<(), shapewise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoint {
    state: StateDict,
    path: Option<PathBuf>,
}

/// What the keys of each of the other things start with.
fn prefixes<'a>(names: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
    let mut prefixes = Vec::new();
    for name in names {
        let prefix = format!("other/{name}/");
        if name.contains('/') || prefixes.contains(&prefix) {
            return Err(Error::op(
                "Checkpoint",
                &[],
                format!("the name {name:?} has a slash, or is given twice"),
            ));
        }
        prefixes.push(prefix);
    }
    Ok(prefixes)
}

impl Checkpoint {
    /// The version of the format that [`save`](Self::save) writes. [`load`](Self::load) reads it and all before it.
    pub const FORMAT_VERSION: u32 = 1;

    /// Takes the state of `model`, of its `optimizer`, and of `others` by name. This copies no tensor.
    ///
    /// # Errors
    /// If a name has a slash or is given twice, or the optimiser has stepped another model.
    pub fn new(
        model: &dyn Module,
        optimizer: &dyn Optimizer,
        others: &[(&str, &dyn Resumable)],
    ) -> Result<Self> {
        let mut state = StateDict::new();
        state.insert(CHECKPOINT_KEY, Tensor::scalar(i64::from(Self::FORMAT_VERSION)));
        state.nest("model/", model.state_dict());
        state.nest("random/", streams::streams(model));
        state.nest("optimizer/", optimizer.state_dict(model)?);
        for (prefix, (_, other)) in
            prefixes(others.iter().map(|(name, _)| *name))?.iter().zip(others)
        {
            state.nest(prefix, other.state_dict());
        }
        Ok(Self { state, path: None })
    }

    /// Writes a safetensors file. A file already there is replaced all at once or not at all.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.state.save(path)
    }

    /// Reads a file.
    ///
    /// # Errors
    /// If it cannot be read, is no checkpoint, or has a later format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, newest) = (path.as_ref(), i64::from(Self::FORMAT_VERSION));
        let state = StateDict::load(path)?;
        match state.get::<i64>(CHECKPOINT_KEY).and_then(|version| version.item()) {
            Ok(version) if version == newest => Ok(Self { state, path: Some(path.to_owned()) }),
            Ok(version) if version > newest => Err(Error::format(
                path,
                format!(
                    "this checkpoint has format {version}, and this version of shapewise reads up to {newest}; update it"
                ),
            )),
            _ => Err(Error::format(
                path,
                "this is not a checkpoint; if it holds only weights, `load_weights` reads it",
            )),
        }
    }

    /// The model's parameters and buffers alone.
    pub fn weights(&self) -> StateDict {
        self.state.under("model/")
    }

    /// Puts everything back as it was. `others` has the same names as it had in [`new`](Self::new).
    ///
    /// # Errors
    /// If anything does not fit, is missing, or would be left over. Nothing is then changed.
    pub fn restore(
        &self,
        model: &mut dyn Module,
        optimizer: &mut dyn Optimizer,
        others: &mut [(&str, &mut dyn Resumable)],
    ) -> Result<()> {
        let prefixes = prefixes(others.iter().map(|(name, _)| *name))?;
        let known = || {
            ["model/", "random/", "optimizer/"]
                .into_iter()
                .chain(prefixes.iter().map(String::as_str))
        };
        if let Some(key) = self
            .state
            .keys()
            .find(|&key| key != CHECKPOINT_KEY && !known().any(|prefix| key.starts_with(prefix)))
        {
            return Err(self.fault(format!("nothing was given to take {key:?}")));
        }
        let borrowed: Vec<_> =
            others.iter().map(|(name, other)| (*name, &**other as &dyn Resumable)).collect();
        let before = Self::new(model, optimizer, &borrowed)?;
        self.apply(model, optimizer, &prefixes, others)
            .or_else(|error| before.apply(model, optimizer, &prefixes, others).and(Err(error)))
    }

    fn apply(
        &self,
        model: &mut dyn Module,
        optimizer: &mut dyn Optimizer,
        prefixes: &[String],
        others: &mut [(&str, &mut dyn Resumable)],
    ) -> Result<()> {
        let about = |part: &str, error| match error {
            Error::Mismatch(mismatch) => {
                self.fault(format!("{part} does not fit{}", mismatch.list()))
            }
            other => self.fault(format!("{part}: {other}")),
        };
        model.load_state_dict(&self.weights()).map_err(|error| about("the model", error))?;
        streams::set_streams(model, &self.state.under("random/"))
            .map_err(|error| about("the number of layers that draw", error))?;
        optimizer
            .load_state_dict(model, &self.state.under("optimizer/"))
            .map_err(|error| about("the optimiser", error))?;
        for (prefix, (name, other)) in prefixes.iter().zip(others) {
            other
                .load_state_dict(&self.state.under(prefix))
                .map_err(|error| about(&format!("{name:?}"), error))?;
        }
        Ok(())
    }

    fn fault(&self, reason: String) -> Error {
        match &self.path {
            Some(path) => Error::format(path, reason),
            None => Error::op("Checkpoint::restore", &[], reason),
        }
    }
}
