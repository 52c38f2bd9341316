//! Reductions that are made of sums: variances, norms and sums in log space.
//!
//! Each keeps its axes with size 1.

use crate::Result;
use crate::kernels::elementwise::plain::Comparison::{Eq, Ne};
use crate::kernels::reduce::Reduction;
use crate::kernels::reduce::pairwise::least_exact_sum;
use crate::tensor::{Array, Axes, RawTensor, Scalar, Stored, with_float};

/// What a variance takes off the number of elements before it divides by it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(alias = "ddof", alias = "unbiased")]
pub struct Correction(pub f64);

impl Correction {
    /// 1: the unbiased estimate from a sample. It is PyTorch's default.
    pub const SAMPLE: Self = Self(1.0);
    /// 0: the mean squared distance from the mean. It is NumPy's default.
    pub const POPULATION: Self = Self(0.0);
}

/// A tensor and a measure of its size, both divided by `scale` if there is one.
struct Scaled {
    values: RawTensor,
    measure: RawTensor,
    scale: Option<RawTensor>,
}

impl Scaled {
    fn unscaled(self) -> Result<RawTensor> {
        self.scale.into_iter().try_fold(self.measure, RawTensor::mul)
    }
}

impl RawTensor {
    /// Its distances from its mean. They are measured from a first element, which takes off exactly
    /// what all have in common.
    pub(crate) fn centred(self, axes: Axes) -> Result<Self> {
        let sizes = self.sizes();
        let first = axes.iter().try_fold(self.clone().detach(), |x, &axis| {
            x.narrow("", axis as isize, 0, sizes[axis].min(1))
        })?;
        let near = self.sub(first.broadcast(&sizes)?)?;
        let mean = near.clone().mean_keep(axes)?;
        near.sub(mean.broadcast(&sizes)?)
    }

    pub(crate) fn var_keep(self, axes: Axes, Correction(correction): Correction) -> Result<Self> {
        let count = self.sizes().pick(&axes).iter().product::<usize>();
        // The mean of the squares less the square of the mean would cancel.
        let squares = self.centred(axes)?.square()?.sum_keep(axes)?;
        squares
            .constant_like((count as f64 - correction).max(0.0))
            .and_then(|degrees| squares.div(degrees))
    }

    pub(crate) fn std_keep(self, axes: Axes, correction: Correction) -> Result<Self> {
        self.in_range(axes, 2.0, &|x| x.var_keep(axes, correction)?.root(0.5))?.unscaled()
    }

    /// `measure`, the `p`th root of a sum of `p`th powers along `axes`, taken where those neither overflow nor vanish.
    fn in_range(
        self,
        axes: Axes,
        p: f64,
        measure: &dyn Fn(Self) -> Result<Self>,
    ) -> Result<Scaled> {
        let [tiny, least_sum, huge] = with_float!(self.dtype(), |E| {
            [E::MIN_POSITIVE, least_exact_sum(), E::MAX].map(|limit| limit.to_scalar().as_f64())
        });
        if !self.is_traced() || self.array.len() == 0 {
            let plain = measure(self.clone())?;
            let [a, b] = [least_sum, huge].map(|sum| sum.powf(p.recip()).clamp(tiny, huge));
            if self.array.len() == 0 || plain.array.lies_within(a.min(b)..=a.max(b))? {
                return Ok(Scaled { values: self, measure: plain, scale: None });
            }
        }
        let clamp = |x: Self, least, most| {
            let (least, most) = (x.constant_like(least)?, x.constant_like(most)?);
            x.at_least(least)?.at_most(most)
        };
        // The term that counts most. The scale is exactly 1 if that is of an ordinary size.
        let fold = if p > 0.0 { Reduction::Max } else { Reduction::Min };
        let leading =
            clamp(self.clone().detach().abs()?.extreme_keep("norm", fold, axes)?, tiny, huge)?;
        let most = huge.powf(0.25 / p.abs().max(1.0));
        let scale = leading.clone().div(clamp(leading, most.recip(), most)?)?;
        let values = self.clone().div(scale.clone().broadcast(&self.sizes())?)?;
        Ok(Scaled { measure: measure(values.clone())?, values, scale: Some(scale) })
    }

