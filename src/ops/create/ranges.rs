//! Evenly spaced numbers, and the identity matrix.

use crate::shape::{Dim, StaticDim};
use crate::tensor::Scalar;
use crate::{DynTensor, Element, Error, Float, Ordered, Result, Tensor};

/// Point `at` of `count`. It is measured from the nearer end, so that both ends are exact.
fn between(start: f64, end: f64, count: usize, at: usize) -> f64 {
    let step = (end - start) / (count.max(2) - 1) as f64;
    match at {
        0 => start,
        _ if at < count / 2 => start + step * at as f64,
        _ => end - step * (count - 1 - at) as f64,
    }
}

impl DynTensor<i64> {
    /// 0 to `count - 1`.
    pub(crate) fn positions(count: usize) -> Result<Self> {
        Self::from_fn(&[count], |at| at as i64)
    }
}

impl<E: Ordered> DynTensor<E> {
    /// As [`Tensor::arange`].
    ///
    /// # Errors
    /// If a number is not finite, or the step is 0 or leads away from the end.
    pub fn arange(start: E, end: E, step: E) -> Result<Self> {
        let scalars = [start, end, step].map(E::to_scalar);
        let [from, to, by] = scalars.map(Scalar::as_f64);
        let leads_there = if by > 0.0 { start <= end } else { by < 0.0 && start >= end };
        if !(leads_there && [from, to, by].iter().all(|number| number.is_finite())) {
            return Err(Error::op(
                "arange",
                &[],
                format!("cannot go from {start:?} to {end:?} in steps of {step:?}"),
            ));
        }
        if let [Scalar::Int(from), Scalar::Int(to), Scalar::Int(by)] = scalars {
            let count = usize::try_from(from.abs_diff(to).div_ceil(by.unsigned_abs()))
                .unwrap_or(usize::MAX);
            return Self::from_fn(&[count], |at| {
                E::from_scalar(Scalar::Int(from.wrapping_add(by.wrapping_mul(at as i64))))
            });
        }
        // In f64, the rounding of a narrower step could add an element that is the end itself.
        let (count, number) = (((to - from) / by).ceil() as usize, |at| {
            E::from_scalar(Scalar::Float(from + by * at as f64))
        });
        let is_noise = count > 1
            && E::DTYPE.size() < 8
            && (to - from) / by - (count - 1) as f64
                <= (from.abs().max(to.abs()) / by.abs() * f64::from(f32::EPSILON)).min(1e-3);
        Self::from_fn(&[count - usize::from(is_noise)], number)
    }
}

impl<E: Float> DynTensor<E> {
    /// `count` numbers, as [`Tensor::linspace`].
    ///
    /// # Errors
    /// If the tensor does not fit in memory.
    pub fn linspace(count: usize, start: f64, end: f64) -> Result<Self> {
        Self::from_fn(&[count], |at| E::from_f64(between(start, end, count, at)))
    }

    /// `count` numbers, as [`Tensor::logspace`].
    ///
    /// # Errors
    /// If the tensor does not fit in memory.
    pub fn logspace(count: usize, start: f64, end: f64, base: f64) -> Result<Self> {
        Self::from_fn(&[count], |at| E::from_f64(libm::pow(base, between(start, end, count, at))))
    }
}

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::eye`].
    ///
    /// # Errors
    /// If the tensor does not fit in memory.
    pub fn eye(rows: usize, columns: usize) -> Result<Self> {
        Self::from_fn(&[rows, columns], |at| {
            E::from_scalar(Scalar::Int((at / columns == at % columns).into()))
        })
    }
}

impl<N: Dim, E: Ordered> Tensor<(N,), E> {
    /// From `start` up to but not including `end`, in steps of `step`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::<s![Dyn], i64>::arange(5, 0, -2).to_vec(), [5, 3, 1]);
    /// assert_eq!(Tensor::<s![4]>::arange(0.0, 1.0, 0.25).to_vec(), [0.0, 0.25, 0.5, 0.75]);
    /// ```
    ///
    /// # Panics
    /// If a number is not finite, the step is 0 or leads away from the end, or `N` is another size.
    #[track_caller]
    pub fn arange(start: E, end: E, step: E) -> Self {
        Self::of(DynTensor::arange(start, end, step).and_then(|numbers| {
            match N::from_size(numbers.len()) {
                Some(_) => Ok(numbers),
                None => Err(Error::op(
                    "arange",
                    &[],
                    format!(
                        "it gives {} numbers, not the {} of its type",
                        numbers.len(),
                        N::SIZE.unwrap_or(0)
                    ),
                )),
            }
        }))
    }
}

impl<N: Dim, E: Float> Tensor<(N,), E> {
    /// Evenly spaced numbers from `start` to `end`, both included.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::<s![3]>::linspace(0.0, 1.0).to_vec(), [0.0, 0.5, 1.0]);
    /// ```
    #[track_caller]
    pub fn linspace(start: f64, end: f64) -> Self
    where
        N: StaticDim,
    {
        Self::linspace_shaped((N::default(),), start, end)
    }

    /// [`linspace`](Self::linspace) with the shape as a value.
    #[track_caller]
    pub fn linspace_shaped((count,): (N,), start: f64, end: f64) -> Self {
        Self::of(DynTensor::linspace(count.size(), start, end))
    }

    /// `base` to the power of each number of [`linspace`](Self::linspace).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::<s![3]>::logspace(0.0, 2.0, 10.0).to_vec(), [1.0, 10.0, 100.0]);
    /// ```
    #[track_caller]
    pub fn logspace(start: f64, end: f64, base: f64) -> Self
    where
        N: StaticDim,
    {
        Self::logspace_shaped((N::default(),), start, end, base)
    }

    /// [`logspace`](Self::logspace) with the shape as a value.
    #[track_caller]
    pub fn logspace_shaped((count,): (N,), start: f64, end: f64, base: f64) -> Self {
        Self::of(DynTensor::logspace(count.size(), start, end, base))
    }
}

impl<R: Dim, C: Dim, E: Element> Tensor<(R, C), E> {
    /// Ones on the main diagonal, and zeros elsewhere.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::<s![2, 3], i64>::eye().to_array(), [[1, 0, 0], [0, 1, 0]]);
    /// ```
    #[track_caller]
    #[doc(alias = "identity")]
    pub fn eye() -> Self
    where
        R: StaticDim,
        C: StaticDim,
    {
        Self::eye_shaped(Default::default())
    }

    /// [`eye`](Self::eye) with the shape as a value.
    #[track_caller]
    pub fn eye_shaped((rows, columns): (R, C)) -> Self {
        Self::of(DynTensor::eye(rows.size(), columns.size()))
    }
}
