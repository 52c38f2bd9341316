//! A tensor in one line.

use std::fmt::{self, Display};

use crate::error::or_panic;
use crate::ops::Correction;
use crate::shape::Shape;
use crate::{DynTensor, Element, Result, Tensor};

/// A tensor's shape and the spread of its elements. With no elements, the numbers are NaN.
///
/// ```
/// let stats = shapewise::Tensor::from([1.0_f32, 3.0, 5.0]).stats();
/// assert_eq!(format!("{stats:.1}"), "shape [3], min 1.0, max 5.0, mean 3.0, std 2.0");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The size of each axis.
    pub sizes: Vec<usize>,
    /// The smallest element.
    pub min: f64,
    /// The largest element.
    pub max: f64,
    /// The mean.
    pub mean: f64,
    /// The standard deviation, as of a [sample](Correction::SAMPLE).
    pub std: f64,
}

impl Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { sizes, min, max, mean, std }, p) = (self, f.precision().unwrap_or(4));
        write!(f, "shape {sizes:?}, min {min:.p$}, max {max:.p$}, mean {mean:.p$}, std {std:.p$}")
    }
}

impl<E: Element + PartialOrd> DynTensor<E> {
    /// Its shape and the spread of its elements.
    ///
    /// # Errors
    /// If a copy as `f64` does not fit in memory.
    pub fn stats(&self) -> Result<Stats> {
        let x = Self::from_raw(self.raw.read("stats").clone().into()).cast::<f64>()?;
        let [min, max] =
            if x.is_empty() { [f64::NAN; 2] } else { [x.min()?.item()?, x.max()?.item()?] };
        Ok(Stats {
            sizes: x.sizes().to_vec(),
            min,
            max,
            mean: x.mean()?.item()?,
            std: x.std(Correction::SAMPLE)?.item()?,
        })
    }
}

impl<S: Shape, E: Element + PartialOrd> Tensor<S, E> {
    /// Its shape and the spread of its elements.
    #[track_caller]
    pub fn stats(&self) -> Stats {
        or_panic(self.as_dyn().stats())
    }
}
