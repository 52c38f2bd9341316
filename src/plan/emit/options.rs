//! What a user can ask of emitted code.

use std::fmt;

use crate::Bundle;
use crate::tensor::RawTensor;

/// What emitted code spares where it must choose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Favor {
    /// Its kernels' loops are unrolled, and a large sum of two tensors has tables.
    #[default]
    Speed,
    /// They are not, which saves a few kilobytes.
    Flash,
}

/// Settings for [`Plan::emit_with`](crate::plan::Plan::emit_with).
///
/// ```
/// use shapewise::plan::EmitOptions;
/// use shapewise::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// let model = <(Conv2d<1, 32, 3>, Relu, Conv2d<32, 2, 3, 2>)>::init(&mut StdRng::seed_from_u64(0));
/// let plan = Plan::compile(&model, Tensor::<s![1, 1, 48, 48]>::zeros())?;
/// let options = EmitOptions::default().with_folder(&folder).with_inputs_in_arena(true).with_ram_limit(100_000);
/// assert!(plan.emit_with("net", &options)?.patches > 1);
/// # Ok::<(), shapewise::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct EmitOptions {
    pub(in crate::plan) folder: Option<std::path::PathBuf>,
    pub(super) favor: Favor,
    pub(super) inputs_in_arena: bool,
    pub(super) ram_limit: Option<usize>,
    pub(super) section: Option<String>,
    pub(super) replaceable_weights: bool,
    pub(in crate::plan) self_test: Option<Vec<RawTensor>>,
}

impl EmitOptions {
    /// Sets where the files go. The default is a build script's `OUT_DIR`.
    #[must_use]
    pub fn with_folder(self, folder: impl AsRef<std::path::Path>) -> Self {
        Self { folder: Some(folder.as_ref().to_owned()), ..self }
    }

    /// Sets whether time or flash counts for more.
    #[must_use]
    pub fn with_favor(self, favor: Favor) -> Self {
        Self { favor, ..self }
    }

    /// Sets whether the inputs lie in the arena, where later tensors take their place. `run` then takes a closure that fills them.
    #[must_use]
    pub fn with_inputs_in_arena(self, inputs_in_arena: bool) -> Self {
        Self { inputs_in_arena, ..self }
    }

    /// Sets the most bytes that the arena and the state may take together on a microcontroller.
    ///
    /// Layers write over their inputs, and the first ones run in patches, as far as that needs. If nothing meets it, the error gives the least.
    #[must_use]
    #[doc(alias = "budget")]
    pub fn with_ram_limit(self, bytes: usize) -> Self {
        Self { ram_limit: Some(bytes), ..self }
    }

    /// Puts the weights in the linker's section of this name, such as `".external_flash"`, when the target has no operating system.
    #[must_use]
    pub fn with_section(self, section: impl Into<String>) -> Self {
        Self { section: Some(section.into()), ..self }
    }

    /// Sets whether the weights and scales are a file of their own, `NAME.weights`, which is not linked in.
    ///
    /// `run` then takes a `Weights`, which checks some bytes at any address. The same layers, trained or calibrated again, give a file that fits the same code.
    #[must_use]
    pub fn with_replaceable_weights(self, replaceable_weights: bool) -> Self {
        Self { replaceable_weights, ..self }
    }

    /// Adds `self_test`, which runs the model on these `inputs` and compares its outputs with this computer's. Both are kept with the weights.
    #[must_use]
    pub fn with_self_test(self, inputs: impl Bundle) -> Self {
        Self { self_test: Some(inputs.leaves()), ..self }
    }
}

impl fmt::Debug for EmitOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = f.debug_struct("EmitOptions");
        own.field("folder", &self.folder)
            .field("favor", &self.favor)
            .field("inputs_in_arena", &self.inputs_in_arena)
            .field("ram_limit", &self.ram_limit);
        own.field("section", &self.section)
            .field("replaceable_weights", &self.replaceable_weights)
            .field("self_test", &self.self_test.is_some())
            .finish()
    }
}

/// What [`Plan::emit_with`](crate::plan::Plan::emit_with) has written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Emitted {
    /// The most that its `ARENA_BYTES` is on any microcontroller.
    pub arena_bytes: usize,
    /// Its `STATE_BYTES`, or 0.
    pub state_bytes: usize,
    /// Its `WEIGHT_BYTES`.
    pub weight_bytes: usize,
    /// Its `STACK_BYTES`.
    pub stack_bytes: usize,
    /// How many patches its first layers run in. With 1, they run whole.
    pub patches: usize,
    /// Those of a run, with what patches compute twice.
    pub multiply_adds: usize,
    /// Whether its `run` returns a `Result`.
    pub can_fail: bool,
}
