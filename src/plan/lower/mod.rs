//! The back end. It turns a graph into steps: it fuses, chooses layouts and kernels, and packs weights.

mod conv;
mod conversions;
mod elementwise;
mod gemm;
mod images;
mod indexing;
mod int16_layers;
mod integer_layers;
mod integer_ops;
mod integer_sequences;
mod layout;
mod lengths;
mod ops;
mod sequences;
mod signal;
#[cfg(test)]
mod tests;
mod tflite;
mod training;
mod updates;
mod weights;

use std::collections::HashMap;
use std::rc::Rc;

use self::elementwise::Groups;
use self::layout::{Home, Located};
use super::memory::{self, ALIGNMENT};
use super::program::{About, Output, Program, Role, State, Target};
use super::weights::{Budget, Packed, Store};
use crate::graph::ir::{TfliteOp, Uses};
use crate::graph::layers::{Layers, is_head, is_product};
use crate::graph::quantize::params::QuantType;
use crate::graph::quantize::tables::Tables;
use crate::graph::time::Extents;
use crate::graph::train::TrainingGraph;
use crate::graph::{Graph, Node, NodeId, Op, Source, TensorType, ValueId};
use crate::runtime::call::Slot;
use crate::simd::Level;
use crate::tensor::{Axes, Layout, trace, without_recycling};
use crate::{DType, Error, Result};

/// The program of `graph`, and where its constants hold the graph's data.
pub fn lower(
    graph: &Graph,
    target: Target,
    budget: Budget,
) -> Result<(Program, Vec<Option<Packed>>)> {
    lower_with(graph, (target, target.level()), budget)
}

/// The same, with a level of their own for the integer layers of a host. All give the same bits.
pub fn lower_with(
    graph: &Graph,
    (target, integer_level): (Target, Level),
    budget: Budget,
) -> Result<(Program, Vec<Option<Packed>>)> {
    lowered(graph, None, (target, integer_level), budget)
}

/// The program of a training step. It computes activations again as far as an `arena` of so many bytes needs.
pub fn lower_training(
    step: &TrainingGraph,
    target: Target,
    arena: Option<usize>,
) -> Result<Program> {
    Ok(lowered(&step.graph, Some((step, arena)), (target, target.level()), Budget::UNLIMITED)?.0)
}

fn lowered(
    graph: &Graph,
    training: Option<(&TrainingGraph, Option<usize>)>,
    targets: (Target, Level),
    budget: Budget,
) -> Result<(Program, Vec<Option<Packed>>)> {
    without_recycling(|| {
        trace::fold(|| {
            let mut lowering = Lowering::new(graph, targets, budget)?;
            (0..graph.nodes.len()).try_for_each(|id| lowering.node(id))?;
            let outputs =
                &graph.outputs[..training.map_or(graph.outputs.len(), |own| own.0.reported)];
            outputs.iter().try_for_each(|port| lowering.output(port.value))?;
            training.iter().try_for_each(|own| lowering.update_weights(own.0))?;
            lowering.update_states()?;
            lowering.limit_steps();
            let Lowering { mut program, store, .. } = lowering;
            program.constants = store.constants;
            memory::assign(&mut program, training.map(|own| own.1));
            let inputs = program.inputs.iter().map(TensorType::bytes);
            let own = [program.arena_bytes, program.state_bytes(), program.scratch_bytes()];
            store.budget.check(inputs.chain(own).fold(0, usize::saturating_add))?;
            Ok((program, store.packed))
        })
    })
}

/// What is known of a graph before any step is made.
struct Analysis {
    uses: Vec<Uses>,
    layers: Layers,
    tables: Tables,
    groups: Groups,
    extents: Extents,
    /// For each reshape of images that only a linear layer reads, that layer's product.
    flattened: HashMap<NodeId, NodeId>,
    /// For each linear layer's weight, as an embedding that is tied to it would be, the rows that it multiplies.
    tied: HashMap<(usize, Layout), usize>,
}

