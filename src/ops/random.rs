//! Random tensors, from a generator that the caller passes.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::error::or_panic;
use crate::shape::{Shape, StaticShape};
use crate::tensor::{Array, Axes, RawTensor, trace, with_float};
use crate::{DType, DynTensor, Float, Result, Tensor};

#[derive(Clone, Copy, Debug)]
enum Draw {
    Uniform,
    Normal,
}

/// The generator is a trait object, so that this is compiled once, and with the library.
fn draw(draw: Draw, dtype: DType, sizes: &[usize], rng: &mut dyn Rng) -> Result<RawTensor> {
    trace::forbid(if matches!(draw, Draw::Uniform) { "rand" } else { "randn" }, trace::DRAWS, None);
    let mut array = Array::row_major(dtype, &Axes::new("rand", sizes)?)?;
    with_float!(dtype, |E| match draw {
        Draw::Uniform => array.dense_mut::<E>().fill_with(|| rng.random()),
        Draw::Normal => array.dense_mut::<E>().fill_with(|| rng.sample(StandardNormal)),
    });
    Ok(array.into())
}

macro_rules! distributions {
    ($($(#[$doc:meta])* $draw:ident $name:ident $shaped:ident;)*) => {
        impl<E: Float> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If there are over six sizes, or the tensor does not fit in memory.
            pub fn $name(sizes: &[usize], mut rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
                draw(Draw::$draw, E::DTYPE, sizes, &mut rng).map(Self::from_raw)
            }
        )*}

        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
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
        )*}
    };
}

distributions! {
    /// Uniform random numbers, from 0 to under 1.
    Uniform rand rand_shaped;
    /// Normal random numbers, of mean 0 and variance 1.
    Normal randn randn_shaped;
}
