//! The steps of recurrent layers, attention, and the norms of rows.

use super::layout::{Call, Home, Value};
use super::program::{Argument, Kernel, Port, Program};
use super::quantize::Weights;
use crate::kernels::rnn::BLOCK;
use crate::ops::norm::layer_norm::RowNorm;
use crate::ops::sequence::attention::Attend;
use crate::ops::sequence::rnn::{Recur, blocked};
use crate::tensor::{Axes, Layout, Op};
use crate::{Result, runtime};

impl Program {
    /// The steps of an op on `f32`, or `None` if it is not one of these.
    pub fn on_sequences(
        &mut self,
        op: &dyn Op,
        inputs: &[Value],
        port: Port,
        weights: Weights,
    ) -> Result<Option<Value>> {
        let (name, order) = (op.name(), Axes::in_order(port.sizes.len()));
        let value = if let Some(&RowNorm { centred, eps, .. }) = op.downcast() {
            let arguments = [
                self.dense(&inputs[0], &order)?,
                self.floats(&[eps as f32])?,
                self.vector(inputs.get(1))?,
                self.vector(inputs.get(2))?,
            ];
            let step = runtime::RowNorm { len: port.sizes[1], centred };
            self.compute(Call::new(name, step, arguments, &inputs[..1]), port, &order)
        } else if let Some(recur @ &Recur(layer)) = op.downcast()
            && let Home::Unstored(weight) = &inputs[1].home
        {
            let (weight, gates, hidden) =
                (blocked(&weight.view(inputs[1].layout), layer)?, layer.cell.gates(), layer.hidden);
            // The spare units of the last block are zeros, which may count as the last unit's.
            let column = |at: usize| {
                at / BLOCK % gates * hidden
                    + (at / (hidden * gates * BLOCK) * BLOCK + at % BLOCK).min(hidden - 1)
            };
            let mut arguments = vec![self.dense(&inputs[0], &order)?];
            let kernel: Kernel =
                match self.byte_weights(weights, weight.dense(), gates * hidden, column)? {
                    Some(both) => {
                        arguments.extend(both);
                        runtime::ByteSequences { layer }.into()
                    }
                    None => {
                        arguments.push(self.floats(weight.dense())?);
                        layer.into()
                    }
                };
            arguments.extend([self.vector(inputs.get(2))?, self.dense(&inputs[3], &[0, 1])?]);
            let multiply_adds = recur.multiply_adds(port.sizes[0]);
            self.compute(
                Call { multiply_adds, ..Call::new(name, kernel, arguments, &inputs[..1]) },
                port,
                &order,
            )
        } else if let Some(attend) = op.downcast() {
            self.attention(attend, inputs, port)
        } else {
            return Ok(None);
        };
        value.map(Some)
    }

    /// An optional argument of one axis.
    pub fn vector(&mut self, value: Option<&Value>) -> Result<Argument> {
        match value {
            Some(value) => self.dense(value, &[0]),
            None => self.floats(&[]),
        }
    }

    fn attention(&mut self, op: &Attend, inputs: &[Value], port: Port) -> Result<Value> {
        let (order, batch) = (Axes::in_order(port.sizes.len()), port.sizes.len() - 2);
        let given = inputs.iter().map(|input| self.strided(input, &order));
        let (mut arguments, layouts): (Vec<_>, Vec<_>) = given.collect::<Result<_>>()?;
        arguments.resize(4, self.floats(&[])?);
        arguments.push(self.floats(&[op.scale as f32])?);

        let step = op.step(&layouts);
        let [queries, keys, values, _] = step.stacks;
        let multiply_adds = (queries.starts.len() * queries.rows)
            .saturating_mul(keys.rows * (keys.columns + values.columns));
        let items = port.sizes.without(batch).with(batch, step.lens().iter().sum());
        let call = Call { multiply_adds, ..Call::new(op.name(), step, arguments, &inputs[..3]) };
        let whole = self.compute(call, Port { sizes: items, ..port }, &order[..=batch])?;
        let strides = whole.layout.strides.without(batch).followed_by(&[values.columns, 1]);
        Ok(Value { layout: Layout { sizes: port.sizes, strides, offset: 0 }, ..whole })
    }
}
