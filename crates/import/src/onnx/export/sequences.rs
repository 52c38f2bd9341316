//! Attention and recurrent layers.

use shapewise::plan::import::{Axes, Op, Step, Value};
use shapewise::runtime::Cell;

use super::Attribute::{Int, Texts};
use super::{Exporter, Name};
use crate::error::{Outcome, need};

impl Exporter {
    pub(super) fn attention(
        &self,
        step: &Step,
        inputs: &[Name],
        scale: f64,
        causal: bool,
    ) -> Outcome<Name> {
        let (Value { dtype, sizes, .. }, number) =
            (step.inputs[0], |own| self.number(step.inputs[0].dtype, own));
        let (rank, queries, keys) =
            (sizes.len(), sizes[sizes.len() - 2], step.inputs[1].sizes[sizes.len() - 2]);
        let transposed =
            self.permute(inputs[1], &Axes::in_order(rank).ending_in(&[rank - 1, rank - 2]));
        let mut scores =
            self.op("Mul", &[self.op("MatMul", &[inputs[0], transposed]), number(scale)?]);
        let mut biases = Vec::from_iter(
            step.inputs.get(3).map(|&own| self.thin(own)).transpose()?.map(|(own, _)| own),
        );
        if causal {
            // The queries are the last positions.
            let hidden = self.op(
                "Expand",
                &[self.number(dtype, f64::NEG_INFINITY)?, self.list(&[queries, keys])],
            );
            biases.push(
                self.op("Trilu", &[hidden, self.indices(&[], [keys as i64 - queries as i64 + 1])]),
            );
        }
        if let Some(bias) = biases.iter().copied().reduce(|a, b| self.op("Add", &[a, b])) {
            scores = self.op("Add", &[scores, bias]);
        }
        let mut weights = self.along("Softmax", &[scores], rank - 1);
        if step.inputs.len() > 3 || causal && queries > keys {
            weights = self.op("Where", &[self.op("IsNaN", &[weights]), number(0.0)?, weights]);
        }
        Ok(self.op("MatMul", &[weights, inputs[2]]))
    }

    /// Whether anything reads an LSTM's memory before its last step, which ONNX does not give.
    fn reads_earlier_memory(&self, states: Value, steps: &[Step]) -> bool {
        let readers = steps.iter().filter(|own| own.inputs.contains(&states));
        let is_result = self.graph.outputs().iter().any(|own| own.1 == states)
            || self.graph.states().iter().any(|own| own.1[2] == states);
        is_result
            || readers.into_iter().any(|own| match own.op {
                Op::Narrow { axis: 1, start, len: 1 } if start + 1 == states.sizes[1] => false,
                Op::Narrow { axis: 2, start, len }
                    if start + len <= states.sizes[2] / 2
                        && self
                            .graph
                            .step(states)
                            .is_some_and(|own| matches!(own.op, Op::Rnn { .. })) =>
                {
                    false
                }
                Op::Narrow { axis: 2, .. } => self.reads_earlier_memory(own.outputs[0], steps),
                _ => states.sizes[1] > 1,
            })
    }

    pub(super) fn rnn(&self, step: &Step, inputs: &[Name], cell: Cell) -> Outcome<Name> {
        let (Value { dtype, sizes, .. }, result) = (step.inputs[0], step.outputs[0]);
        let (&[batch, steps, rows], hidden) = (&*sizes, sizes[2] / cell.gates()) else {
            unreachable!("it is verified")
        };
        need(
            cell != Cell::Lstm
                || steps == 1
                || !self.reads_earlier_memory(result, &self.graph.steps()),
            "ONNX gives an LSTM's memory only after its last step",
        )?;
        let (op, order, settings): (_, &[usize], _) = match cell {
            Cell::Lstm => ("LSTM", &[0, 3, 1, 2], None),
            Cell::Gru => ("GRU", &[1, 0, 2], Some(("linear_before_reset", Int(1)))),
            Cell::Tanh => ("RNN", &[0], Some(("activations", Texts(&["Tanh"])))),
            Cell::Relu => ("RNN", &[0], Some(("activations", Texts(&["Relu"])))),
        };
        let order = self.list(&Vec::from_iter(
            order.iter().flat_map(|gate| gate * hidden..(gate + 1) * hidden),
        ));
        let (reordered, zeros) = (
            |x| self.op("Unsqueeze", &[self.op("Gather", &[x, order]), self.list(&[0])]),
            |len| self.floats(dtype, &[len], vec![0.0; len]),
        );
        // The op multiplies its input itself: by the layer's weight if that is at hand, and else by ones.
        let product = self
            .graph
            .step(step.inputs[0])
            .filter(|own| matches!(own.op, Op::Reshape { .. }))
            .and_then(|own| self.graph.step(own.inputs[0]));
        let (x, weight, bias) = match product.filter(|own| {
            matches!(own.op, Op::MatMul {}) && *own.outputs[0].sizes == [batch * steps, rows]
        }) {
            Some(Step { inputs: own, .. }) => (
                self.reshape(self.get(own[0])?, &[batch, steps, own[0].sizes[1]]),
                self.permute(self.get(own[1])?, &[1, 0]),
                own.get(2).map_or_else(|| zeros(rows), |&bias| self.get(bias))?,
            ),
            None => (
                inputs[0],
                self.op(
                    "EyeLike",
                    &[self.op("Expand", &[self.number(dtype, 0.0)?, self.list(&[rows, rows])])],
                ),
                zeros(rows)?,
            ),
        };
        let inner = if cell == Cell::Gru {
            self.along("Concat", &[zeros(2 * hidden)?, inputs[2]], 0)
        } else {
            zeros(rows)?
        };
        let biases = self.along("Concat", &[reordered(bias), reordered(inner)], 1);
        let start = |state: usize| {
            Some(self.reshape(
                self.slice(inputs[3], 1, state * hidden..(state + 1) * hidden, 1),
                &[1, batch, hidden],
            ))
        };
        let given = [self.permute(x, &[1, 0, 2]), reordered(weight), reordered(inputs[1]), biases]
            .map(Some)
            .into_iter()
            .chain([None])
            .chain((0..cell.states()).map(start));
        let attributes =
            Vec::from_iter([("hidden_size", Int(hidden as i64))].into_iter().chain(settings));
        let outputs = self.node_of(op, given.collect(), &attributes, 1 + cell.states());
        let all = self.permute(self.reshape(outputs[0], &[steps, batch, hidden]), &[1, 0, 2]);
        let memory = |last| {
            self.op(
                "Expand",
                &[self.reshape(last, &[batch, 1, hidden]), self.list(&[batch, steps, hidden])],
            )
        };
        Ok(outputs.get(2).map_or(all, |&last| self.along("Concat", &[all, memory(last)], 2)))
    }
}
