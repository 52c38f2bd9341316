//! The steps of the integer ops of TFLite models.

use super::conv::{as_rows, conv_of};
use super::integer_layers::Requantization;
use super::layout::{Located, Place, elements};
use super::{Lowering, about};
use crate::DType;
use crate::DType::{I8, I16, I32};
use crate::Result;
use crate::graph::Node;
use crate::graph::ir::TfliteOp;
use crate::graph::quantize::WeightFormat;
use crate::graph::quantize::params::with_integer;
use crate::kernels::int8::packed;
use crate::kernels::int8::requantize::stored;
use crate::kernels::tflite::softmax;
use crate::ops::conv::Conv;
use crate::plan::program::{About, Target};
use crate::plan::weights::with_size;
use crate::runtime::call::{Call, Form};
use crate::runtime::host::PackedTfliteBinary;
use crate::runtime::{self as steps, Arithmetic, Multiplier, Operation, OutputScale, OutputStage};
use crate::simd::integers::MAX_INTEGERS;
use crate::tensor::{Axes, with_element};

/// Evaluates `$code` with `$name` as `i8`, `i16` or `i32`.
macro_rules! with_signed {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_element!($dtype, [(I8, i8), (I16, i16), (I32, i32)], |$name| $code)
    };
}

/// If `x`, in `order`, is its first few elements over and over, those.
fn repeating(x: &Located, order: &[usize]) -> Option<Located> {
    let distinct = x.with_layout(x.layout.distinct());
    let mut axes = order.iter().skip_while(|&&axis| distinct.sizes()[axis] == 1);
    (distinct.layout.len() < x.layout.len()
        && axes.all(|&axis| distinct.sizes()[axis] == x.sizes()[axis]))
    .then_some(distinct)
}

