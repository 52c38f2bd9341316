//! Runs one step of a program. On one thread, a planned step allocates nothing and takes no lock.

use bytemuck::Pod;

use super::bytes;
use super::program::{Form, Kernel, Program, Slot, Step};
use crate::kernels::gemm::chain;
use crate::ops::resize::grid_sample::point_cost;
use crate::runtime::{Context, Geometry, Operand, PlanElement, Rest, finish, split, values_of};
use crate::simd::integers::MAX_ROWS;
use crate::tensor::{Axes, Call, Team, threads, with_element};
use crate::{Complex, Error, Result};

/// Evaluates `$code` with `$name` as the type that stands for `$dtype` in an arena.
macro_rules! with_number {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_element!(
            $dtype,
            [(F32, f32), (F64, f64), (I64, i64), (I32, i32), (I8, i8), (U8, u8), (Bool, u8)],
            |$name| $code
        )
    };
}

/// Evaluates `$code` with `$name` as a type of the size of `$dtype`, for steps that only move it.
macro_rules! with_size {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_element!(
            $dtype,
            [
                (F32, i32),
                (F64, i64),
                (I64, i64),
                (I32, i32),
                (I8, u8),
                (U8, u8),
                (Bool, u8),
                (F16, u16),
                (BF16, u16),
                (ComplexF32, Complex<f32>),
                (ComplexF64, Complex<f64>)
            ],
            |$name| $code
        )
    };
}

/// Evaluates `$code` with `$name` as one of the types that have arithmetic in a plan.
macro_rules! with_arithmetic {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_element!($dtype, [(F32, f32), (I64, i64)], |$name| $code)
    };
}

/// The bytes of each of the model's inputs.
pub type Inputs<'a> = &'a (dyn Fn(usize) -> &'a [u8] + Sync);

/// What a step reads.
struct Arguments<'a> {
    program: &'a Program,
    step: &'a Step,
    inputs: Inputs<'a>,
    rest: Rest<'a>,
}

impl<'a> Arguments<'a> {
    fn bytes(&self, index: usize) -> &'a [u8] {
        let argument = &self.step.arguments[index];
        let whole = match argument.slot {
            Slot::Input(input) => (self.inputs)(input),
            Slot::Constant(constant) => &self.program.constants[constant],
            Slot::Buffer(buffer) => self.rest.get(self.program.range(buffer)),
            Slot::Absent => &[],
        };
        &whole[argument.offset..]
    }

    fn slice<T: PlanElement>(&self, index: usize) -> &'a [T] {
        values_of(self.bytes(index))
    }

    fn operand<T: PlanElement>(&self, index: usize) -> Operand<'a, T> {
        match self.step.arguments[index] {
            argument if argument.slot == Slot::Buffer(self.step.out) => Operand::Output,
            argument if argument.form == Form::Repeated => Operand::Scalar(self.slice(index)[0]),
            _ => Operand::Slice(self.slice(index)),
        }
    }
}

/// The least share of a step, in touches, that is worth a thread which is already waiting.
const COST_PER_THREAD: usize = 12_000;

/// About how long a step takes, in touches.
pub fn cost(step: &Step) -> usize {
    let elements = step.port.len();
    match &step.kernel {
        Kernel::Int8MaxPool(pool) => elements.saturating_mul(pool.geometry.taps()) / 2,
        Kernel::Int8AvgPool(pool) => elements.saturating_mul(pool.geometry.taps()),
        Kernel::Depthwise(_) | Kernel::DepthwiseSpread(_) | Kernel::Int8Depthwise(_) => {
            step.multiply_adds / 2
        }
        Kernel::MaxPool(pool) => elements.saturating_mul(pool.geometry.taps()),
        Kernel::AvgPool(pool) => elements.saturating_mul(pool.geometry.taps()),
        Kernel::Winners(pool) => elements.saturating_mul(pool.geometry.taps()),
        Kernel::AdaptiveWinners(_) | Kernel::FractionalWinners(_) | Kernel::Resample(_) => {
            elements.saturating_add(step.input_sizes[0].iter().product())
        }
        Kernel::GridSample(k) => {
            (elements / k.sampler.channels).saturating_mul(point_cost(&k.sampler))
        }
        Kernel::Reduce(reduce) => elements.saturating_mul(reduce.len) / 2,
        Kernel::Pairs(k) => elements.saturating_mul(k.depth / 4 + 8),
        Kernel::Winograd(own, _) => own.multiply_adds(step.port.sizes[0]) / 4,
        Kernel::Chain(_) => 0,
        Kernel::Sort(_) => elements.saturating_mul(40),
        Kernel::Softmax(_) => elements.saturating_mul(6),
        Kernel::RowNorm(_) => elements.saturating_mul(2),
        _ => elements.saturating_add(step.multiply_adds / threads::MULTIPLY_ADDS_PER_TOUCH),
    }
}

