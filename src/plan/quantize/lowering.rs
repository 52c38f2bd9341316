//! Turns a graph into a program, node by node, with conversions where a reader wants the other form.

use super::coded::{Coded, covering};
use super::{Mode, Precision, Weights};
use crate::plan::graph::{Graph, Id, Kind, Node};
use crate::plan::layout::{Call, Value};
use crate::plan::program::{Argument, Port, Program, Target};
use crate::runtime::{self, Binary, Coding, Unary};
use crate::{DType, Result};

pub fn lower(
    graph: &Graph,
    precision: &Precision,
    target: Target,
    outputs: &[Id],
) -> Result<Program> {
    let mut lowering = Lowering::new(graph, precision, target);
    (0..graph.nodes.len()).try_for_each(|id| lowering.node(id))?;
    outputs.iter().try_for_each(|&id| lowering.output(id))?;
    Ok(lowering.program)
}

/// The forms in which a node's tensor has been computed so far.
#[derive(Clone, Debug, Default)]
pub struct Forms {
    /// In the type that it was recorded in.
    pub plain: Option<Value>,
    /// What its step wrote, if that is bytes.
    pub coded: Option<Coded>,
    converted: Vec<(Coding, Value)>,
}

impl Forms {
    pub fn plain(value: Value) -> Self {
        Self { plain: Some(value), ..Self::default() }
    }
}

pub struct Lowering<'a> {
    pub graph: &'a Graph,
    precision: &'a Precision,
    /// See [`clippers`].
    clippers: Vec<Option<Id>>,
    pub program: Program,
    pub forms: Vec<Forms>,
}

/// For each sum that only a `relu` or a `relu6` reads, that reader. The sum takes its range, and so clips by saturating.
pub fn clippers(graph: &Graph) -> Vec<Option<Id>> {
    let (uses, mut clippers) = (graph.uses(), vec![None; graph.nodes.len()]);
    for (id, node) in graph.nodes.iter().enumerate() {
        if let (Some(Unary::Relu | Unary::Relu6), &[sum]) = (node.op_as(), node.inputs.as_slice())
            && let (Some(Binary::Add | Binary::Sub), 1) = (graph.nodes[sum].op_as(), uses[sum])
        {
            clippers[sum] = Some(id);
        }
    }
    clippers
}

impl<'a> Lowering<'a> {
    pub fn new(graph: &'a Graph, precision: &'a Precision, target: Target) -> Self {
        let (program, forms) =
            (Program::new(graph.inputs.clone(), target), vec![Forms::default(); graph.nodes.len()]);
        Self { graph, precision, clippers: clippers(graph), program, forms }
    }

    pub fn node(&mut self, id: Id) -> Result<()> {
        let (node, is_kept) =
            (&self.graph.nodes[id], self.precision.kept.contains(&self.clippers[id].unwrap_or(id)));
        self.forms[id] = match (&node.kind, &self.precision.mode) {
            (Kind::Removed, _) => Forms::default(),
            (_, Mode::Int8Weights) if !is_kept => {
                Forms::plain(self.as_recorded(node, Weights::Int8)?)
            }
            (_, Mode::Int8(_)) if !is_kept => match self.in_int8(id, node)? {
                None => Forms::plain(self.as_recorded(node, Weights::F32)?),
                coded => Forms { coded, ..Forms::default() },
            },
            _ => Forms::plain(self.as_recorded(node, Weights::F32)?),
        };
        Ok(())
    }

    pub fn as_recorded(&mut self, node: &Node, weights: Weights) -> Result<Value> {
        // A position is the same in bytes that grow with their meanings.
        let locates = node.op_as::<crate::ops::reduce::Locate>().is_some();
        let input = |&id: &Id| match &self.forms[id].coded {
            Some(coded) if locates && coded.coding().is_some() => Ok(coded.bytes.clone()),
            _ => self.plain(id),
        };
        let inputs = node.inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
        self.program.node(node, &inputs, weights)
    }

    pub fn output(&mut self, id: Id) -> Result<()> {
        self.plain(id).and_then(|value| self.program.output(value))
    }

    pub fn range(&self, id: Id) -> Option<[f32; 2]> {
        let Mode::Int8(ranges) = &self.precision.mode else { return None };
        ranges[self.clippers[id].unwrap_or(id)]
    }

    /// The coding in which a step should read the node `id`, if it has one.
    pub fn coding(&self, id: Id) -> Option<Coding> {
        self.forms[id]
            .coded
            .as_ref()
            .and_then(Coded::coding)
            .or_else(|| covering(self.range(id)?, 0.0))
    }

    pub fn plain(&mut self, id: Id) -> Result<Value> {
        let value = match self.forms[id].clone() {
            Forms { plain: Some(value), .. } => value,
            Forms { coded: Some(coded), .. } => match coded.coding() {
                Some(coding) => self.convert(
                    "dequantize",
                    runtime::Dequantize { coding }.into(),
                    &coded.bytes,
                    DType::F32,
                )?,
                None => {
                    let table =
                        self.program.dense(&Value::constant(coded.meanings.clone()), &[0])?;
                    self.look_up(&coded, table, "dequantize")?
                }
            },
            _ => unreachable!("no removed node is read"),
        };
        Ok(self.forms[id].plain.insert(value).clone())
    }

    pub fn bytes(&mut self, id: Id, coding: Coding) -> Result<Value> {
        if let Some((_, bytes)) =
            self.forms[id].converted.iter().find(|(known, _)| *known == coding)
        {
            return Ok(bytes.clone());
        }
        let bytes = match self.forms[id].coded.clone() {
            Some(coded) if coded.coding() == Some(coding) => coded.bytes,
            Some(coded) => {
                let table: Vec<_> =
                    coded.meanings.dense().iter().map(|&meaning| coding.encode(meaning)).collect();
                let table = self.program.numbers(&table, DType::I8)?;
                self.look_up(&coded, table, "requantize")?
            }
            None => {
                let plain = self.plain(id)?;
                self.convert("quantize", runtime::Quantize { coding }.into(), &plain, DType::I8)?
            }
        };
        self.forms[id].converted.push((coding, bytes.clone()));
        Ok(bytes)
    }

    fn convert(
        &mut self,
        name: &str,
        kernel: crate::plan::program::Kernel,
        x: &Value,
        dtype: DType,
    ) -> Result<Value> {
        self.program.unary(name, kernel, x, Port { sizes: x.sizes(), dtype }, &x.layout.order())
    }

    fn look_up(
        &mut self,
        Coded { bytes, pending, .. }: &Coded,
        table: Argument,
        otherwise: &str,
    ) -> Result<Value> {
        let (order, name) = (
            bytes.layout.order(),
            if pending.is_empty() { otherwise.to_owned() } else { pending.join(" + ") },
        );
        let call = Call::new(
            &name,
            runtime::Table {},
            [self.program.dense(bytes, &order)?, table],
            std::slice::from_ref(bytes),
        );
        self.program.compute(call, Port { sizes: bytes.sizes(), dtype: table.dtype }, &order)
    }
}
