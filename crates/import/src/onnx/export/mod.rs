//! A plan's graph as an ONNX model.

mod elementwise;
mod images;
mod ops;
mod sequences;
mod signal;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use shapewise::DType;
use shapewise::plan::DynPlan;
use shapewise::plan::import::{GraphBuilder, Op, Value, format_error, replace_file};

use super::protobuf::Writer;
use super::schema::{
    Type, attribute, attribute_type, dim, graph, model, node, opset, shape, tensor, tensor_type,
    value_info, value_type,
};
use crate::error::{Fault, Faults, Outcome};
use crate::graph::unique;
use crate::{Error, Result, file};

/// The first with `i16` quantization, and the version of the format that came with it.
const OPSET: i64 = 21;
const IR_VERSION: i64 = 10;

/// Writes a plan's graph and weights as an `.onnx` file of opset 21, all at once or not at all.
///
/// Each state becomes an input of its name, and an output with `_next` after that. A quantized plan is in the QDQ form.
///
/// ```
/// use shapewise::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("net.onnx");
/// let model = <(Linear<4, 8>, Relu)>::init(&mut StdRng::seed_from_u64(0));
/// let plan = Plan::compile(&model, Tensor::<s![1, 4]>::zeros())?;
/// shapewise_import::onnx::save(plan.as_dyn(), &path)?;
/// # Ok::<(), shapewise_import::Error>(())
/// ```
///
/// # Errors
/// If the plan has ops that ONNX cannot express, all of which the error lists, or would take over 2 GiB. If the file cannot be written.
pub fn save(plan: &DynPlan, path: impl AsRef<Path>) -> Result<()> {
    Ok(replace_file(path.as_ref(), &export(plan, path.as_ref())?)?)
}

/// [`save`] to memory.
///
/// # Errors
/// As for [`save`].
pub fn to_bytes(plan: &DynPlan) -> Result<Vec<u8>> {
    export(plan, Path::new(file::IN_MEMORY))
}

enum Attribute<'a> {
    Int(i64),
    Float(f64),
    Text(&'a str),
    Ints(Vec<i64>),
    Texts(&'a [&'a str]),
}

fn ints(items: impl IntoIterator<Item = usize>) -> Attribute<'static> {
    Attribute::Ints(items.into_iter().map(|own| own as i64).collect())
}

/// A tensor's name is its place in a list, until the file is written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Name(usize);

struct Node {
    op: &'static str,
    path: String,
    /// An optional one may be left out.
    inputs: Vec<Option<Name>>,
    outputs: Vec<Name>,
    attributes: Vec<Writer>,
}

#[derive(Default)]
struct Written {
    names: Vec<String>,
    nodes: Vec<Node>,
    constants: HashMap<(i64, Vec<usize>, Vec<u8>), Name>,
    values: HashMap<Value, Name>,
    /// That of the step that is being written.
    path: String,
}

struct Exporter {
    graph: GraphBuilder,
    written: RefCell<Written>,
}

impl Exporter {
    fn name(&self, stem: &str) -> Name {
        let mut written = self.written.borrow_mut();
        let name = format!("{stem}_{}", written.names.len());
        written.names.push(name);
        Name(written.names.len() - 1)
    }

