//! Turns convolutions and matrix products into steps.

use super::graph::{Layer, Sums};
use super::layout::{Call, Value};
use super::program::{Argument, Form, Kernel, Port, Program};
use crate::Result;
use crate::kernel::product::Groups;
use crate::ops::conv::Conv;
use crate::runtime::{self, Walk};
use crate::tensor::Axes;

impl Program {
    pub fn layer(&mut self, layer: &Layer, inputs: &[Value], port: Port) -> Result<Value> {
        let (x, order) = (&inputs[0], Axes::channels_last(port.sizes.len()));
        let mut multiply_adds =
            port.len().saturating_mul(layer.weight.len() / port.sizes[1].max(1));
        let (kernel, mut arguments) = match &layer.sums {
            Sums::Transposed(conv) => {
                let (kernel, arguments, own) = self.transposed(conv, layer, x)?;
                multiply_adds = own;
                (kernel, arguments)
            }
            sums => {
                let (kernel, x) = match sums {
                    Sums::Conv(conv) => self.conv(conv, layer.relu, x)?,
                    _ => self.linear(layer.relu, x, port.sizes[1])?,
                };
                (kernel, vec![x, self.floats(&layer.weight)?])
            }
        };
        let residual = match inputs.get(1) {
            Some(residual) => self.dense(residual, &order)?,
            None => self.floats(&[])?,
        };
        arguments.extend([self.floats(&layer.bias)?, Argument { form: Form::Aligned, ..residual }]);
        self.compute(
            Call { multiply_adds, ..Call::new(&layer.name, kernel, arguments, inputs) },
            port,
            &order,
        )
    }

    /// The last step of a transposed convolution, its arguments before the bias, and its
    /// multiply-adds. Unless it is depthwise, an earlier step makes a patch of each pixel.
    fn transposed(
        &mut self,
        conv: &Conv,
        layer: &Layer,
        x: &Value,
    ) -> Result<(Kernel, Vec<Argument>, usize)> {
        let Conv { geometry, inputs: channels, outputs, groups, .. } = *conv;
        let (taps, depth, width) = (geometry.taps(), outputs / groups, channels / groups);
        let mut weight = Vec::with_capacity(layer.weight.len());
        let pixels = x.layout.len() / outputs;
        let multiply_adds = pixels.saturating_mul(layer.weight.len());
        let argument = self.dense(x, &Axes::channels_last(x.sizes().len()))?;
        let by_tap = layer.weight.chunks(depth * channels).rev();
        if conv.is_depthwise() {
            weight.extend(by_tap.flatten());
            let step = runtime::DepthwiseSpread { geometry, channels, relu: layer.relu };
            return Ok((step.into(), vec![argument, self.floats(&weight)?], multiply_adds));
        }
        for start in (0..depth * channels).step_by(width) {
            weight.extend(by_tap.clone().flat_map(|tap| &tap[start..][..width]));
        }
        let product = runtime::Product {
            rows: Walk::line(pixels, outputs),
            depth: Walk::line(depth, 1),
            columns: taps * channels,
            groups,
            group_step: depth,
            packed: false,
            relu: false,
        };
        let absent = self.floats(&[])?;
        let arguments =
            [argument, self.floats(&weight)?, absent, Argument { form: Form::Aligned, ..absent }];
        let call = Call {
            multiply_adds,
            ..Call::new("patches", product, arguments, std::slice::from_ref(x))
        };
        let sizes = [pixels, product.columns].into_iter().collect();
        let patches = self.compute(call, Port { sizes, dtype: x.dtype }, &[0, 1])?;
        let step = runtime::Spread { geometry, channels, groups, relu: layer.relu };
        Ok((step.into(), vec![self.dense(&patches, &[0, 1])?], 0))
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
            let (step, arguments) = (
                runtime::Pad { frame: geometry.frame(channels) },
                [self.dense(x, &order)?, self.floats(&[])?],
            );
            let call = Call::new("pad", step, arguments, std::slice::from_ref(x));
            padded = self.compute(call, Port { sizes, dtype: x.dtype }, &order)?;
        }
        let (left, Groups { step: group_step, .. }) = conv.patches::<f32>(&[], x.sizes()[0]);
        let step = runtime::Product {
            rows: left.rows,
            depth: left.depth,
            columns: conv.outputs,
            groups,
            group_step,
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
