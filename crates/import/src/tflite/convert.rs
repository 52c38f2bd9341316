//! Goes through a model's nodes in their order, and builds its graph.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use shapewise::DType;
use shapewise::plan::DynPlan;
use shapewise::plan::import::{GraphBuilder, Value};

use super::flatbuffer::Vector;
use super::node::Node;
use super::ops;
use super::schema::{Model, Operator, Subgraph, Tensor, Type, text};
use super::variables::Variables;
use crate::error::{Fault, Faults, Outcome, damaged, need, unsupported};
use crate::graph::{Graph, axes, count, unique};
use crate::{Error, Port, Result, Unsupported};

/// What an operand or a port costs at the least. Nodes can share their lists, so the file's size does not bound those.
const OPERAND_BYTES: usize = 256;

/// The subgraph that is being converted.
pub struct Scope<'a> {
    pub subgraph: Subgraph<'a>,
    /// What each tensor holds by now. It is `None` if its node has a fault.
    pub values: HashMap<i32, Option<Value>>,
    /// For each result of dequantizing a constant, that constant.
    pub dequantized: HashMap<i32, i32>,
    /// The name of the resource variable that each handle stands for.
    pub handles: HashMap<i32, String>,
    /// Whether it runs before the first run, to give variables their initial values.
    pub is_initializer: bool,
}

pub struct Converter<'a> {
    pub model: Model<'a>,
    pub graph: Graph,
    pub scope: Scope<'a>,
    pub variables: Variables,
    /// The elements of each buffer, which several tensors may share.
    buffers: HashMap<(u32, Type), Value>,
    faults: Faults,
}

pub fn convert(file: &[u8], path: &Path, limit: usize) -> Result<DynPlan> {
    graph(file, path, limit)?.finish().map_err(|error| Fault::from(error).in_file(path, limit))
}

pub fn graph(file: &[u8], path: &Path, limit: usize) -> Result<GraphBuilder> {
    let refuse = |fault: Fault| fault.in_file(path, limit);
    let mut own = Converter::new(file, limit).map_err(refuse)?;
    let [inputs, outputs] = own.main().map_err(refuse)?;
    if own.faults.missing.is_empty() {
        return Ok(own.graph.0);
    }
    Err(Error::Unsupported(Box::new(Unsupported {
        path: path.to_owned(),
        missing: own.faults.missing,
        inputs,
        outputs,
    })))
}

impl<'a> Scope<'a> {
    pub fn new(subgraph: Subgraph<'a>, is_initializer: bool) -> Self {
        let (values, dequantized, handles) = Default::default();
        Self { subgraph, values, dequantized, handles, is_initializer }
    }
}

impl<'a> Converter<'a> {
    fn new(file: &'a [u8], limit: usize) -> Outcome<Self> {
        let model = Model::read(file)?;
        let (scope, graph) =
            (Scope::new(model.subgraph(0)?, false), Graph(GraphBuilder::new(limit)));
        let (variables, buffers, faults) = Default::default();
        Ok(Self { model, graph, scope, variables, buffers, faults })
    }

