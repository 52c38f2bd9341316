//! Parts of the derivatives in the kernels' `functions.rs` that are too long for its tables.

use std::f64::consts::{PI, TAU};

use crate::Result;
use crate::kernels::elementwise::functions::{GELU_CUBIC, GELU_LINEAR};
use crate::kernels::elementwise::plain::Comparison;
use crate::tensor::RawTensor;

impl RawTensor {
    /// 1 where the comparison with `other` holds, and 0 elsewhere.
    fn indicator(self, comparison: Comparison, other: Self) -> Result<Self> {
        let dtype = self.dtype();
        self.compare(comparison, other)?.cast(dtype)
    }

    fn indicator_of_zero(self, comparison: Comparison) -> Result<Self> {
        let zeros = self.zeros_like()?;
        self.indicator(comparison, zeros)
    }

    /// Each element where `a` and `b` compare so, and 0 elsewhere.
    pub(crate) fn only_where(self, a: Self, comparison: Comparison, b: Self) -> Result<Self> {
        self.where_nonzero(a.indicator(comparison, b)?)
    }

    /// `1 - x²`, which is accurate near ±1.
    pub(crate) fn one_less_square(self) -> Result<Self> {
        self.clone().subtract_from(1.0)?.mul(self.shift(1.0)?)
    }

    /// `x / (x² + other²)`, or 0 where both are 0.
    pub(crate) fn over_squares(self, other: Self) -> Result<Self> {
        let squares = self.clone().square()?.add(other.square()?)?;
        self.div(squares.one_if_zero()?)
    }

    /// `x / hypot(x, other)`, or 0 where both are 0.
    pub(crate) fn over_hypot(self, other: Self) -> Result<Self> {
        let length = self.clone().hypot(other)?;
        self.div(length.one_if_zero()?)
    }

    /// A divisor for numbers that are 0 wherever it is.
    pub(crate) fn one_if_zero(self) -> Result<Self> {
        self.clone().add(self.indicator_of_zero(Comparison::Eq)?)
    }

    /// A power's base, with 1 for each 0 whose `exponent` compares so with 0.
    pub(crate) fn one_for_zero(self, exponent: Self, comparison: Comparison) -> Result<Self> {
        let zeros = self.clone().indicator_of_zero(Comparison::Eq)?;
        // Subtracting a zero, unlike adding one, keeps the sign of -0.
        self.sub(zeros.mul(exponent.indicator_of_zero(comparison)?)?.subtract_from(0.0)?)
    }

    /// A power's base, with 1 for each 0 or NaN whose `exponent` is 0.
    pub(crate) fn base_of_derivative(self, exponent: Self) -> Result<Self> {
        let is_number = self.clone().indicator(Comparison::Eq, self.clone())?;
        let stays = is_number.add(exponent.clone().indicator_of_zero(Comparison::Ne)?)?;
        self.where_nonzero(stays)?.one_for_zero(exponent, Comparison::Eq)
    }

    /// Each element where `x` lies strictly between `low` and `high`, and 0 elsewhere.
    pub(crate) fn where_between(self, x: Self, low: f64, high: f64) -> Result<Self> {
        self.where_positive(x.clone().shift(-low)?)?.where_positive(x.subtract_from(high)?)
    }

    pub(crate) fn second_derivative_of_gelu(self) -> Result<Self> {
        let density = self.clone().square()?.scale(-0.5)?.exp()?.scale(TAU.sqrt().recip())?;
        self.square()?.subtract_from(2.0)?.mul(density)
    }

    /// The slope of `x sigmoid(self)`, given `x` times the slope of `self`.
    pub(crate) fn derivative_of_gate(self, rise: Self) -> Result<Self> {
        let gate = self.sigmoid()?;
        gate.clone().subtract_from(1.0)?.mul(rise)?.shift(1.0)?.mul(gate)
    }

    pub(crate) fn derivative_of_gelu_tanh(self) -> Result<Self> {
        let odd =
            |cubic| self.clone().square()?.scale(cubic)?.shift(GELU_LINEAR)?.mul(self.clone());
        odd(GELU_CUBIC)?.derivative_of_gate(odd(3.0 * GELU_CUBIC)?)
    }

    pub(crate) fn derivative_of_sinc(self) -> Result<Self> {
        // Near 0 the quotient cancels, so its series stands in.
        let near =
            self.clone().detach().abs()?.indicator(Comparison::Lt, self.constant_like(0.02)?)?;
        let angle = self.clone().where_nonzero(near.clone())?.scale(PI)?;
        let square = angle.clone().square()?;
        let next = |sum: Self, factor: f64| sum.mul(square.clone())?.shift(PI / factor);
        let series =
            [-840.0, 30.0, -3.0].into_iter().try_fold(self.constant_like(PI / 45360.0)?, next)?;

        let rise = self.clone().scale(PI)?.cos()?.sub(self.clone().sinc()?)?;
        let quotient = rise.div(self.add(near.clone())?)?;
        quotient.where_nonzero(near.subtract_from(1.0)?)?.add(series.mul(angle)?)
    }
}