    fn node_of(
        &self,
        op: &'static str,
        inputs: Vec<Option<Name>>,
        attributes: &[(&str, Attribute<'_>)],
        outputs: usize,
    ) -> Vec<Name> {
        let attribute = |(name, value): &(&str, Attribute<'_>)| {
            let start = |field| {
                Writer::default()
                    .string(attribute::NAME, name)
                    .int(attribute::TYPE, attribute_type(field))
            };
            match value {
                Attribute::Int(own) => start(attribute::INT).int(attribute::INT, *own),
                Attribute::Float(own) => {
                    start(attribute::FLOAT).float(attribute::FLOAT, *own as f32)
                }
                Attribute::Text(own) => start(attribute::STRING).string(attribute::STRING, own),
                Attribute::Ints(own) => {
                    start(attribute::INTS).ints(attribute::INTS, own.iter().copied())
                }
                Attribute::Texts(own) => {
                    start(attribute::STRINGS).strings(attribute::STRINGS, *own)
                }
            }
        };
        let outputs = Vec::from_iter((0..outputs).map(|_| self.name(&super::step_name(op))));
        let mut written = self.written.borrow_mut();
        let node = Node {
            op,
            path: written.path.clone(),
            inputs,
            outputs: outputs.clone(),
            attributes: attributes.iter().map(attribute).collect(),
        };
        written.nodes.push(node);
        outputs
    }

    fn with(
        &self,
        op: &'static str,
        inputs: &[Name],
        attributes: &[(&str, Attribute<'_>)],
    ) -> Name {
        self.node_of(op, inputs.iter().copied().map(Some).collect(), attributes, 1)[0]
    }

    fn op(&self, op: &'static str, inputs: &[Name]) -> Name {
        self.with(op, inputs, &[])
    }

    fn along(&self, op: &'static str, inputs: &[Name], axis: usize) -> Name {
        self.with(op, inputs, &[("axis", Attribute::Int(axis as i64))])
    }

    fn constant(&self, ty: Type, sizes: &[usize], bytes: Vec<u8>) -> Name {
        let name = self.name("constant");
        *self.written.borrow_mut().constants.entry((ty.0, sizes.to_vec(), bytes)).or_insert(name)
    }

    fn indices(&self, sizes: &[usize], items: impl IntoIterator<Item = i64>) -> Name {
        self.constant(Type::I64, sizes, items.into_iter().flat_map(i64::to_le_bytes).collect())
    }

    fn list(&self, items: &[usize]) -> Name {
        self.indices(&[items.len()], items.iter().map(|&own| own as i64))
    }

    fn floats(
        &self,
        dtype: DType,
        sizes: &[usize],
        items: impl IntoIterator<Item = f32>,
    ) -> Outcome<Name> {
        let own =
            self.constant(Type::F32, sizes, items.into_iter().flat_map(f32::to_le_bytes).collect());
        if dtype == DType::F32 { Ok(own) } else { self.cast(own, dtype) }
    }

    fn number(&self, dtype: DType, number: f64) -> Outcome<Name> {
        let bytes = match dtype {
            DType::F32 => (number as f32).to_le_bytes().to_vec(),
            DType::F64 => number.to_le_bytes().to_vec(),
            DType::F16 | DType::BF16 => return self.floats(dtype, &[], [number as f32]),
            _ => (number as i64).to_le_bytes().into_iter().take(dtype.size()).collect(),
        };
        Ok(self.constant(Type::of(dtype)?, &[], bytes))
    }

    fn cast(&self, x: Name, to: DType) -> Outcome<Name> {
        Ok(self.with("Cast", &[x], &[("to", Attribute::Int(Type::of(to)?.0))]))
    }

    fn reshape(&self, x: Name, sizes: &[usize]) -> Name {
        self.with(
            "Reshape",
            &[x, self.list(sizes)],
            &Vec::from_iter(sizes.contains(&0).then_some(("allowzero", Attribute::Int(1)))),
        )
    }

    fn permute(&self, x: Name, order: &[usize]) -> Name {
        self.with("Transpose", &[x], &[("perm", ints(order.iter().copied()))])
    }

    fn slice(&self, x: Name, axis: usize, range: std::ops::Range<usize>, step: usize) -> Name {
        self.op(
            "Slice",
            &[
                x,
                self.list(&[range.start]),
                self.list(&[range.end]),
                self.list(&[axis]),
                self.list(&[step]),
            ],
        )
    }

    /// `value` before it was broadcast, with its sizes then.
    fn thin(&self, value: Value) -> Outcome<(Name, Vec<usize>)> {
        if let Some(sizes) = self.graph.distinct_sizes(value).filter(|_| !value.sizes.contains(&0))
        {
            let own = &sizes[sizes.iter().take_while(|&&size| size == 1).count()..];
            return Ok((
                self.constant(Type::of(value.dtype)?, own, self.graph.bytes(value, sizes)?),
                own.to_vec(),
            ));
        }
        let value = match self.graph.producer(value) {
            Some((Op::Broadcast { .. }, operands)) => operands[0],
            _ => value,
        };
        Ok((self.get(value)?, value.sizes.to_vec()))
    }

    fn get(&self, value: Value) -> Outcome<Name> {
        if let Some(&known) = self.written.borrow().values.get(&value) {
            return Ok(known);
        }
        let sizes = self.graph.distinct_sizes(value).ok_or(Fault::Consequence)?;
        let is_whole = sizes == value.sizes
            || self.graph.scales(value)?.is_some()
            || crate::graph::count(&value.sizes) <= 4096;
        let sizes = if is_whole { value.sizes } else { sizes };
        let own = self.constant(Type::of(value.dtype)?, &sizes, self.graph.bytes(value, sizes)?);
        let own = if is_whole { own } else { self.op("Expand", &[own, self.list(&value.sizes)]) };
        Ok(*self.written.borrow_mut().values.entry(value).or_insert(own))
    }

    /// The nodes and the constants that `results` depend on.
    fn finish(self, results: &[Name]) -> Writer {
        let Written { names, mut nodes, constants, .. } = self.written.into_inner();
        let mut needed: HashSet<_> = results.iter().copied().collect();
        nodes.reverse();
        nodes.retain(|node| {
            let is_needed = node.outputs.iter().any(|own| needed.contains(own));
            needed.extend(node.inputs.iter().flatten().filter(|_| is_needed));
            is_needed
        });
        let text = |name: Name| &names[name.0];
        let node = |own: Node| {
            let scopes: String = own
                .path
                .split('.')
                .filter(|own| !own.is_empty())
                .map(|own| format!("/{own}"))
                .collect();
            Writer::default()
                .strings(
                    node::INPUTS,
                    own.inputs.iter().map(|name| name.map_or("", |name| text(name))),
                )
                .strings(node::OUTPUTS, own.outputs.iter().map(|&name| text(name)))
                .string(node::NAME, format!("{scopes}/{}_{}", own.op, own.outputs[0].0))
                .string(node::OP, own.op)
                .strings(node::ATTRIBUTES, own.attributes)
        };
        let mut constants =
            Vec::from_iter(constants.into_iter().filter(|(_, name)| needed.contains(name)));
        constants.sort_unstable_by_key(|(_, name)| name.0);
        let constant = |((ty, sizes, bytes), name): ((i64, Vec<usize>, Vec<u8>), Name)| {
            let dims = sizes.into_iter().map(|size| size as i64);
            Writer::default()
                .ints(tensor::DIMS, dims)
                .int(tensor::TYPE, ty)
                .string(tensor::NAME, text(name))
                .string(tensor::RAW, bytes)
        };
        let own = Writer::default()
            .strings(graph::NODES, nodes.into_iter().rev().map(node))
            .string(graph::NAME, "plan");
        own.strings(graph::INITIALIZERS, constants.into_iter().map(constant))
    }
}

fn declaration(name: &str, value: Value) -> Outcome<Writer> {
    let dims = value.sizes.iter().map(|&size| Writer::default().int(dim::VALUE, size as i64));
    let tensor = Writer::default()
        .int(tensor_type::ELEMENTS, Type::of(value.dtype)?.0)
        .string(tensor_type::SHAPE, Writer::default().strings(shape::DIMS, dims));
    Ok(Writer::default()
        .string(value_info::NAME, name)
        .string(value_info::TYPE, Writer::default().string(value_type::TENSOR, tensor)))
}

fn export(plan: &DynPlan, path: &Path) -> Result<Vec<u8>> {
    let refuse = |reason: String| Error::Other(format_error(path, reason));
    let (own, mut faults) = (
        Exporter { graph: GraphBuilder::of_plan(plan)?, written: RefCell::default() },
        Faults::default(),
    );
    let mut note = |op: &str, node: &str, outcome| {
        faults.note(op, node, outcome).map_err(|fault| fault.in_file(path, usize::MAX))
    };
    let (mut inputs, mut outputs, mut ports) =
        (own.graph.inputs(), own.graph.outputs(), Vec::new());
    for (name, [value, _, next]) in own.graph.states() {
        outputs.push((format!("{name}_next"), next));
        inputs.push((name, value));
    }
    for (_, value) in &inputs {
        let name = own.name("input");
        own.written.borrow_mut().values.insert(*value, name);
        ports.push(name);
    }
    for step in own.graph.steps() {
        own.written.borrow_mut().path.clone_from(&step.path);
        let outcome = own.step(&step).map(|names| {
            own.written.borrow_mut().values.extend(step.outputs.iter().copied().zip(names))
        });
        note(step.name(), &step.path, outcome)?;
    }
    for (name, value) in &outputs {
        // An output has a node of its own, and so can take the plan's name for it.
        let is_own = |own_name: &Name| {
            !ports.contains(own_name) && !own.graph.is_constant(*value) && !value.sizes.contains(&0)
        };
        let outcome = own
            .get(*value)
            .map(|name| if is_own(&name) { name } else { own.op("Identity", &[name]) });
        note("output", name, outcome.map(|name| ports.push(name)))?;
    }
    let (mut taken, mut declared) = (HashSet::new(), Vec::new());
    let names =
        Vec::from_iter(inputs.iter().chain(&outputs).map(|(name, _)| unique(name, &mut taken)));
    for (name, (_, value)) in names.iter().zip(inputs.iter().chain(&outputs)) {
        note("input or output", name, declaration(name, *value).map(|own| declared.push(own)))?;
    }
    if !faults.missing.is_empty() {
        let lines: String =
            faults.missing.iter().map(|own| format!("\n  {}: {}", own.op, own.reason)).collect();
        return Err(refuse(format!("the plan cannot be written as ONNX, because of{lines}")));
    }
    {
        let all = &mut own.written.borrow_mut().names;
        all.iter_mut().for_each(|name| *name = unique(name, &mut taken));
        ports.iter().zip(names).for_each(|(port, name)| all[port.0] = name);
    }
    let (given, returned) = declared.split_at(inputs.len());
    let graph = own.finish(&ports).strings(graph::INPUTS, given).strings(graph::OUTPUTS, returned);
    let opset = Writer::default().string(opset::DOMAIN, "").int(opset::VERSION, OPSET);
    let bytes = Writer::default()
        .int(model::IR_VERSION, IR_VERSION)
        .string(model::PRODUCER, "shapewise")
        .string(model::GRAPH, graph)
        .string(model::OPSETS, opset)
        .0;
    if i32::try_from(bytes.len()).is_ok() {
        Ok(bytes)
    } else {
        Err(refuse("an ONNX file can have at most 2 GiB".to_owned()))
    }
}
