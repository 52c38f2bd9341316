//! Random tensors, from a generator that the caller passes.

use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::blank;
use crate::error::or_panic;
use crate::shape::{Dim, Shape, StaticDim, StaticShape};
use crate::tensor::{Array, Axes, RawTensor, Stored, trace, with_float};
use crate::{DType, DynTensor, Error, Float, Result, Tensor};

#[derive(Clone, Copy, Debug)]
enum Draw {
    Uniform,
    Normal,
}

/// The generator is a trait object, so that this is compiled once, and with the library.
fn draw(draw: Draw, dtype: DType, sizes: &[usize], rng: &mut dyn Rng) -> Result<RawTensor> {
    trace::forbid(if matches!(draw, Draw::Uniform) { "rand" } else { "randn" }, trace::DRAWS, None);
    let sizes = Axes::new("rand", sizes)?;
    if sizes.contains(&0) {
        return Array::row_major(dtype, &sizes).map(RawTensor::from);
    }
    let array = with_float!(dtype, |E| {
        let mut next = || match draw {
            Draw::Uniform => rng.random::<E>(),
            Draw::Normal => rng.sample(StandardNormal),
        };
        match blank::first_draw(&mut next) {
            (first, true) => Array::repeat(dtype, first.to_scalar(), sizes)?,
            (first, false) => {
                let mut array = Array::row_major(dtype, &sizes)?;
                array.dense_mut()[0] = first;
                array.dense_mut()[1..].fill_with(next);
                array
            }
        }
    });
    Ok(array.into())
}

macro_rules! distributions {
    ($($(#[$doc:meta])* $draw:ident $name:ident $shaped:ident $like:ident, $mean:literal;)*) => {
        impl<E: Float> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If there are over six sizes, or the tensor does not fit in memory.
            pub fn $name(sizes: &[usize], mut rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
                draw(Draw::$draw, E::DTYPE, sizes, &mut rng).map(Self::from_raw)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in this tensor's shape.")]
            ///
            /// # Errors
            /// If the tensor does not fit in memory.
            pub fn $like(&self, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
                Self::$name(self.sizes(), rng)
            }
        )*}

        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            /// use shapewise::prelude::*;
            ///
            #[doc = concat!("let x = Tensor::<s![100, 100]>::", stringify!($name), "(&mut StdRng::seed_from_u64(0));")]
            #[doc = concat!("assert!((x.mean().item() - ", $mean, ").abs() < 0.05);")]
            /// ```
            #[track_caller]
            pub fn $name(rng: &mut (impl Rng + ?Sized)) -> Self
            where
                S: StaticShape,
            {
                Self::$shaped(S::default(), rng)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") with the shape as a value.")]
            #[track_caller]
            pub fn $shaped(shape: S, rng: &mut (impl Rng + ?Sized)) -> Self {
                Self::from_raw(or_panic(DynTensor::<E>::$name(shape.sizes().as_ref(), rng)).raw)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in this tensor's shape.")]
            #[track_caller]
            pub fn $like(&self, rng: &mut (impl Rng + ?Sized)) -> Self {
                Self::$shaped(self.shape(), rng)
            }
        )*}
    };
}

distributions! {
    /// Uniform random numbers, from 0 to under 1.
    Uniform rand rand_shaped rand_like, "0.5";
    /// Normal random numbers, of mean 0 and variance 1.
    Normal randn randn_shaped randn_like, "0.0";
}

impl DynTensor<i64> {
    /// As [`Tensor::randint`].
    ///
    /// # Errors
    /// If the range is empty, there are over six sizes, or the tensor does not fit in memory.
    pub fn randint(
        sizes: &[usize],
        range: Range<i64>,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<Self> {
        trace::forbid("randint", trace::DRAWS, None);
        if range.is_empty() {
            return Err(Error::op("randint", &[sizes], format!("the range {range:?} is empty")));
        }
        Self::from_fn(&Axes::new("randint", sizes)?, |_| rng.random_range(range.clone()))
    }

    /// [`randint`](Self::randint) in this tensor's shape.
    ///
    /// # Errors
    /// If the range is empty, or the tensor does not fit in memory.
    pub fn randint_like(&self, range: Range<i64>, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
        Self::randint(self.sizes(), range, rng)
    }

    /// The numbers from 0 to `count - 1`, shuffled.
    ///
    /// # Errors
    /// If the tensor does not fit in memory.
    pub fn randperm(count: usize, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
        trace::forbid("randperm", trace::DRAWS, None);
        let mut positions = Self::positions(count)?;
        positions.raw.array.dense_mut::<i64>().shuffle(rng);
        Ok(positions)
    }
}

impl<S: Shape> Tensor<S, i64> {
    /// Whole numbers, each of `range` as likely as another.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let dice = Tensor::<s![100], i64>::randint(1..7, &mut StdRng::seed_from_u64(0));
    /// assert_eq!((dice.min().item(), dice.max().item()), (1, 6));
    /// ```
    ///
    /// # Panics
    /// If the range is empty.
    #[track_caller]
    pub fn randint(range: Range<i64>, rng: &mut (impl Rng + ?Sized)) -> Self
    where
        S: StaticShape,
    {
        Self::randint_shaped(S::default(), range, rng)
    }

    /// [`randint`](Self::randint) with the shape as a value.
    #[track_caller]
    pub fn randint_shaped(shape: S, range: Range<i64>, rng: &mut (impl Rng + ?Sized)) -> Self {
        Self::of(DynTensor::randint(shape.sizes().as_ref(), range, rng))
    }

    /// [`randint`](Self::randint) in this tensor's shape.
    #[track_caller]
    pub fn randint_like(&self, range: Range<i64>, rng: &mut (impl Rng + ?Sized)) -> Self {
        Self::randint_shaped(self.shape(), range, rng)
    }
}

impl<N: Dim> Tensor<(N,), i64> {
    /// The numbers from 0 to `N - 1`, shuffled.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let order = Tensor::<s![3], i64>::randperm(&mut StdRng::seed_from_u64(0));
    /// assert_eq!(order.sort::<0>(SortOrder::Ascending).0.to_array(), [0, 1, 2]);
    /// ```
    #[track_caller]
    pub fn randperm(rng: &mut (impl Rng + ?Sized)) -> Self
    where
        N: StaticDim,
    {
        Self::randperm_shaped((N::default(),), rng)
    }

    /// [`randperm`](Self::randperm) with the shape as a value.
    #[track_caller]
    pub fn randperm_shaped((count,): (N,), rng: &mut (impl Rng + ?Sized)) -> Self {
        Self::of(DynTensor::randperm(count.size(), rng))
    }
}
