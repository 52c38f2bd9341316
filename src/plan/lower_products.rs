//! Turns convolutions and matrix products into steps.

use super::graph::Layer;
use super::layout::{Call, Value};
use super::program::{Argument, Form, Kernel, Port, Program};
use crate::Result;
use crate::kernel::conv::patches;
use crate::ops::conv::Conv;
use crate::runtime;
use crate::tensor::Axes;

impl Program {
    pub fn layer(&mut self, layer: &Layer, inputs: &[Value], port: Port) -> Result<Value> {
        let order = Axes::channels_last(port.sizes.len());
        let (kernel, x) = match &layer.conv {
            Some(conv) => self.conv(conv, layer.relu, &inputs[0])?,
            None => self.linear(layer.relu, &inputs[0], port.sizes[1])?,
        };
        let residual = match inputs.get(1) {
            Some(residual) => self.dense(residual, &order)?,
            None => self.floats(&[])?,
        };
        let arguments = [
            x,
            self.floats(&layer.weight)?,
            self.floats(&layer.bias)?,
            Argument { form: Form::Aligned, ..residual },
        ];
        let multiply_adds = port.len().saturating_mul(layer.weight.len() / port.sizes[1].max(1));
        self.compute(
            Call { multiply_adds, ..Call::new(&layer.name, kernel, arguments, inputs) },
            port,
            &order,
        )
    }

    fn conv(&mut self, conv: &Conv, relu: bool, x: &Value) -> Result<(Kernel, Argument)> {
        let (Conv { geometry, inputs: channels, groups, .. }, rank) = (*conv, x.sizes().len());
        let order = Axes::channels_last(rank);
        if conv.is_depthwise() {
            return Ok((
                runtime::Depthwise { geometry, channels, relu }.into(),
                self.dense(x, &order)?,
            ));
        }
        let mut padded = x.clone();
        if geometry.padded() != geometry.input {
            let sizes =
                x.sizes()[..2].iter().chain(&geometry.padded()[5 - rank..]).copied().collect();
            padded = self.unary(
                "pad",
                runtime::Pad { geometry, channels }.into(),
                x,
                Port { sizes, dtype: x.dtype },
                &order,
            )?;
        }
        let left = patches::<f32>(&geometry, &[], x.sizes()[0], channels, 0..channels / groups);
        let step = runtime::Product {
            rows: left.rows,
            depth: left.depth,
            columns: conv.outputs,
            groups,
            group_step: channels / groups,
            packed: false,
            relu,
        };
        Ok((step.into(), self.dense(&padded, &order)?))
    }

    fn linear(&mut self, relu: bool, x: &Value, columns: usize) -> Result<(Kernel, Argument)> {
        if let [1, depth] = *x.sizes() {
            return Ok((
                runtime::VectorProduct { depth, columns, relu }.into(),
                self.dense(x, &[0, 1])?,
            ));
        }
        let (argument, layout) = self.strided(x, &[0, 1])?;
        let (rows, depth) = (layout.walk(&[0]), layout.walk(&[1]));
        Ok((
            runtime::Product {
                rows,
                depth,
                columns,
                groups: 1,
                group_step: 0,
                packed: false,
                relu,
            }
            .into(),
            argument,
        ))
    }

    /// A product whose right side is not one constant matrix, and so is packed on each run.
    pub fn matmul(&mut self, inputs: &[Value], port: Port) -> Result<Value> {
        let (row, column, order) =
            (port.sizes.len() - 2, port.sizes.len() - 1, Axes::in_order(port.sizes.len()));
        let (right, layout) = self.strided(&inputs[1], &order)?;
        let (depth, columns) = (layout.sizes[row], layout.sizes[column]);
        let starts = layout.walk(&order[..row]);
        let pack = runtime::Pack {
            starts,
            rows: depth,
            columns,
            row_step: layout.strides[row],
            column_step: layout.strides[column],
        };
        let sizes = [starts.len(), pack.item_len()].into_iter().collect();
        let packed = self.compute(
            Call::new("pack", pack, [right], &inputs[1..2]),
            Port { sizes, ..port },
            &[0, 1],
        )?;

        let (left, layout) = self.strided(&inputs[0], &order)?;
        let step = runtime::BatchedProduct {
            starts: layout.walk(&order[..row]),
            rows: layout.walk(&[row]),
            depth: layout.walk(&[column]),
            columns,
        };
        let bias = match inputs.get(2) {
            Some(bias) => self.dense(bias, &[0])?,
            None => self.floats(&[])?,
        };
        let arguments = [left, self.dense(&packed, &[0, 1])?, bias];
        self.compute(
            Call {
                multiply_adds: port.len().saturating_mul(depth),
                ..Call::new("matmul", step, arguments, inputs)
            },
            port,
            &order,
        )
    }
}
