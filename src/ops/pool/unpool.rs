//! Moving numbers between a pool's outputs and the pixels that won them.

use crate::error::or_panic;
use crate::graph::Op;
use crate::graph::ir::TrainingOp;
use crate::kernels::layout::indexing;
use crate::kernels::pool::argmax;
use crate::shape::{Extent, Shape};
use crate::simd::Real;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, Layout, RawTensor, Traced, threads, with_element,
    with_float,
};
use crate::{DType, DynTensor, Element, Error, Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    /// From the argmax indices. A window that has none gives this number.
    Read(f64),
    /// To the argmax indices, among zeros.
    Add,
    /// As `Add`, but the last number replaces others, and the argmax indices are checked.
    Write,
}

/// Inputs: the numbers, the argmax indices as `i32` or `i64` and, if the pool found it too, the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unpool {
    pub direction: Direction,
    /// The sizes of the batch before it was pooled.
    pub full: Axes,
}

/// How images are stored for routing.
pub(crate) struct UnpoolLayout {
    pub order: Axes,
    /// 1 if each plane counts as an image.
    pub channels: usize,
    /// The pixels of an image before it is pooled, and after.
    pub full: usize,
    pub pooled: usize,
}

impl Unpool {
    /// The routing for which `argmax` need not be copied.
    pub fn unpool_layout(&self, argmax: &Layout) -> UnpoolLayout {
        let (order, channels) = match argmax.suits_channels_last() {
            true => (Axes::channels_last(self.full.len()), self.full[1]),
            false => (Axes::in_order(self.full.len()), 1),
        };
        let pixels = |sizes: Axes| sizes[2..].iter().copied().fold(1, usize::saturating_mul);
        UnpoolLayout { order, channels, full: pixels(self.full), pooled: pixels(argmax.sizes) }
    }

    fn run<E: Real + Element, I: Element + Into<i64>>(
        &self,
        UnpoolLayout { channels, full, pooled, .. }: UnpoolLayout,
        [from, at]: [&Array; 2],
        out: &mut Array,
    ) {
        let (full, pooled) = (full * channels, pooled * channels);
        let len = if matches!(self.direction, Direction::Read(_)) { pooled } else { full };
        threads::for_each_item(out.dense_mut::<E>(), len, full + 4 * pooled, |image, out| {
            let (at, from) = (&at.dense::<I>()[image * pooled..][..pooled], from.dense::<E>());
            match self.direction {
                Direction::Read(missing) => {
                    argmax::read(channels, at, E::of(missing), &from[image * full..], out);
                }
                Direction::Add => argmax::add(channels, at, &from[image * pooled..], out),
                Direction::Write => argmax::write(channels, at, &from[image * pooled..], out),
            }
        });
    }
}

impl Function for Unpool {
    fn name(&self) -> &'static str {
        match self.direction {
            Direction::Read(_) => "max_pool's values",
            Direction::Add => "max_pool's gradient",
            Direction::Write => "max_unpool",
        }
    }

    fn traced(&self, _: Axes) -> Traced {
        match self.direction {
            Direction::Read(f64::NEG_INFINITY) => Traced::Maxima,
            Direction::Write => {
                Traced::Op(Op::MaxUnpool { sizes: self.full[2..].iter().copied().collect() })
            }
            Direction::Add => Traced::Training(TrainingOp::MaxPoolGradient),
            Direction::Read(_) => Traced::Eager,
        }
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        if let Some(known) = inputs.get(2) {
            return Ok(known.clone());
        }
        let unpool_layout = self.unpool_layout(&inputs[1].layout);
        let (from, at) =
            (inputs[0].arranged(&unpool_layout.order)?, inputs[1].arranged(&unpool_layout.order)?);
        if self.direction == Direction::Write {
            indexing::check_indices(at.dense(), unpool_layout.full).map_err(|error| {
                let reason =
                    format!("in the indices, {} is not one of {} pixels", error.index, error.size);
                Error::op(self.name(), &[&from.sizes()], reason)
            })?;
        }
        let sizes =
            if matches!(self.direction, Direction::Read(_)) { at.sizes() } else { self.full };
        let mut out = Array::unwritten(from.dtype(), sizes, &unpool_layout.order)?;
        with_float!(from.dtype(), |E| with_element!(at.dtype(), [(I32, i32), (I64, i64)], |I| {
            self.run::<E, I>(unpool_layout, [&from, &at], &mut out);
        }));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    // As in PyTorch, a number that was replaced gets its pixel's gradient too.
    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let direction = if matches!(self.direction, Direction::Read(_)) {
            Direction::Add
        } else {
            Direction::Read(0.0)
        };
        pass.give(0, |pass| RawTensor::apply(Self { direction, ..*self }, [g, pass.input(1)]))
    }
}

/// A max pool's output, and the `i32` argmax indices that it came from.
pub(crate) struct Pooled {
    pub values: RawTensor,
    pub argmax: RawTensor,
}

impl Pooled {
    /// The values, and the argmax indices as PyTorch's indices.
    pub fn with_indices(self) -> Result<[RawTensor; 2]> {
        Ok([self.values, self.argmax.cast(DType::I64)?])
    }
}

impl<E: Element> DynTensor<E> {
    pub(crate) fn from_pooled(pooled: Result<Pooled>) -> Result<(Self, DynTensor<i64>)> {
        let [values, indices] = pooled?.with_indices()?;
        Ok((Self::from_raw(values), DynTensor::from_raw(indices)))
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    #[track_caller]
    pub(crate) fn from_pooled(pooled: Result<Pooled>) -> (Self, Tensor<S, i64>) {
        let [values, indices] = or_panic(pooled.and_then(Pooled::with_indices));
        (Self::from_raw(values), Tensor::from_raw(indices))
    }
}

impl RawTensor {
    /// Pools `count` spatial axes, given how to `find` the argmax indices of a batch and maybe their values.
    pub(crate) fn pool_by_argmax(
        self,
        count: usize,
        find: impl FnOnce(Self) -> Result<(Self, Option<Self>)>,
    ) -> Result<Pooled> {
        let (rank, x) = (self.rank(), self.batched(count)?);
        let (route, (argmax, known)) = (
            Unpool { direction: Direction::Read(f64::NEG_INFINITY), full: x.sizes() },
            find(x.clone())?,
        );
        let values = Self::apply(route, [x, argmax.clone()].into_iter().chain(known))?;
        let as_given = |y: Self| if y.rank() > rank { y.squeeze(0) } else { Ok(y) };
        Ok(Pooled { values: as_given(values)?, argmax: as_given(argmax)? })
    }

    pub(crate) fn max_unpool(self, indices: Self, extents: &[Extent]) -> Result<Self> {
        let (count, sizes) = (extents.len(), self.resized("max_unpool", extents)?);
        if indices.sizes() != self.sizes() {
            return self.refuse_with(
                &indices,
                "max_unpool",
                "the indices must have the input's shape",
            );
        }
        self.with_batch(count, |x| {
            let route = Unpool { direction: Direction::Write, full: x.sizes().ending_in(&sizes) };
            Self::apply(route, [x, indices.batched(count)?])
        })
    }
}