/// A step's output, and the threads that may share it.
struct Output<'a> {
    bytes: &'a mut [u8],
    context: Context,
    team: Option<&'a Team>,
    cost: usize,
}

type Run<'a, T> = dyn Fn(Context, &mut [f32], &mut [T]) + Sync + 'a;

impl Output<'_> {
    /// Calls `run` with parts of the output that are whole items of `item_len` elements.
    fn share<T: Pod + Send>(self, item_len: usize, run: impl Fn(Context, &mut [T]) + Sync) {
        self.share_with_scratch(item_len, (&mut [], 0), |context, _, out| run(context, out));
    }

    /// The same, with `scratch_len` elements of `scratch` for each part.
    fn share_with_scratch<T: Pod + Send>(
        self,
        item_len: usize,
        scratch: (&mut [f32], usize),
        run: impl Fn(Context, &mut [f32], &mut [T]) + Sync,
    ) {
        self.share_out(item_len, scratch, &run);
    }

    /// Compiled once for each element type, not for each step.
    #[inline(never)]
    fn share_out<T: Pod + Send>(
        self,
        item_len: usize,
        (scratch, scratch_len): (&mut [f32], usize),
        run: &Run<'_, T>,
    ) {
        let out = bytemuck::cast_slice_mut::<u8, T>(self.bytes);
        let threads = self.team.map_or(1, |team| team.size().min(self.cost / COST_PER_THREAD));
        let Some(team) = self.team.filter(|_| threads > 1) else {
            return run(self.context, scratch, out);
        };
        // One part each, so that a thread mostly reads what it wrote in the step before.
        let (len, mut scratch) = (
            out.len().div_ceil(item_len).div_ceil(threads) * item_len,
            scratch.chunks_mut(scratch_len.max(1)),
        );
        let parts = out
            .chunks_mut(len)
            .enumerate()
            .map(|(index, out)| (index, scratch.next().unwrap_or_default(), out));
        team.run(&threads::queue(parts, |(index, scratch, out)| {
            run(Context { start: index * len, ..self.context }, scratch, out);
        }));
    }

    fn whole<T: Pod, R>(self, run: impl FnOnce(Context, &mut [T]) -> R) -> R {
        run(self.context, bytemuck::cast_slice_mut(self.bytes))
    }
}

