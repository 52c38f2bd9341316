//! Turns convolutions and matrix products into steps.

use super::chain;
use super::graph::{Layer, Sums};
use super::layout::{Call, Value};
use super::program::{Argument, Form, Kernel, Port, Program, Target};
use super::quantize::Weights;
use crate::Result;
use crate::kernels::conv::implicit_gemm::rows_for_pool;
use crate::kernels::gemm::Groups;
use crate::kernels::gemm::packing::{Matrix, Panels, pack};
use crate::ops::conv::Conv;
use crate::runtime::{self, Clip, Walk};
use crate::simd::MAX_LANES;
use crate::tensor::Axes;

impl Program {
    pub fn layer(
        &mut self,
        layer: &Layer,
        inputs: &[Value],
        port: Port,
        weights: Weights,
    ) -> Result<Value> {
        let (x, order) = (&inputs[0], Axes::channels_last(port.sizes.len()));
        let direct = layer.multiply_adds(port);
        let (kernel, mut arguments, multiply_adds) = match &layer.sums {
            Sums::Transposed(conv) => self.transposed(conv, layer, x)?,
            Sums::Conv(conv) => self
                .conv(conv, layer, x, weights)
                .map(|(kernel, arguments)| (kernel, arguments, direct))?,
            Sums::Linear => self
                .linear(layer, x, port.sizes[1], weights)
                .map(|(kernel, arguments)| (kernel, arguments, direct))?,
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

    /// The matrix of `product`, packed for a host's tiles. Otherwise it lies by rows, with room to read the last in vectors.
    fn matrix(&mut self, product: &mut runtime::Product, weight: &[f32]) -> Result<Argument> {
        let Target::Host(level) = self.target else {
            return self.floats(&[weight, &[0.0; MAX_LANES]].concat());
        };
        let (depth, width) = (product.depth.len(), product.columns / product.groups);
        let (matrix, len) = (
            Matrix::row_major(weight, depth, product.columns),
            Panels::<f32>::packed_len(depth, width),
        );
        product.packed = true;
        self.written(product.groups * len, |packed| {
            for (group, out) in packed.chunks_exact_mut(len.max(1)).enumerate() {
                pack(level, matrix.column_range(group * width..(group + 1) * width), out);
            }
        })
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
            let step = runtime::DepthwiseSpread { geometry, channels, clip: layer.clip };
            return Ok((step.into(), vec![argument, self.floats(&weight)?], multiply_adds));
        }
        for start in (0..depth * channels).step_by(width) {
            weight.extend(by_tap.clone().flat_map(|tap| &tap[start..][..width]));
        }
        let mut product = runtime::Product {
            rows: Walk::line(pixels, outputs),
            depth: Walk::line(depth, 1),
            columns: taps * channels,
            groups,
            group_step: depth,
            packed: false,
            pooled: false,
            clip: Clip::None,
        };
        let absent = self.floats(&[])?;
        let arguments = [
            argument,
            self.matrix(&mut product, &weight)?,
            absent,
            Argument { form: Form::Aligned, ..absent },
        ];
        let call = Call {
            multiply_adds,
            ..Call::new("patches", product, arguments, std::slice::from_ref(x))
        };
        let sizes = [pixels, product.columns].into_iter().collect();
        let patches = self.compute(call, Port { sizes, dtype: x.dtype }, &[0, 1])?;
        let step = runtime::Spread { geometry, channels, groups, clip: layer.clip };
        Ok((step.into(), vec![self.dense(&patches, &[0, 1])?], 0))
    }

    /// The step, and its arguments before the bias.
    fn conv(
        &mut self,
        conv: &Conv,
        layer: &Layer,
        x: &Value,
        weights: Weights,
    ) -> Result<(Kernel, Vec<Argument>)> {
        let (Conv { geometry, inputs: channels, groups, .. }, rank) = (*conv, x.sizes().len());
        let (order, batch, &Layer { clip, pooled, .. }) =
            (Axes::channels_last(rank), x.sizes()[0], layer);
        if conv.is_depthwise() {
            let arguments = vec![self.dense(x, &order)?, self.floats(&layer.weight)?];
            return Ok((runtime::Depthwise { geometry, channels, clip }.into(), arguments));
        }
        if let (Target::Host(level), false, Weights::F32) = (self.target, pooled, weights)
            && let Some(own) = conv.winograd(level, batch, true)
        {
            let weights = self.written(own.weights_len() + layer.weight.len(), |out| {
                let (transformed, untransformed) = out.split_at_mut(own.weights_len());
                own.transform_weights(level, &layer.weight, transformed);
                untransformed.copy_from_slice(&layer.weight);
            })?;
            return Ok((Kernel::Winograd(own, clip), vec![self.dense(x, &order)?, weights]));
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
        let (left, Groups { step: group_step, .. }) = conv.patches::<f32>(&[], batch);
        let rows = if pooled { rows_for_pool(&geometry, batch, channels) } else { left.rows };
        let step = runtime::Product {
            rows,
            depth: left.depth,
            columns: conv.outputs,
            groups,
            group_step,
            packed: false,
            pooled,
            clip,
        };
        let x = self.dense(&padded, &order)?;
        self.product(step, x, &layer.weight, weights)
    }

    /// The step, and its arguments before the bias.
    fn linear(
        &mut self,
        &Layer { clip, ref weight, .. }: &Layer,
        x: &Value,
        columns: usize,
        weights: Weights,
    ) -> Result<(Kernel, Vec<Argument>)> {
        if let [1, depth] = *x.sizes() {
            if let Some([bytes, scales]) =
                self.byte_weights(weights, weight, columns, |at| at % columns)?
            {
                return Ok((
                    runtime::ByteVectorProduct { depth, columns, clip }.into(),
                    vec![self.dense(x, &[0, 1])?, bytes, scales],
                ));
            }
            // A large matrix is then read from one end to the other.
            let band = if weight.len() > chain::MOST_WEIGHTS { 64 } else { columns.max(1) };
            let mut bands = Vec::with_capacity(weight.len());
            for first in (0..columns).step_by(band) {
                bands.extend(
                    weight.chunks(columns).flat_map(|row| &row[first..columns.min(first + band)]),
                );
            }
            let arguments = vec![self.dense(x, &[0, 1])?, self.floats(&bands)?];
            return Ok((runtime::VectorProduct { depth, columns, band, clip }.into(), arguments));
        }
        let (argument, layout) = self.strided(x, &[0, 1])?;
        let (rows, depth) = (layout.walk(&[0]), layout.walk(&[1]));
        let step = runtime::Product {
            rows,
            depth,
            columns,
            groups: 1,
            group_step: 0,
            packed: false,
            pooled: false,
            clip,
        };
        self.product(step, argument, weight, weights)
    }

    fn product(
        &mut self,
        mut step: runtime::Product,
        x: Argument,
        weight: &[f32],
        weights: Weights,
    ) -> Result<(Kernel, Vec<Argument>)> {
        let runtime::Product { rows, depth, columns, groups, group_step, pooled, clip, .. } = step;
        if let Some([bytes, scales]) =
            self.byte_weights(weights, weight, columns, |at| at % columns)?
        {
            let step =
                runtime::ByteProduct { rows, depth, columns, groups, group_step, pooled, clip };
            return Ok((step.into(), vec![x, bytes, scales]));
        }
        let matrix = self.matrix(&mut step, weight)?;
        Ok((step.into(), vec![x, matrix]))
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

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_faithful, conv, program_of, random};
    use super::*;

    #[test]
    fn a_weight_that_is_used_again_is_packed_once() {
        let weight = random(&[16, 16]);
        let program = program_of(&[4, 16], |x| x.matmul(&weight)?.tanh()?.matmul(&weight));
        assert_eq!(program.constants.iter().map(|bytes| bytes.len()).collect::<Vec<_>>(), [1024]);
        assert!(matches!(
            program.steps[2].kernel,
            Kernel::Product(runtime::Product { packed: true, .. })
        ));
    }

    #[test]
    fn wide_layers_go_by_winograd_also_on_several_threads() {
        for sizes in [[1, 35, 30, 21], [5, 20, 13, 12]] {
            let model =
                |x| conv(&x, 41, 1).and_then(|y| (conv(&y.clone().tanh()?, 41, 1)? + y)?.relu());
            assert_faithful(&sizes, model);
            let steps = program_of(&sizes, model).steps;
            assert_eq!(
                steps.iter().filter(|step| matches!(step.kernel, Kernel::Winograd(..))).count(),
                2
            );
        }
    }
}