impl Lowering<'_> {
    pub(super) fn tflite(&mut self, node: &Node, op: &TfliteOp) -> Result<Located> {
        let (operands, ty) = (self.operands(node)?, self.graph.ty(node.outputs[0]));
        let (x, sizes, rank) = (&operands[0], operands[0].sizes(), ty.sizes.len());
        let (mut about, len) =
            (about(&node.name(), &operands[..1]), sizes.last().copied().unwrap_or(1));
        let order = match op {
            TfliteOp::Quantize { .. }
            | TfliteOp::Lookup {}
            | TfliteOp::Ramp { .. }
            | TfliteOp::Gate { .. } => x.layout.order(),
            TfliteOp::Conv { .. } | TfliteOp::MaxPool { .. } | TfliteOp::SumPool { .. } => {
                Axes::channels_last(rank)
            }
            &TfliteOp::Binary { arithmetic } => {
                return self.tflite_binary(node, arithmetic, [*x, operands[1]]);
            }
            _ => Axes::in_order(rank),
        };
        let from = self.dense(x, &order)?;
        let call = match *op {
            TfliteOp::Quantize { scale, output, .. } => {
                with_integer!(ty.dtype, |U| steps::TfliteQuantize { scale, output }
                    .bind::<U>(from.slice()))
            }
            TfliteOp::Lookup {} => {
                let table = self.dense(&operands[1], &[0])?;
                with_size!(ty.dtype, |T| steps::LookupTable {}
                    .bind::<T>(from.slice(), table.slice()))
            }
            TfliteOp::Ramp { ramp, .. } => {
                with_signed!(x.dtype, |T| with_signed!(ty.dtype, |U| steps::TfliteRamp { ramp }
                    .bind::<T, U>(from.slice())))
            }
            TfliteOp::Gate { tanh, scale } => steps::TfliteGate { tanh, scale }.bind(from.slice()),
            TfliteOp::Binary { .. } => unreachable!("it has returned"),
            TfliteOp::Conv { zero_points, output, .. } => {
                let (conv, weight) = (conv_of(self.graph, node)?, &operands[1]);
                about.multiply_adds = weight.layout.len().saturating_mul(ty.len() / conv.outputs);
                about.weights = (weight.dtype == I8).then_some(WeightFormat::Int8);
                match self.microkernel_requantization(
                    &conv,
                    &operands,
                    zero_points[1],
                    (output, ty.dtype),
                )? {
                    Some(own) => self.int8_layer(
                        Some(conv),
                        [from, Place::ABSENT],
                        &as_rows(weight),
                        own,
                        (zero_points[0], ty.len()),
                    )?,
                    None => {
                        self.plain_conv(&conv, (from, &operands), zero_points, (output, ty.dtype))?
                    }
                }
            }
            TfliteOp::MatMul { zero_points, multiplier, output } => {
                let step = steps::TfliteMatMul {
                    rows: sizes[1],
                    depth: len,
                    columns: ty.sizes[2],
                    zero_points,
                    multiplier,
                    output,
                };
                let rhs = self.dense(&operands[1], &order)?;
                about = About {
                    multiply_adds: ty.len().saturating_mul(len),
                    ..super::about(&about.name, &operands)
                };
                with_integer!(ty.dtype, |T| step.bind::<T>(from.slice(), rhs.slice()))
            }
            TfliteOp::MaxPool { ref windows } => {
                let (geometry, channels) = (node.op.window_geometry(sizes, windows)?, sizes[1]);
                match ty.dtype {
                    I8 => steps::Int8MaxPool { geometry, channels }.bind(from.slice()),
                    _ => steps::Int16MaxPool { geometry, channels }.bind(from.slice()),
                }
            }
            TfliteOp::SumPool { ref windows, zero_point, mean, multiplier, output } => {
                let (geometry, channels) = (node.op.window_geometry(sizes, windows)?, sizes[1]);
                let step = steps::TfliteSumPool {
                    geometry,
                    channels,
                    zero_point,
                    mean,
                    multiplier,
                    output,
                };
                with_integer!(ty.dtype, |T| step.bind::<T>(from.slice()))
            }
            TfliteOp::ResizeBilinear { positions } => {
                let step = steps::TfliteResize { image: [sizes[1], sizes[2], sizes[3]], positions };
                with_integer!(ty.dtype, |T| step.bind::<T>(from.slice()))
            }
            TfliteOp::Softmax { scale, .. } if x.dtype == I16 => {
                steps::TfliteSoftmax16 { len, scale }
                    .bind(from.slice(), self.numbers(softmax::tables().as_flattened())?)
            }
            TfliteOp::Softmax { log, scale, .. } => {
                // Its length does not depend on the scale, so that other weights fit the same code.
                let table = self.numbers(&Vec::from_iter(
                    softmax::exponentials(scale).chain([0; 256]).take(256),
                ))?;
                match log {
                    true => steps::TfliteLogSoftmax { len, scale }.bind(from.slice(), table),
                    false => with_integer!(ty.dtype, |U| steps::TfliteSoftmax { len }
                        .bind::<U>(from.slice(), table)),
                }
            }
            TfliteOp::L2Norm { zero_point, scales_first } => {
                steps::TfliteL2Norm { len, zero_point, scales_first }.bind(from.slice())
            }
            TfliteOp::Lstm { scales } => {
                let step =
                    steps::TfliteLstm { steps: sizes[1], inputs: len, units: ty.sizes[2], scales };
                let places = operands[1..]
                    .iter()
                    .map(|own| self.optional(Some(own)))
                    .collect::<Result<Vec<_>>>()?;
                let ([input, recurrent], [hidden, cells]) =
                    ([0, 1].map(|at| places[at].slice()), [3, 4].map(|at| places[at].slice()));
                let weights = operands[1].layout.len() + operands[2].layout.len();
                (about.multiply_adds, about.weights) =
                    (weights.saturating_mul(sizes[0] * sizes[1]), Some(WeightFormat::Int8));
                match x.dtype {
                    I8 => step.bind::<i8, i32>(
                        from.slice(),
                        input,
                        recurrent,
                        places[2].slice(),
                        hidden,
                        cells,
                    ),
                    _ => step.bind::<i16, i64>(
                        from.slice(),
                        input,
                        recurrent,
                        places[2].slice(),
                        hidden,
                        cells,
                    ),
                }
            }
        };
        self.compute(call, about, ty, &order)
    }

    fn tflite_binary(
        &mut self,
        node: &Node,
        mut arithmetic: Arithmetic,
        [mut a, mut b]: [Located; 2],
    ) -> Result<Located> {
        use Operation::{Add, Maximum, Minimum, Mul};
        let (order, about) = (Located::common_order(&[a, b]), about(&node.name(), &[a, b]));
        // Only the second operand can repeat with no copy.
        if matches!(arithmetic.operation, Add | Mul | Maximum | Minimum)
            && repeating(&a, &order).is_some()
        {
            (a, b, arithmetic.first, arithmetic.second) =
                (b, a, arithmetic.second, arithmetic.first);
            arithmetic.zero_points.reverse();
        }
        let few = repeating(&b, &order);
        if few.is_none()
            && let Some(call) = self.add_by_tables(arithmetic, [a, b], &order)?
        {
            return self.compute(call, about, a.ty(), &order);
        }
        let step =
            steps::TfliteBinary { arithmetic, period: few.map_or(0, |own| own.layout.len()) };
        let (first, second) = (self.operand(&a, &order)?, self.dense(&few.unwrap_or(b), &order)?);
        let suits =
            a.dtype == I8 && first.1 == Form::Aligned && (step.period == 0 || step.period >= 8);
        let call = match self
            .microkernels()
            .filter(|_| suits)
            .and_then(|own| packed::Arithmetic::new(own, &arithmetic))
        {
            Some(arithmetic) => PackedTfliteBinary { arithmetic, period: step.period }
                .bind(first.0.slice(), second.slice()),
            None => with_signed!(a.dtype, |T| step.bind::<T>(elements(first), second.slice())),
        };
        self.compute(call, about, a.ty(), &order)
    }

    /// Tables take 2 KB, and are several times as quick on a core with no vectors.
    fn add_by_tables(
        &mut self,
        arithmetic: Arithmetic,
        [a, b]: [Located; 2],
        order: &[usize],
    ) -> Result<Option<Call>> {
        let Arithmetic { operation, zero_points, first, second, result, output } = arithmetic;
        let is_worth_it = matches!(self.program.target, Target::Portable(own) if !own.compact)
            && a.layout.len() >= 512;
        let (I8, Operation::Add, Some(multiplier), true) =
            (a.dtype, operation, stored(result), is_worth_it)
        else {
            return Ok(None);
        };
        let table = |(factor, zero_point): (Multiplier, i32)| {
            (0..=u8::MAX).map(move |byte| {
                factor.apply(i32::from(byte.cast_signed()).wrapping_sub(zero_point))
            })
        };
        let tables = self.numbers(&Vec::from_iter(
            [first, second].into_iter().zip(zero_points).flat_map(table),
        ))?;
        let output_scale = OutputScale {
            unit: 0,
            weight: 0,
            offset: output.zero_point,
            limits: [output.low as i8, output.high as i8],
        };
        let step = steps::TfliteAdd { multiplier: multiplier.into(), output_scale };
        Ok(Some(step.bind(
            self.dense(&a, order)?.aligned(),
            self.dense(&b, order)?.slice(),
            tables,
        )))
    }

    /// What the int8 microkernels need for a convolution, if they can take it.
    fn microkernel_requantization(
        &self,
        conv: &Conv,
        operands: &[Located],
        weight_zero_point: i8,
        (output, to): (OutputStage, DType),
    ) -> Result<Option<Requantization<i32>>> {
        let are_constant = operands[1..].iter().all(|own| self.array(own).is_some());
        // A group of one column would leave their other lanes idle.
        let is_thin = conv.groups > 1 && conv.groups == conv.outputs && !conv.is_depthwise();
        let (I8, I8, 0, true, false, Ok(zero_point)) = (
            operands[0].dtype,
            to,
            weight_zero_point,
            are_constant,
            is_thin,
            i8::try_from(output.zero_point),
        ) else {
            return Ok(None);
        };
        let pairs = self.values::<i32>(&operands[3])?;
        let channels = pairs
            .as_chunks()
            .0
            .iter()
            .map(|&[mantissa, exponent]| stored(Multiplier::new(mantissa, exponent)));
        let Some(mut channels) = channels.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let spare = [channels[0]; MAX_INTEGERS];
        if channels.iter().all(|own| *own == spare[0]) {
            channels.clear();
        }
        let (multipliers, shifts) = channels.into_iter().chain(spare).unzip();
        let limits = [output.low as i8, output.high as i8];
        Ok(Some(Requantization {
            bias: [self.values(&operands[2])?, vec![0; MAX_INTEGERS]].concat(),
            multipliers,
            shifts,
            scale: OutputScale { unit: 0, weight: 0, offset: zero_point.into(), limits },
        }))
    }

    fn plain_conv(
        &mut self,
        conv: &Conv,
        (x, operands): (Place, &[Located]),
        zero_points: [i8; 2],
        (output, to): (OutputStage, DType),
    ) -> Result<Call> {
        let &Conv { geometry, inputs, outputs, groups, .. } = conv;
        let weight = match (groups, groups) == (inputs, outputs) {
            true => self.optional(Some(&as_rows(&operands[1])))?,
            false => self.dense(&operands[1], &Axes::channels_last(operands[1].sizes().len()))?,
        };
        let (bias, multipliers) =
            (self.optional(operands.get(2))?, self.optional(operands.get(3))?);
        let step = steps::TfliteConv { geometry, inputs, outputs, groups, zero_points, output };
        macro_rules! bind {
            ($($type:ty),*) => {
                step.bind::<$($type),*>(x.slice(), weight.slice(), bias.slice(), multipliers.slice())
            };
        }
        Ok(match (operands[0].dtype, operands[2].dtype, to) {
            (I8, _, I8) => bind!(i8, i8, i32, i8),
            (I8, ..) => bind!(i8, i8, i32, i16),
            (_, _, I8) => bind!(i16, i16, i32, i8),
            (_, I32, _) => bind!(i16, i8, i32, i16),
            _ => bind!(i16, i8, i64, i16),
        })
    }
}