struct Lowering<'a> {
    graph: &'a Graph,
    analysis: Rc<Analysis>,
    program: Program,
    store: Store,
    /// Where each value is, once it has been computed.
    plain: Vec<Option<Located>>,
    /// For each value that has a lookup table, where the integers are.
    bytes: Vec<Option<Located>>,
    /// The products whose rows are images in NHWC order, with the channels of those.
    nhwc_rows: HashMap<NodeId, usize>,
    /// Each change of layout, from a view of a slot.
    copies: Vec<(Slot, Layout, Located)>,
}

impl<'a> Lowering<'a> {
    fn new(
        graph: &'a Graph,
        (target, integer_level): (Target, Level),
        budget: Budget,
    ) -> Result<Self> {
        let (uses, mut tables) = (graph.uses(), Tables::default());
        let is_quantized = graph.is_quantized();
        if is_quantized {
            tables.update(graph)?;
        }
        // A product of two tensors that are dequantized has an integer step, and is no layer.
        let starts_layer = |node: &Node| {
            let is_integer = || {
                matches!(node.op, Op::MatMul {})
                    && is_quantized
                    && conversions::quantized_as(graph, &uses, node.outputs[0]).is_some()
            };
            is_head(graph, node) || is_product(graph, node) && !is_integer()
        };
        let layers =
            Layers::starting_at(graph, &uses, &starts_layer, &|head| conv::can_pool(graph, head));
        let is_taken = |id: NodeId| {
            layers.of(id).is_some()
                || tables.get(graph.nodes[id].outputs[0]).is_some()
                || integer_ops::is_integer_elementwise(graph, &uses, &tables, id)
        };
        let groups = Groups::find(graph, &uses, target, &is_taken);
        let (flattened, tied) =
            (gemm::flattened(graph, &uses, &layers), gemm::tied(graph, &layers));

        let (mut states, mut end) = (Vec::new(), 0_usize);
        for state in &graph.states {
            let (initial, start) = (
                graph.constant(state.initial).expect("it is verified"),
                end.next_multiple_of(ALIGNMENT),
            );
            end = start + graph.ty(state.value).bytes();
            if end > isize::MAX as usize / 2 {
                return Err(Error::too_large(&initial.sizes()));
            }
            states.push(State {
                initial,
                range: start..end,
                quant: QuantType::of(&graph.values[state.value]),
            });
        }
        let (outputs, steps, buffers, constants) = Default::default();
        let inputs = graph.inputs.iter().map(|port| graph.ty(port.value)).collect();
        Ok(Self {
            graph,
            analysis: Rc::new(Analysis {
                uses,
                layers,
                tables,
                groups,
                extents: Extents::find(graph)?,
                flattened,
                tied,
            }),
            program: Program {
                inputs,
                input_buffers: Vec::new(),
                outputs,
                states,
                steps,
                buffers,
                constants,
                arena_bytes: 0,
                lengths: None,
                target,
                integer_level,
                is_quantized: is_quantized
                    || graph.nodes.iter().any(|node| {
                        matches!(node.op, Op::Tflite { op: TfliteOp::Quantize { .. } })
                    }),
            },
            store: Store::new(&graph.data, budget),
            plain: vec![None; graph.values.len()],
            bytes: vec![None; graph.values.len()],
            nhwc_rows: HashMap::new(),
            copies: Vec::new(),
        })
    }

    /// Makes the steps of the node `id`. Those of a layer or an elementwise group come with its last node.
    fn node(&mut self, id: NodeId) -> Result<()> {
        let (analysis, node) = (Rc::clone(&self.analysis), &self.graph.nodes[id]);
        let output = node.outputs[0];
        if self.plain[output].is_some() {
            return Ok(());
        }
        if let Some(layer) = analysis.layers.of(id) {
            if layer.output == output
                && !(is_head(self.graph, layer.head(self.graph)) && self.integer_layer(layer)?)
            {
                self.layer(layer)?;
            }
        } else if let Some(group) = analysis.groups.of(id) {
            if group.last() == Some(&id)
                && !self.interpolated(
                    group,
                    &elementwise::operands(self.graph, group, Target::PORTABLE),
                )?
            {
                self.plain[output] = Some(self.elementwise(group)?);
            }
        } else if analysis.tables.get(output).is_some() {
            self.bytes[output] = Some(self.bytes_of_table(id)?);
        } else if self.graph.weight(output).is_none() && !self.integer_op(id)? {
            match (&node.op, self.graph.ty(output).dtype) {
                (Op::Binary { .. }, DType::F32) => {
                    self.plain[output] = Some(self.elementwise(&[id])?)
                }
                _ => self.op(id)?,
            }
        }
        Ok(())
    }