pub fn execute<'a>(
    program: &'a Program,
    step: &'a Step,
    inputs: Inputs<'a>,
    [arena, scratch]: [&'a mut [u8]; 2],
    team: Option<&'a Team>,
) -> Result<()> {
    /// The height of the widest tiles.
    const TILE_ROWS: usize = 6;
    /// Elements that are a whole number of cache lines.
    const LINES: usize = 64;

    let (bytes, rest) = split(arena, program.range(step.out));
    let out = Output {
        bytes,
        context: Context { level: program.target.level(), start: 0 },
        team,
        cost: team.map_or(0, |_| cost(step)),
    };
    let (given, dtype) = (Arguments { program, step, inputs, rest }, step.arguments[0].dtype);
    // A closure that runs `$kernel` on the step's arguments, each in the form that it takes.
    macro_rules! run {
        ($kernel:ident $(::<$($type:ty),*>)?, $($form:ident($index:literal)),*) => {
            |context, out| $kernel.run$(::<$($type),*>)?(context, $(given.$form($index),)* out)
        };
    }
    // Shares out a layer that takes scratch.
    macro_rules! layer {
        ($kernel:ident, $item_len:expr) => {
            out.share_with_scratch(
                $item_len,
                (bytemuck::cast_slice_mut(scratch), step.scratch_len()),
                |context, scratch, out| {
                    let scratch = bytemuck::cast_slice_mut(scratch);
                    $kernel.run(
                        context,
                        given.slice(0),
                        given.slice(1),
                        given.slice(2),
                        given.slice(3),
                        given.operand(4),
                        scratch,
                        out,
                    );
                },
            )
        };
    }
    let line = |geometry: &Geometry, channels: usize| geometry.output[2] * channels;
    let image = |geometry: &Geometry, channels: usize| geometry.input_pixels() * channels;
    match &step.kernel {
        Kernel::Product(k) => {
            out.share(TILE_ROWS * k.columns, run!(k, slice(0), slice(1), slice(2), operand(3)))
        }
        Kernel::Winograd(own, clip) => {
            let scratch = (bytemuck::cast_slice_mut(scratch), step.scratch_len());
            out.share_with_scratch(
                own.item_len(step.port.sizes[0]),
                scratch,
                |context, scratch, out| {
                    let finish = finish(context, given.slice(2), given.operand(3), *clip);
                    own.convolve(
                        context.level,
                        given.slice(0),
                        given.slice(1).split_at(own.weights_len()).into(),
                        finish,
                        scratch,
                        context.start,
                        out,
                    );
                },
            );
        }
        Kernel::Chain(links) => out.whole(|context, out| {
            chain::run(
                context.level,
                links,
                given.slice(0),
                given.slice(1),
                bytemuck::cast_slice_mut(scratch),
                out,
            );
        }),
        Kernel::VectorProduct(k) => {
            out.share(LINES, run!(k, slice(0), slice(1), slice(2), operand(3)))
        }
        Kernel::Depthwise(k) => out.share(
            line(&k.geometry, k.channels),
            run!(k, slice(0), slice(1), slice(2), operand(3)),
        ),
        Kernel::Pack(k) => out.share(k.item_len(), run!(k, slice(0))),
        Kernel::BatchedProduct(k) => {
            out.share(TILE_ROWS * k.columns, run!(k, slice(0), slice(1), slice(2)))
        }
        Kernel::Spread(k) => {
            out.share(image(&k.geometry, k.channels), run!(k, slice(0), slice(1), operand(2)))
        }
        Kernel::DepthwiseSpread(k) => out.share(
            image(&k.geometry, k.channels),
            run!(k, slice(0), slice(1), slice(2), operand(3)),
        ),
        Kernel::Pad(k) => {
            with_size!(dtype, |T| out.share(k.frame.lens().1, run!(k::<T>, slice(0), slice(1))))
        }
        Kernel::Resample(k) => out.share(k.inner, run!(k, slice(0), slice(1), slice(2), slice(3))),
        Kernel::Unfold(k) => out.share(k.lens().1, run!(k, slice(0))),
        Kernel::GridSample(k) => out.share(k.sampler.channels, run!(k, slice(0), slice(1))),
        Kernel::Winners(k) => out.share(line(&k.geometry, k.channels), run!(k, slice(0))),
        Kernel::AdaptiveWinners(k) => {
            out.share(k.regions.output[2] * k.channels, run!(k, slice(0)))
        }
        Kernel::FractionalWinners(k) => {
            out.share(k.regions.output_pixels(), run!(k, slice(0), slice(1)))
        }
        Kernel::Pick(k) => out.share(k.pooled * k.channels, run!(k, slice(0), slice(1))),
        Kernel::Unpool(k) => out.whole(run!(k, slice(0), slice(1))).map_err(Error::Index)?,
        Kernel::MaxPool(k) => out.share(line(&k.geometry, k.channels), run!(k, slice(0))),
        Kernel::AvgPool(k) => out.share(line(&k.geometry, k.channels), run!(k, slice(0))),
        Kernel::Map(k) => out.share(LINES, run!(k, operand(0))),
        Kernel::Combine(k) => {
            with_element!(dtype, [(F32, f32), (I64, i64), (ComplexF32, Complex<f32>)], |T| out
            .share(LINES, run!(k::<T>, operand(0), operand(1))))
        }
        Kernel::Compare(k) => {
            with_number!(dtype, |T| out.whole(run!(k::<T>, operand(0), operand(1))))
        }
        Kernel::Cast(k) => with_number!(dtype, |T| with_number!(step.port.dtype, |U| out
            .whole(run!(k::<T, U>, slice(0))))),
        Kernel::Affine(k) => out.share(k.channels, run!(k, slice(0), slice(1), slice(2), slice(3))),
        Kernel::Reduce(k) => {
            with_arithmetic!(dtype, |T| out.share(k.inner, run!(k::<T>, slice(0))))
        }
        Kernel::Scan(k) => with_arithmetic!(dtype, |T| out
            .share(k.len * k.inner, run!(k::<T>, slice(0), slice(1)))),
        Kernel::Sort(k) => with_arithmetic!(dtype, |T| out.share(k.len, run!(k::<T>, slice(0)))),
        Kernel::Pairs(k) => out.share(k.others, run!(k::<f32>, slice(0), slice(1), slice(2))),
        Kernel::Part(k) => out.whole(run!(k::<f32>, slice(0))),
        Kernel::FromParts(k) => out.whole(run!(k::<f32>, slice(0), slice(1))),
        Kernel::Choose(k) => with_size!(step.port.dtype, |T| out.whole(run!(
            k::<T>,
            slice(0),
            operand(1),
            operand(2)
        ))),
        Kernel::Check(k) => out.whole(run!(k, slice(0)))?,
        Kernel::Take(k) => with_size!(dtype, |T| out.whole(run!(k::<T>, slice(0), slice(1))))
            .map_err(Error::Index)?,
        Kernel::Scatter(k) => {
            with_size!(dtype, |T| out.whole(run!(k::<T>, slice(0), slice(1), slice(2))))
                .map_err(Error::Index)?
        }
        Kernel::ScatterAdd(k) => {
            with_arithmetic!(dtype, |T| out.whole(run!(k::<T>, slice(0), slice(1), slice(2))))
                .map_err(Error::Index)?
        }
        Kernel::Locate(k) => with_number!(dtype, |T| out.whole(run!(k::<T>, slice(0)))),
        Kernel::Softmax(k) => out.share(k.len, run!(k, slice(0))),
        Kernel::RowNorm(k) => out.share(k.len, run!(k, slice(0), slice(1), slice(2), slice(3))),
        Kernel::Sequences(k) => {
            out.share(k.len(k.cell.states()), run!(k, slice(0), slice(1), slice(2), slice(3)))
        }
        Kernel::Attention(k) => out.share(
            k.lens().iter().sum(),
            run!(k, slice(0), slice(1), slice(2), slice(3), slice(4)),
        ),
        Kernel::Gather(k) => with_size!(dtype, |T| out.whole(run!(k::<T>, slice(0)))),
        Kernel::IndexSelect(k) => {
            with_size!(dtype, |T| out.whole(run!(k::<T>, slice(0), slice(1))))
                .map_err(Error::Index)?
        }
        Kernel::ByteProduct(k) => layer!(k, TILE_ROWS * k.columns),
        Kernel::ByteVectorProduct(k) => {
            out.share(LINES, run!(k, slice(0), slice(1), slice(2), slice(3), operand(4)))
        }
        Kernel::ByteSequences(k) => out.share(
            k.layer.len(k.layer.cell.states()),
            run!(k, slice(0), slice(1), slice(2), slice(3), slice(4)),
        ),
        Kernel::Quantize(k) => out.share(LINES, run!(k, slice(0))),
        Kernel::Dequantize(k) => out.share(LINES, run!(k, slice(0))),
        Kernel::Table(k) => {
            with_size!(step.port.dtype, |T| out.whole(run!(k::<u8, T>, slice(0), slice(1))))
        }
        Kernel::Int8Linear(k) => layer!(k, MAX_ROWS * k.columns),
        Kernel::Int8Conv(k) => layer!(k, line(&k.geometry, k.outputs)),
        Kernel::Int8Depthwise(k) => layer!(k, line(&k.geometry, k.channels)),
        Kernel::Int8MaxPool(k) => out.share(line(&k.geometry, k.channels), run!(k, slice(0))),
        Kernel::Int8AvgPool(k) => out.share(line(&k.geometry, k.channels), run!(k, slice(0))),
        Kernel::Int8Add(k) => out.share(LINES, run!(k, slice(0), slice(1))),
        Kernel::Int8Softmax(k) => out.share(k.len, run!(k, slice(0), slice(1))),
        Kernel::Eager(op) => {
            let load = |(index, sizes): (usize, &Axes)| {
                bytes::load(step.arguments[index].dtype, sizes, given.bytes(index))
            };
            let inputs = step.input_sizes.iter().enumerate().map(load).collect::<Result<_>>()?;
            bytes::store(&op.forward(Call { inputs, extra: None })?.contiguous()?, out.bytes);
        }
    }
    Ok(())
}
