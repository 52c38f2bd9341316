//! The text form of a graph: a line for each piece of data, each value or node, and each result. `docs/plan-files.md`
//! has its grammar.

use std::fmt::{self, Display};

use super::attribute::{Attribute, Cursor, Omissible, Parsed};
use crate::DType;
use crate::graph::{Builder, Graph, Op, Origin, Port, Quantization, Source, TensorType, ValueId};
use crate::runtime::QuantParams;
use crate::tensor::{Array, Axes, Layout};

impl Graph {
    /// For each piece of data, whether a file holds it in four bits.
    pub(super) fn nibbles(&self) -> Vec<bool> {
        let mut all = vec![false; self.data.len()];
        for value in &self.values {
            if let (Source::Constant { data, .. }, Some(Quantization::Grouped { .. })) =
                (value.source, value.quant)
            {
                all[data] = true;
            }
        }
        all
    }

    fn declaration(&self, id: ValueId) -> String {
        let quant = match self.values[id].quant {
            None => String::new(),
            Some(Quantization::PerTensor(own)) => {
                format!(" scale={:?} zero_point={}", own.scale, own.zero_point)
            }
            Some(Quantization::Half) => " half".to_owned(),
            Some(Quantization::Grouped { axis, group, scales }) => {
                format!(" scales=#{scales} axis={axis} group={group}")
            }
            Some(Quantization::PerChannel { axis, scales }) => {
                format!(" scales=#{scales} axis={axis}")
            }
        };
        format!("%{id}: {}{quant}", self.ty(id))
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (data, is_nibbles)) in self.data.iter().zip(self.nibbles()).enumerate() {
            writeln!(
                f,
                "data #{index}: {}[{}]",
                if is_nibbles { "i4" } else { data.dtype().name() },
                data.len()
            )?;
        }
        for (id, value) in self.values.iter().enumerate() {
            let declared = self.declaration(id);
            match value.source {
                Source::Input(index) => {
                    let port = &self.inputs[index];
                    writeln!(f, "{declared} = input {}{}", port.name.text(), port_text(port))?
                }
                Source::State(index) => {
                    let state = &self.states[index];
                    writeln!(
                        f,
                        "{declared} = state {} initial=%{}",
                        state.name.text(),
                        state.initial
                    )?;
                }
                Source::Constant { data, layout: Layout { strides, offset, .. } } => {
                    writeln!(
                        f,
                        "{declared} = constant #{data} strides={strides:?} offset={offset}"
                    )?;
                }
                Source::Node(node) if self.nodes[node].outputs[0] == id => {
                    let node = &self.nodes[node];
                    let outputs: Vec<_> =
                        node.outputs.iter().map(|&own| self.declaration(own)).collect();
                    let inputs: Vec<_> = node.inputs.iter().map(|own| format!("%{own}")).collect();
                    let (op, attributes) = (node.op.name(), node.op.attributes());
                    write!(f, "{} = {op}({}){attributes}", outputs.join(", "), inputs.join(", "))?;
                    if node.origin.ops != [op] {
                        write!(f, " origin={}", node.origin.ops.text())?;
                    }
                    if !node.origin.paths.is_empty() {
                        write!(f, " paths={}", node.origin.paths.text())?;
                    }
                    if node.origin.is_float {
                        write!(f, " float")?;
                    }
                    writeln!(f)?;
                }
                Source::Node(_) => {}
            }
        }
        for state in &self.states {
            writeln!(f, "next %{} = %{}", state.value, state.next)?;
        }
        self.outputs.iter().try_for_each(|port| {
            writeln!(f, "output {} = %{}{}", port.name.text(), port.value, port_text(port))
        })
    }
}

fn port_text(port: &Port) -> String {
    let quantization = port
        .quantization
        .map(|(scale, zero_point)| scale.field("scale") + &zero_point.field("zero_point"));
    quantization.unwrap_or_default()
        + &Omissible(port.length_axis).field("length_axis")
        + &Omissible(port.delay).field("delay")
}

/// Reads what may follow the last of `ports`.
fn port_settings(cursor: &mut Cursor<'_>, ports: &mut [Port]) -> Parsed<()> {
    let port = ports.last_mut().expect("it has just been added");
    if cursor.take("scale=") {
        port.quantization = Some((f32::parse(cursor)?, cursor.field("zero_point")?));
    }
    [Omissible(port.length_axis), Omissible(port.delay)] =
        [cursor.field("length_axis")?, cursor.field("delay")?];
    Ok(())
}

/// Gives the next piece of data, of this element type and length. With no type, it is `i8` that is stored in four bits.
pub type Data<'a> = &'a mut dyn FnMut(Option<DType>, usize) -> Parsed<Array>;

/// The graph that `text` spells, once it is verified.
pub fn parse(text: &str, data: Data<'_>) -> Parsed<Graph> {
    let mut parser = Parser { builder: Builder::default(), data };
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let mut cursor = Cursor(line);
        let ended = |cursor: &Cursor<'_>| {
            if cursor.0.trim().is_empty() { Ok(()) } else { cursor.fault("nothing") }
        };
        let read = parser.line(&mut cursor).and_then(|()| ended(&cursor));
        read.map_err(|reason| format!("line {} of its graph: {reason}", index + 1))?;
    }
    let graph = parser.builder.graph;
    graph.verify().map_err(|error| error.to_string()).map(|()| graph)
}

