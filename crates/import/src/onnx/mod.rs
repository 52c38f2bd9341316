//! ONNX models.
//!
//! A model becomes a [`DynPlan`] with its own names. [`load`] is enough for one whose sizes are fixed, and a [`Model`] takes
//! what others need.
//!
//! ```no_run
//! use shapewise_import::onnx::Model;
//!
//! let mut plan = Model::open("bert.onnx")?.with_size("sequence", 4).compile()?;
//! let outputs = plan.run(&[("input_ids", (&[101_i64, 7592, 2088, 102]).into())])?;
//! println!("{:?}", outputs.get("logits")?.as_slice::<f32>()?);
//! # Ok::<(), shapewise_import::Error>(())
//! ```

mod builder;
mod convert;
mod custom;
mod export;
mod node;
mod ops;
mod ports;
mod protobuf;
mod recognize;
mod schema;
mod tensor;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shapewise::plan::DynPlan;
use shapewise::plan::import::{Tensors, format_error};
use shapewise::{Bundle, DynTensor, Element};

pub use self::custom::Call;
use self::custom::CustomOp;
pub use self::export::{save, to_bytes};
pub(crate) use self::ops::step_name;
pub use self::ops::supported_ops;
use self::protobuf::Message;
pub use self::schema::{Declaration, Size};
use self::schema::{graph, model, value_info};
use crate::error::{Fault, Outcome, damaged};
use crate::{Result, file};

/// Of inputs, and of outputs.
const MOST_PORTS: usize = 4096;

/// Reads an `.onnx` file, and compiles it for this CPU, with a batch of one if that is open.
///
/// # Errors
/// As for [`Model::open`] and [`Model::compile`].
pub fn load(path: impl AsRef<Path>) -> Result<DynPlan> {
    Model::open(path)?.compile()
}

/// An ONNX file, and the choices that make a plan of it.
#[derive(Clone)]
pub struct Model {
    file: Option<PathBuf>,
    bytes: Arc<Vec<u8>>,
    limit: Option<usize>,
    inputs: Vec<Declaration>,
    outputs: Vec<Declaration>,
    sizes: BTreeMap<String, usize>,
    shapes: BTreeMap<String, Vec<usize>>,
    /// Of examples and of constants.
    values: BTreeMap<String, Tensors>,
    constants: BTreeSet<String>,
    states: Vec<(String, String)>,
    ops: BTreeMap<String, CustomOp>,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

fn check_format(start: &[u8], path: &Path) -> Result<()> {
    let other = match start {
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            "it is a TFLite model, which `tflite::load` reads"
        }
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            "it is in ONNX Runtime's own format; use the `.onnx` file that it was made from"
        }
        [8, 1..=0x7f, ..] => return Ok(()),
        [0x80, 2..=5, ..] => "it is a pickle; export the model, as `torch.onnx.export` does",
        _ => {
            file::other_format(start).unwrap_or("it does not start with the version of its format")
        }
    };
    Err(format_error(path, format!("this is not an ONNX model: {other}")).into())
}

/// The inputs that are not weights, and the outputs.
fn ports(bytes: &[u8]) -> Outcome<[Vec<Declaration>; 2]> {
    let proto = Message::new(bytes)?;
    if !proto.has(model::GRAPH) {
        return damaged("it has no graph, as a TensorFlow SavedModel or a lone tensor has none");
    }
    let proto = proto.message(model::GRAPH)?;
    let name = |own: Outcome<_>| own.map(|own: Message<'_>| own.string(schema::tensor::NAME));
    // Old models list their weights among their inputs.
    let weights: HashSet<_> =
        proto.messages(graph::INITIALIZERS).map(name).collect::<Outcome<_>>()?;
    let read = |field| {
        let is_weight = |own: &Message<'_>| {
            field == graph::INPUTS && weights.contains(own.string(value_info::NAME))
        };
        let all = proto.messages(field).filter(|own| !own.as_ref().is_ok_and(is_weight));
        let all: Vec<_> =
            all.take(MOST_PORTS + 1).map(|own| Declaration::read(own?)).collect::<Outcome<_>>()?;
        match all.len() {
            0 if field == graph::OUTPUTS => damaged("it has no outputs"),
            ..=MOST_PORTS => Ok(all),
            _ => Err(Fault::Refused(format!("it has over {MOST_PORTS} inputs or outputs"))),
        }
    };
    Ok([read(graph::INPUTS)?, read(graph::OUTPUTS)?])
}