    pub fn tensor(&self, index: i32) -> Outcome<Tensor<'a>> {
        self.model.tensor(&self.scope.subgraph, index)
    }

    /// Converts the first subgraph, and returns its inputs and outputs.
    fn main(&mut self) -> Outcome<[Vec<Port>; 2]> {
        let Subgraph { inputs, outputs, .. } = self.scope.subgraph;
        let ports = [self.ports("input", inputs)?, self.ports("output", outputs)?];
        if outputs.len() == 0 {
            return damaged("it has no outputs");
        }
        for (index, port) in inputs.iter().zip(&ports[0]) {
            if self.scope.values.insert(index, None).is_some() {
                return damaged(format!("it lists the input {:?} twice", port.name));
            }
            self.graph.set_origin("from u8", "");
            let outcome = self.input(index, port);
            self.faults.note("input", &port.name, outcome)?;
        }
        self.nodes()?;
        for (index, port) in outputs.iter().zip(&ports[1]) {
            self.graph.set_origin("to u8", "");
            let outcome = self.output(index, port);
            self.faults.note("output", &port.name, outcome)?;
        }
        if self.faults.missing.is_empty() {
            self.finish_variables()?;
        }
        Ok(ports)
    }

    fn ports(&mut self, kind: &str, indices: Vector<'a, i32>) -> Outcome<Vec<Port>> {
        let mut taken = HashSet::new();
        let port = |(place, index): (usize, i32)| {
            let tensor = self.tensor(index)?;
            let name = match text(tensor.name) {
                own if !own.is_empty() => own.into_owned(),
                _ if indices.len() == 1 => kind.to_owned(),
                _ => format!("{kind}_{place}"),
            };
            self.graph.spend(OPERAND_BYTES + 4 * name.len())?;
            let (dtype, quantization) = (
                tensor.ty.to_string(),
                tensor.declared_quantization().filter(|_| tensor.scales.len() == 1),
            );
            // With too many axes, it is refused when it is converted.
            Ok(Port {
                name: unique(&name, &mut taken),
                dtype,
                sizes: tensor.sizes().unwrap_or_default(),
                quantization,
            })
        };
        indices.iter().enumerate().map(port).collect()
    }

    fn port_type(tensor: &Tensor<'_>) -> Outcome<DType> {
        tensor
            .ty
            .computed()
            .filter(|_| !tensor.ty.is_wide_unsigned())
            .map_or_else(|| unsupported(format!("{} is not supported", tensor.ty)), Ok)
    }

    fn input(&mut self, index: i32, port: &Port) -> Outcome<()> {
        let tensor = self.tensor(index)?;
        let dtype = if tensor.ty == Type::U8 { DType::U8 } else { Self::port_type(&tensor)? };
        let given = self.graph.input(
            port.name.clone(),
            dtype,
            axes(&tensor.sizes()?)?,
            port.quantization,
        )?;
        self.scope.values.insert(index, Some(self.graph.held(given)?));
        Ok(())
    }

    fn output(&mut self, index: i32, port: &Port) -> Outcome<()> {
        let tensor = self.tensor(index)?;
        let value = Self::port_type(&tensor).and_then(|_| self.value(index))?;
        let value = self.graph.declared(value, tensor.ty)?;
        self.graph.output(port.name.clone(), value, port.quantization);
        Ok(())
    }

    /// Converts the nodes of the scope.
    pub fn nodes(&mut self) -> Outcome<()> {
        for index in 0..self.scope.subgraph.operators.len {
            let operator = self.model.operator(&self.scope.subgraph, index)?;
            let first = operator.outputs.get(0).map(|output| self.tensor(output)).transpose()?;
            let name = first.map(|tensor| text(tensor.name)).unwrap_or_default();
            let operands = 1 + operator.inputs.len() + operator.outputs.len();
            self.graph.spend(
                operands
                    .saturating_mul(OPERAND_BYTES)
                    .saturating_add(8 * (name.len() + operator.name.len())),
            )?;
            // The converter joins the names of all that it has fused, of which the first is the last to run.
            self.graph.set_origin(
                &operator.name.to_ascii_lowercase(),
                name.split(';').next().unwrap_or_default(),
            );
            let outcome = self.node(&operator);
            if outcome.is_err() {
                operator.outputs.iter().for_each(|output| self.stand_in(output));
            }
            self.faults.note(
                &operator.name,
                &if name.is_empty() { format!("node {index}") } else { name.into_owned() },
                outcome,
            )?;
        }
        Ok(())
    }

    /// Gives a tensor whose node has a fault a value of its type, so that the faults of its readers are found too.
    fn stand_in(&mut self, index: i32) {
        let declared = self
            .tensor(index)
            .ok()
            .and_then(|own| Some((own.ty.computed()?, axes(&own.sizes().ok()?).ok()?)));
        let value = declared
            .and_then(|(dtype, sizes)| self.graph.input(String::new(), dtype, sizes, None).ok());
        self.scope.values.insert(index, value);
    }

    fn node(&mut self, operator: &Operator<'a>) -> Outcome<()> {
        let values = ops::convert(&mut Node { converter: self, operator })?;
        for (index, value) in operator.outputs.iter().zip(values) {
            let value = self.as_declared(index, value)?;
            self.scope.values.insert(index, Some(value));
        }
        Ok(())
    }

    /// TFLite Micro goes by the shapes in the file, and LiteRT works them out. They must agree.
    fn as_declared(&mut self, index: i32, value: Value) -> Outcome<Value> {
        let tensor = self.tensor(index)?;
        need(tensor.ty.computed() == Some(value.dtype), &format!("it cannot give {}", tensor.ty))?;
        match tensor.sizes()? {
            sizes if count(&sizes) == count(&value.sizes) => self.graph.reshape(value, &sizes),
            // Its writer has left the shape for LiteRT to fill in.
            sizes if sizes.is_empty() || tensor.is_dynamic => Ok(value),
            sizes => unsupported(format!(
                "its operands give {:?}, but the file says {sizes:?}",
                value.sizes
            )),
        }
    }

    /// What the tensor of this number holds by now.
    pub fn value(&mut self, index: i32) -> Outcome<Value> {
        if let Some(known) = self.scope.values.get(&index) {
            return known.ok_or(Fault::Consequence);
        }
        let tensor = self.tensor(index)?;
        let (Some(dtype), None) = (tensor.ty.dtype(), tensor.obstacle) else {
            return unsupported(
                tensor
                    .obstacle
                    .map_or_else(|| format!("{} is not supported", tensor.ty), str::to_owned),
            );
        };
        let value = if tensor.is_variable {
            self.variable_tensor(index, &tensor, dtype)?
        } else {
            self.constant(&tensor, dtype)?
        };
        self.scope.values.insert(index, Some(value));
        Ok(value)
    }

    fn constant(&mut self, tensor: &Tensor<'a>, dtype: DType) -> Outcome<Value> {
        let (sizes, (buffer, bytes)) = (tensor.sizes()?, tensor.buffer);
        let len = count(&sizes);
        let expected =
            if tensor.ty == Type::I4 { len.div_ceil(2) } else { len.saturating_mul(dtype.size()) };
        if bytes.len() < expected {
            let name = text(tensor.name);
            return match bytes.len() {
                0 => damaged(format!(
                    "the tensor {name:?} is read, but has no data and no earlier node computes it"
                )),
                found => damaged(format!(
                    "the tensor {name:?} has {found} bytes, and its shape needs {expected}; if it is compressed, use the model from before that"
                )),
            };
        }
        // Writers may round a buffer up to their alignment.
        if bytes.len() > expected.next_multiple_of(64) {
            return damaged(format!(
                "the tensor {:?} has {} bytes, and its shape needs only {expected}",
                text(tensor.name),
                bytes.len()
            ));
        }
        let all = match self.buffers.get(&(buffer, tensor.ty)) {
            Some(&known) => known,
            None => {
                let all = match tensor.ty {
                    Type::U8 => {
                        self.graph.list(bytes.len(), |at| (bytes[at] ^ 0x80).cast_signed())?
                    }
                    // The low half of each byte comes first.
                    Type::I4 => self.graph.list(2 * bytes.len(), |at| {
                        (bytes[at / 2] << (4 - at % 2 * 4)).cast_signed() >> 4
                    })?,
                    _ => self.graph.constant_from_bytes(
                        dtype,
                        &bytes[..bytes.len() - bytes.len() % dtype.size()],
                    )?,
                };
                *self.buffers.entry((buffer, tensor.ty)).or_insert(all)
            }
        };
        self.graph.narrow(all, 0, 0, len).and_then(|own| self.graph.reshape(own, &sizes))
    }
}