    /// Where `value` is in its own type. What has only been a lookup table or a quantized weight so far is computed now.
    fn plain(&mut self, value: ValueId) -> Result<Located> {
        if let Some(known) = self.plain[value] {
            return Ok(known);
        }
        let ty = self.graph.ty(value);
        let at = |slot| {
            Layout::row_major(ty.sizes).map(|layout| Located {
                home: Home::Slot(slot),
                layout,
                dtype: ty.dtype,
            })
        };
        let located = match self.graph.values[value].source {
            Source::Input(index) => at(Slot::Input(index))?,
            Source::State(index) => at(Slot::State(index))?,
            Source::Constant { data, layout } => {
                Located { home: Home::Data(data), layout, dtype: ty.dtype }
            }
            Source::Node(_) => self.dequantized(value)?,
        };
        Ok(*self.plain[value].insert(located))
    }

    fn operands(&mut self, node: &Node) -> Result<Vec<Located>> {
        node.inputs.iter().map(|&input| self.plain(input)).collect()
    }

    fn output(&mut self, value: ValueId) -> Result<()> {
        let (mut x, ty) = (self.plain(value)?, self.graph.ty(value));
        let order = Axes::in_order(ty.sizes.len());
        // A short run closes the gaps in such an output, which no other may then share.
        let has_gaps = self
            .analysis
            .extents
            .of(value)
            .iter()
            .any(|own| ty.sizes[..=own.axis].iter().product::<usize>() > own.size);
        if has_gaps
            || !matches!(x.home, Home::Slot(Slot::Buffer(_)))
            || !x.layout.is_dense_in(&order)
        {
            x = self.copied("copy", &x, &order)?;
        }
        let (place, _) = self.strided(&x, &order)?;
        let Slot::Buffer(buffer) = place.slot else { unreachable!("it is in a buffer") };
        self.program.outputs.push(Output { ty, buffer, offset: place.offset });
        Ok(())
    }

    /// Copies each state's next value to it. What is made of states is first put aside, as they may trade places.
    fn update_states(&mut self) -> Result<()> {
        let mut updates = Vec::new();
        for (index, state) in
            self.graph.states.iter().enumerate().filter(|(_, own)| own.next != own.value)
        {
            let (mut next, order) =
                (self.plain(state.next)?, Axes::in_order(self.graph.ty(state.next).sizes.len()));
            if let Home::Slot(Slot::State(_)) = next.home {
                next = self.copied("copy", &next, &order)?;
            }
            updates.push((index, next, order));
        }
        for (index, next, order) in updates {
            let role = match next.home {
                Home::Slot(Slot::Buffer(buffer))
                    if next.layout.is_dense_in(&order)
                        && self.program.buffers[buffer].bytes == next.ty().bytes() =>
                {
                    Role::Update(buffer)
                }
                _ => Role::Other,
            };
            let (call, out) = (
                self.copy_rows(&next, &order, [0, next.layout.len(), next.layout.len()])?,
                Located { home: Home::Slot(Slot::State(index)), ..next },
            );
            self.push(call, About { role, ..about(memory::UPDATE, &[next]) }, &out);
        }
        Ok(())
    }
}

fn about(name: &str, inputs: &[Located]) -> About {
    About {
        name: name.to_owned(),
        inputs: inputs.iter().map(Located::sizes).collect(),
        ..About::default()
    }
}

/// The ops that `nodes` stand for.
fn joined_names(graph: &Graph, nodes: &[NodeId]) -> String {
    let names: Vec<_> =
        nodes.iter().flat_map(|&id| &graph.nodes[id].origin.ops).map(String::as_str).collect();
    if names.is_empty() { "offset".to_owned() } else { names.join(" + ") }
}