impl Model {
    /// Reads an `.onnx` file. In a build script, cargo then watches it, and the files with its weights.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, is of another format or has over 4 GiB.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(
            file::read(path.as_ref(), None, check_format)?,
            Some(path.as_ref().to_owned()),
            None,
        )
    }

    /// [`open`](Self::open) with another limit on the plan's weights, arena and state together, in bytes. The file must fit in it too.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn open_with_limit(path: impl AsRef<Path>, bytes: usize) -> Result<Self> {
        Self::new(
            file::read(path.as_ref(), Some(bytes), check_format)?,
            Some(path.as_ref().to_owned()),
            Some(bytes),
        )
    }

    /// [`open`](Self::open) for a file that is in memory, and has its weights in it.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        check_format(&bytes, Path::new(file::IN_MEMORY)).and_then(|()| Self::new(bytes, None, None))
    }

    fn new(bytes: Vec<u8>, file: Option<PathBuf>, limit: Option<usize>) -> Result<Self> {
        let (inputs, outputs, sizes, shapes, values, constants, states, ops) = Default::default();
        let own = Self {
            file,
            bytes: Arc::new(bytes),
            limit,
            inputs,
            outputs,
            sizes,
            shapes,
            values,
            constants,
            states,
            ops,
        };
        let [inputs, outputs] =
            ports(&own.bytes).map_err(|fault| fault.in_file(own.path(), own.limit()))?;
        Ok(Self { inputs, outputs, ..own })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.as_deref().unwrap_or(Path::new(file::IN_MEMORY))
    }

    fn limit(&self) -> usize {
        self.limit.unwrap_or_else(|| file::default_limit(&self.bytes))
    }

    /// Its inputs, as the file declares them.
    pub fn inputs(&self) -> &[Declaration] {
        &self.inputs
    }

    /// Its outputs, as the file declares them.
    pub fn outputs(&self) -> &[Declaration] {
        &self.outputs
    }

    /// Fixes the size that the file calls `name`, such as `batch`.
    #[must_use]
    pub fn with_size(mut self, name: &str, size: usize) -> Self {
        self.sizes.insert(name.to_owned(), size);
        self
    }

    /// Fixes all sizes of an input.
    #[must_use]
    pub fn with_shape(mut self, input: &str, sizes: &[usize]) -> Self {
        self.shapes.insert(input.to_owned(), sizes.to_vec());
        self
    }

    /// Gives an input the sizes of `example`. If its values decide other sizes, it becomes that constant, and the plan does not take it.
    #[must_use]
    pub fn with_example<E: Element>(
        mut self,
        input: &str,
        example: impl Into<DynTensor<E>>,
    ) -> Self {
        let example = example.into();
        self.values.insert(input.to_owned(), Tensors::of(&example));
        self.with_shape(input, example.sizes())
    }

    /// Makes an input a constant, which the plan does not take. For a state, it is what a reset gives.
    #[must_use]
    pub fn with_constant<E: Element>(
        mut self,
        input: &str,
        value: impl Into<DynTensor<E>>,
    ) -> Self {
        self.constants.insert(input.to_owned());
        self.with_example(input, value)
    }

    /// Makes an input and an output one state, under the input's name: each run reads what the last one wrote. It starts as zeros.
    #[must_use]
    pub fn with_state(mut self, input: &str, output: &str) -> Self {
        self.states.retain(|(own, _)| own != input);
        self.states.push((input.to_owned(), output.to_owned()));
        self
    }

    /// Supplies the op `name`, which may have its domain before it, as in `com.example.Swish`.
    ///
    /// `op` runs once for each such node, and what it does to tensors becomes steps of the plan, as in [`DynPlan::from_fn`].
    ///
    /// ```no_run
    /// let model = shapewise_import::onnx::Model::open("net.onnx")?.with_op("Swish", |call| {
    ///     let (x, beta) = (call.input::<f32>(0)?, call.float("beta")?.unwrap_or(1.0));
    ///     (&x * beta as f32)?.sigmoid()? * x
    /// });
    /// # Ok::<(), shapewise_import::Error>(())
    /// ```
    #[must_use]
    pub fn with_op<Y: Bundle>(
        mut self,
        name: &str,
        op: impl Fn(&Call<'_>) -> shapewise::Result<Y> + Send + Sync + 'static,
    ) -> Self {
        self.ops.insert(name.to_owned(), Arc::new(move |call| op(call).map(Tensors::of)));
        self
    }

    /// Compiles it for this CPU. An open size of an input's first axis is 1, unless it has been given.
    ///
    /// # Errors
    /// If the model has anything unsupported, all of which the error lists. If it is damaged, a size is still open, or a name that it was
    /// given is not its own. Also, before that memory is spent, if the plan would need more than 1 GiB plus 16 times the size of its files.
    pub fn compile(&self) -> Result<DynPlan> {
        self.graph()?
            .finish()
            .map_err(|error| Fault::from(error).in_file(self.path(), self.limit()))
    }
}