struct Parser<'a> {
    builder: Builder,
    data: Data<'a>,
}

/// A number after `sign`, which must be in `range`.
fn number(cursor: &mut Cursor<'_>, sign: &str, range: std::ops::Range<usize>) -> Parsed<usize> {
    let number = cursor.expect(sign).and_then(|()| usize::parse(cursor))?;
    if range.contains(&number) {
        Ok(number)
    } else {
        Err(format!("{sign}{number} is out of order"))
    }
}

fn sizes(cursor: &mut Cursor<'_>) -> Parsed<Axes> {
    Layout::row_major(Axes::parse(cursor)?)
        .map(|layout| layout.sizes)
        .map_err(|error| error.to_string())
}

fn tensor_type(cursor: &mut Cursor<'_>) -> Parsed<TensorType> {
    cursor.expect(":")?;
    Ok(TensorType { dtype: DType::parse(cursor)?, sizes: sizes(cursor)? })
}

impl Parser<'_> {
    fn value(&self, cursor: &mut Cursor<'_>) -> Parsed<ValueId> {
        number(cursor, "%", 0..self.builder.graph.values.len())
    }

    fn line(&mut self, cursor: &mut Cursor<'_>) -> Parsed<()> {
        let count = self.builder.graph.data.len();
        if cursor.take("data") {
            number(cursor, "#", count..count + 1).and_then(|_| cursor.expect(":"))?;
            let dtype = if cursor.take("i4") { None } else { Some(DType::parse(cursor)?) };
            let [len] = *sizes(cursor)? else { return Err("data has one axis".to_owned()) };
            self.builder.graph.data.push((self.data)(dtype, len)?);
        } else if cursor.take("output") {
            let name = String::parse(cursor)?;
            let value = cursor.expect("=").and_then(|()| self.value(cursor))?;
            self.builder.output(name, value);
            port_settings(cursor, &mut self.builder.graph.outputs)?;
        } else if cursor.take("next") {
            let Source::State(state) = self.builder.graph.values[self.value(cursor)?].source else {
                return Err("only a state has a next value".to_owned());
            };
            self.builder.graph.states[state].next =
                cursor.expect("=").and_then(|()| self.value(cursor))?;
        } else {
            self.definition(cursor)?;
        }
        Ok(())
    }

    fn definition(&mut self, cursor: &mut Cursor<'_>) -> Parsed<()> {
        let (first, data) = (self.builder.graph.values.len(), 0..self.builder.graph.data.len());
        let mut next = first;
        let declared = cursor.items("=", |cursor| {
            next = number(cursor, "%", next..next + 1)? + 1;
            let ty = tensor_type(cursor)?;
            let quant = if cursor.take("scales=") {
                let scales = number(cursor, "#", data.clone())?;
                Some(match (cursor.field("axis")?, cursor.field("group")?) {
                    (axis, Omissible(Some(group))) => Quantization::Grouped { axis, group, scales },
                    (axis, Omissible(None)) => Quantization::PerChannel { axis, scales },
                })
            } else if cursor.take("half") {
                Some(Quantization::Half)
            } else if cursor.take("scale=") {
                Some(Quantization::PerTensor(QuantParams {
                    scale: f32::parse(cursor)?,
                    zero_point: cursor.field("zero_point")?,
                }))
            } else {
                None
            };
            Ok((ty, quant))
        })?;
        let Some(&(ty, quant)) = declared.first() else { return cursor.fault("a value") };
        match cursor.word() {
            "input" => {
                self.builder.input(String::parse(cursor)?, ty, quant);
                port_settings(cursor, &mut self.builder.graph.inputs)?;
            }
            "state" => {
                let name = String::parse(cursor)?;
                let initial = cursor.expect("initial=").and_then(|()| self.value(cursor))?;
                self.builder.state(name, initial);
            }
            "constant" => {
                let data = number(cursor, "#", data)?;
                let layout = Layout {
                    sizes: ty.sizes,
                    strides: cursor.field("strides")?,
                    offset: cursor.field("offset")?,
                };
                self.builder.value(ty, quant, Source::Constant { data, layout });
            }
            name => {
                let inputs = cursor
                    .expect("(")
                    .and_then(|()| cursor.items(")", |cursor| self.value(cursor)))?;
                let op = Op::parse(name, cursor)?;
                let mut origin = Origin::of(name);
                for (key, list) in [("origin=", &mut origin.ops), ("paths=", &mut origin.paths)] {
                    if cursor.take(key) {
                        *list = Vec::parse(cursor)?;
                    }
                }
                origin.is_float = cursor.take("float");
                self.builder.push(op, &inputs, &origin).map_err(|error| error.to_string())?;
            }
        }
        let made = self.builder.graph.values[first..].iter().map(|own| (own.ty, own.quant));
        if made.eq(declared) {
            Ok(())
        } else {
            Err(format!("it is {}", self.builder.graph.declaration(first)))
        }
    }
}
