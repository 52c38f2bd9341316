//! Runs one step of a program. On one thread, a planned step allocates nothing and takes no lock.

use bytemuck::Pod;

use super::bytes;
use super::program::{Form, Kernel, Program, Slot, Step};
use crate::runtime::{Context, Operand, Rest, Value, split, values_of};
use crate::tensor::{Axes, Call, Team, threads, with_element};
use crate::{DType, Error, Result};

/// Evaluates `$code` with `$name` as the type that stands for `$dtype` in an arena.
macro_rules! with_number {
    ($dtype:expr, $name:ident => $code:expr) => {
        with_element!($dtype, $name => $code; F32 f32, F64 f64, I64 i64, I32 i32, I8 i8, U8 u8, Bool u8)
    };
}

/// Evaluates `$code` with `$name` as a type of the size of `$dtype`, for steps that only move it.
macro_rules! with_size {
    ($dtype:expr, $name:ident => $code:expr) => {
        with_element!($dtype, $name => $code; F32 i32, F64 i64, I64 i64, I32 i32, I8 u8, U8 u8, Bool u8, F16 u16, BF16 u16)
    };
}

/// The bytes of each of the model's inputs.
pub type Inputs<'a> = &'a dyn Fn(usize) -> &'a [u8];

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

    fn slice<T: Value>(&self, index: usize) -> &'a [T] {
        values_of(self.bytes(index))
    }

    fn operand<T: Value>(&self, index: usize) -> Operand<'a, T> {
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
        Kernel::Depthwise(_) => step.multiply_adds / 2,
        Kernel::MaxPool(pool) => elements.saturating_mul(pool.geometry.taps()),
        Kernel::AvgPool(pool) => elements.saturating_mul(pool.geometry.taps()),
        Kernel::Reduce(reduce) => elements.saturating_mul(reduce.len) / 2,
        Kernel::Softmax(_) => elements.saturating_mul(6),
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

impl Output<'_> {
    /// Calls `run` with parts of the output that are whole items of `item_len` elements.
    fn share<T: Pod + Send>(self, item_len: usize, run: impl Fn(Context, &mut [T]) + Sync) {
        let out = bytemuck::cast_slice_mut::<u8, T>(self.bytes);
        let threads = self.team.map_or(1, |team| team.size().min(self.cost / COST_PER_THREAD));
        let Some(team) = self.team.filter(|_| threads > 1) else { return run(self.context, out) };
        // One part each, so that a thread mostly reads what it wrote in the step before.
        let len = out.len().div_ceil(item_len).div_ceil(threads) * item_len;
        team.run(&threads::queue(out.chunks_mut(len).enumerate(), |(index, out)| {
            run(Context { start: index * len, ..self.context }, out);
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
    arena: &'a mut [u8],
    team: Option<&'a Team>,
) -> Result<()> {
    /// The height of the widest tiles.
    const TILE_ROWS: usize = 6;
    /// Elements that are a whole number of cache lines.
    const LINES: usize = 64;

    let (bytes, rest) = split(arena, program.range(step.out));
    let out = Output {
        bytes,
        context: Context { level: program.level, start: 0 },
        team,
        cost: cost(step),
    };
    let (given, dtype) = (Arguments { program, step, inputs, rest }, step.arguments[0].dtype);
    let layer = || (given.slice(0), given.slice(1), given.slice(2), given.operand(3));
    macro_rules! share {
        ($kernel:ident, $item_len:expr, $type:ty: $($name:ident),* = $arguments:expr) => {{
            let ($($name,)*) = $arguments;
            out.share::<$type>($item_len, |context, out| $kernel.run(context, $($name,)* out))
        }};
    }
    match &step.kernel {
        Kernel::Product(kernel) => {
            share!(kernel, TILE_ROWS * kernel.columns, f32: x, weight, bias, residual = layer())
        }
        Kernel::VectorProduct(kernel) => {
            share!(kernel, LINES, f32: x, weight, bias, residual = layer())
        }
        Kernel::Depthwise(kernel) => {
            share!(kernel, kernel.geometry.output[2] * kernel.channels, f32: x, weight, bias, residual = layer())
        }
        Kernel::Pack(kernel) => share!(kernel, kernel.item_len(), f32: x = (given.slice(0),)),
        Kernel::BatchedProduct(kernel) => {
            share!(kernel, TILE_ROWS * kernel.columns, f32: x, packed, bias = (given.slice(0), given.slice(1), given.slice(2)))
        }
        Kernel::Pad(kernel) => out.whole(|context, out| kernel.run(context, given.slice(0), out)),
        Kernel::MaxPool(kernel) => {
            share!(kernel, kernel.geometry.output[2] * kernel.channels, f32: x = (given.slice(0),))
        }
        Kernel::AvgPool(kernel) => {
            share!(kernel, kernel.geometry.output[2] * kernel.channels, f32: x = (given.slice(0),))
        }
        Kernel::Map(kernel) => share!(kernel, LINES, f32: x = (given.operand(0),)),
        Kernel::Combine(kernel) => {
            with_element!(dtype, T => share!(kernel, LINES, T: a, b = (given.operand(0), given.operand(1))); F32 f32, I64 i64)
        }
        Kernel::Compare(kernel) => {
            with_number!(dtype, T => out.whole(|context, out| kernel.run::<T>(context, given.operand(0), given.operand(1), out)))
        }
        Kernel::Cast(kernel) => with_number!(dtype, T => with_number!(step.port.dtype, U => {
            out.whole(|context, out| kernel.run::<T, U>(context, given.slice(0), out))
        })),
        Kernel::Affine(kernel) => {
            share!(kernel, kernel.channels, f32: x, centre, scale, shift = (given.slice(0), given.slice(1), given.slice(2), given.slice(3)))
        }
        Kernel::Reduce(kernel) => {
            share!(kernel, kernel.inner, f32: x = (given.slice(0),))
        }
        Kernel::Locate(kernel) => {
            with_number!(dtype, T => out.whole(|context, out| kernel.run::<T>(context, given.slice(0), out)))
        }
        Kernel::Softmax(kernel) => {
            share!(kernel, kernel.len, f32: x = (given.slice(0),))
        }
        Kernel::Gather(kernel) => {
            with_size!(dtype, T => out.whole(|context, out| kernel.run::<T>(context, given.slice(0), out)))
        }
        Kernel::IndexSelect(kernel) => {
            with_size!(dtype, T => out.whole(|context, out| kernel.run::<T>(context, given.slice(0), given.slice(1), out))).map_err(Error::Index)?
        }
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

/// The name of the type that stands for `dtype` in an arena.
pub fn stored_as(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "u8",
        DType::F16 | DType::BF16 => "u16",
        other => other.name(),
    }
}