    /// A positive power of numbers that are 0 or more. At 0, where its slope may be infinite, it has none.
    fn root(self, exponent: f64) -> Result<Self> {
        if !self.is_tracked() {
            return self.raise(exponent);
        }
        let is_zero = self.clone().compare_with(Eq, 0.0)?;
        self.fill_where(is_zero.clone(), 1.0)?.raise(exponent)?.fill_where(is_zero, 0.0)
    }

    pub(crate) fn norm_keep(self, axes: Axes, p: f64) -> Result<Self> {
        self.scaled_norm(axes, p)?.unscaled()
    }

    /// Each vector along `axes` over its norm, or over `eps` if that is larger.
    pub(crate) fn normalize(self, axes: Axes, p: f64, eps: f64) -> Result<Self> {
        let Scaled { values, measure, scale } = self.scaled_norm(axes, p)?;
        let least = scale.into_iter().try_fold(measure.constant_like(eps)?, Self::div)?;
        let sizes = values.sizes();
        values.div(measure.at_least(least)?.broadcast(&sizes)?)
    }

    fn scaled_norm(self, axes: Axes, p: f64) -> Result<Scaled> {
        if p.is_finite() && p != 0.0 && p != 1.0 {
            return self.in_range(axes, p, &|x| x.plain_norm(axes, p));
        }
        Ok(Scaled { measure: self.clone().plain_norm(axes, p)?, values: self, scale: None })
    }

    fn plain_norm(self, axes: Axes, p: f64) -> Result<Self> {
        let dtype = self.dtype();
        match p {
            0.0 => self.compare_with(Ne, 0.0)?.cast(dtype)?.sum_keep(axes),
            1.0 => self.abs()?.sum_keep(axes),
            2.0 => self.sum_of_squares_keep(axes)?.root(0.5),
            f64::INFINITY => self.abs()?.extreme_keep("norm", Reduction::Max, axes),
            f64::NEG_INFINITY => self.abs()?.extreme_keep("norm", Reduction::Min, axes),
            1.0.. => self.abs()?.raise(p)?.sum_keep(axes)?.root(p.recip()),
            0.0.. => self.abs()?.root(p)?.sum_keep(axes)?.raise(p.recip()),
            ..0.0 => {
                let is_zero = self.clone().compare_with(Eq, 0.0)?;
                let powers = self.abs()?.fill_where(is_zero.clone(), 1.0)?.raise(p)?;
                powers.sum_keep(axes)?.raise(p.recip())?.fill_where(is_zero.any_keep(axes)?, 0.0)
            }
            _ => self.refuse("norm", "its order is NaN"),
        }
    }

    /// The largest element, or 0 if that is infinite: what to take off before `exp`.
    fn shift_for_exp(self, op: &'static str, axes: Axes) -> Result<Self> {
        let largest = self.detach().extreme_keep(op, Reduction::Max, axes)?;
        largest
            .clone()
            .abs()?
            .compare_with(Eq, f64::INFINITY)
            .and_then(|is_infinite| largest.fill_where(is_infinite, 0.0))
    }

    pub(crate) fn log_sum_exp_keep(self, axes: Axes) -> Result<Self> {
        let sizes = self.sizes();
        if sizes.pick(&axes).contains(&0) {
            let none = self.sum_keep(axes)?;
            let infinity = Array::repeat(none.dtype(), Scalar::Float(f64::INFINITY), none.sizes())?;
            return none.sub(infinity.into());
        }
        let shift = self.clone().shift_for_exp("log_sum_exp", axes)?;
        self.sub(shift.clone().broadcast(&sizes)?)?.exp()?.sum_keep(axes)?.ln()?.add(shift)
    }

    pub(crate) fn soft_amax_keep(
        self,
        op: &'static str,
        axes: Axes,
        temperature: f64,
    ) -> Result<Self> {
        if !(temperature > 0.0 && temperature.is_finite()) {
            return self.refuse(
                op,
                format!("the temperature must be over 0 and finite, not {temperature}"),
            );
        }
        let (sizes, shift) = (self.sizes(), self.clone().shift_for_exp(op, axes)?);
        let lowered = self.clone().sub(shift.broadcast(&sizes)?)?;
        let weights = lowered.div(self.constant_like(temperature)?)?.exp()?;
        // An element of -∞ has no weight, and adds nothing.
        let counted = self.where_nonzero(weights.clone())?;
        counted.mul(weights.clone())?.sum_keep(axes)?.div(weights.sum_keep(axes)?)
    }
}
