//! Moving numbers between a pool's outputs and the pixels that won them.

use crate::error::or_panic;
use crate::kernels::layout::indexing;
use crate::kernels::pool::argmax;
use crate::shape::{Extent, Shape};
use crate::simd::Real;
use crate::tensor::{
    Array, Axes, Backward, Call, Keeps, Layout, Op, RawTensor, threads, with_element, with_float,
};
use crate::{DType, DynTensor, Element, Error, Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way {
    /// From the winners. A window that has none gives this number.
    Read(f64),
    /// To the winners, among zeros.
    Add,
    /// As `Add`, but the last number replaces others, and the winners are checked.
    Write,
}

/// Inputs: the numbers, the winners as `i32` or `i64` and, if the pool found it too, the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub way: Way,
    /// The sizes of the batch before it was pooled.
    pub full: Axes,
}

/// How images are stored for routing.
pub(crate) struct Routing {
    pub order: Axes,
    /// 1 if each plane counts as an image.
    pub channels: usize,
    /// The pixels of an image before it is pooled, and after.
    pub full: usize,
    pub pooled: usize,
}

impl Route {
    /// The routing for which `winners` need not be copied.
    pub fn routing(&self, winners: &Layout) -> Routing {
        let (order, channels) = match winners.suits_channels_last() {
            true => (Axes::channels_last(self.full.len()), self.full[1]),
            false => (Axes::in_order(self.full.len()), 1),
        };
        let pixels = |sizes: Axes| sizes[2..].iter().copied().fold(1, usize::saturating_mul);
        Routing { order, channels, full: pixels(self.full), pooled: pixels(winners.sizes) }
    }

    fn run<E: Real + Element, I: Element + Into<i64>>(
        &self,
        Routing { channels, full, pooled, .. }: Routing,
        [from, at]: [&Array; 2],
        out: &mut Array,
    ) {
        let (full, pooled) = (full * channels, pooled * channels);
        let len = if matches!(self.way, Way::Read(_)) { pooled } else { full };
        threads::for_each_item(out.dense_mut::<E>(), len, full + 4 * pooled, |image, out| {
            let (at, from) = (&at.dense::<I>()[image * pooled..][..pooled], from.dense::<E>());
            match self.way {
                Way::Read(missing) => {
                    argmax::read(channels, at, E::of(missing), &from[image * full..], out);
                }
                Way::Add => argmax::add(channels, at, &from[image * pooled..], out),
                Way::Write => argmax::write(channels, at, &from[image * pooled..], out),
            }
        });
    }
}

impl Op for Route {
    fn name(&self) -> &'static str {
        match self.way {
            Way::Read(_) => "max_pool's values",
            Way::Add => "max_pool's gradient",
            Way::Write => "max_unpool",
        }
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        if let Some(known) = inputs.get(2) {
            return Ok(known.clone());
        }
        let routing = self.routing(&inputs[1].layout);
        let (from, at) = (inputs[0].arranged(&routing.order)?, inputs[1].arranged(&routing.order)?);
        if self.way == Way::Write {
            indexing::check_indices(at.dense(), routing.full).map_err(|error| {
                let reason =
                    format!("in the indices, {} is not one of {} pixels", error.index, error.size);
                Error::op(self.name(), &[&from.sizes()], reason)
            })?;
        }
        let sizes = if matches!(self.way, Way::Read(_)) { at.sizes() } else { self.full };
        let mut out = Array::unwritten(from.dtype(), sizes, &routing.order)?;
        with_float!(from.dtype(), |E| with_element!(at.dtype(), [(I32, i32), (I64, i64)], |I| {
            self.run::<E, I>(routing, [&from, &at], &mut out);
        }));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    // As in PyTorch, a number that was replaced gets its pixel's gradient too.
    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let way = if matches!(self.way, Way::Read(_)) { Way::Add } else { Way::Read(0.0) };
        pass.give(0, |pass| RawTensor::apply(Self { way, ..*self }, [g, pass.input(1)]))
    }
}

/// A max pool's output, and the `i32` winners that it came from.
pub(crate) struct Pooled {
    pub values: RawTensor,
    winners: RawTensor,
}

impl Pooled {
    /// The values, and the winners as PyTorch's indices.
    pub fn with_indices(self) -> Result<[RawTensor; 2]> {
        Ok([self.values, self.winners.cast(DType::I64)?])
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
    /// Pools `count` spatial axes, given how to `find` the winners of a batch and maybe their values.
    pub(crate) fn pool_by_winners(
        self,
        count: usize,
        find: impl FnOnce(Self) -> Result<(Self, Option<Self>)>,
    ) -> Result<Pooled> {
        let (rank, x) = (self.rank(), self.batched(count)?);
        let (route, (winners, known)) =
            (Route { way: Way::Read(f64::NEG_INFINITY), full: x.sizes() }, find(x.clone())?);
        let values = Self::apply(route, [x, winners.clone()].into_iter().chain(known))?;
        let as_given = |y: Self| if y.rank() > rank { y.squeeze(0) } else { Ok(y) };
        Ok(Pooled { values: as_given(values)?, winners: as_given(winners)? })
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
            let route = Route { way: Way::Write, full: x.sizes().ending_in(&sizes) };
            Self::apply(route, [x, indices.batched(count)?])
        })
    }
}
