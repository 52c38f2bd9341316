//! The activations that have settings, or that are made of others. The rest are in the kernels' `functions.rs`.

use rand::Rng;

use crate::ops::{IntoRaw, Operand};
use crate::shape::Shape;
use crate::tensor::RawTensor;
use crate::{DynTensor, Float, Result, Tensor};

macro_rules! activations {
    ($($(#[$doc:meta])* $method:ident($x:ident $(, $setting:ident)*) $(if $valid:expr, $wanted:literal)? => $value:expr, $given:literal $arguments:literal => $result:literal;)*) => {
        impl<E: Float> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            #[doc = concat!("If the result does not fit in memory", $(", or unless ", $wanted,)? ".")]
            pub fn $method(self $(, $setting: f64)*) -> Result<Self> {
                $(match $valid {
                    true => {}
                    false => return self.raw.refuse(stringify!($method), concat!("it needs ", $wanted)),
                })?
                let $x = self.raw;
                $value.map(Self::from_raw)
            }
        )*}

        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let y = shapewise::Tensor::scalar(", stringify!($given), "_f32).", stringify!($method), "(", $arguments, ");")]
            #[doc = concat!("assert!((y - ", stringify!($result), ").abs().item() < 1e-4);")]
            /// ```
            $(
                ///
                /// # Panics
                #[doc = concat!("Unless ", $wanted, ".")]
            )?
            #[track_caller]
            pub fn $method(self $(, $setting: f64)*) -> Self {
                Self::of(self.into_dyn().$method($($setting),*))
            }
        )*}
    };
}

impl RawTensor {
    fn elu(self, alpha: f64) -> Result<Self> {
        let below = self.clone().at_most(self.zeros_like()?)?.exp_m1()?.scale(alpha)?;
        below.add(self.relu()?)
    }

    fn softplus(self, beta: f64, threshold: f64) -> Result<Self> {
        let is_linear = self
            .clone()
            .scale(beta)?
            .compare_with(crate::kernels::elementwise::plain::Comparison::Gt, threshold)?;
        is_linear.choose(
            "softplus",
            self.clone(),
            self.scale(-beta)?.log_sigmoid()?.scale(-beta.recip())?,
        )
    }
}

activations! {
    /// Each element, times `slope` if it is negative. PyTorch's default is 0.01.
    leaky_relu(x, slope) => x.constant_like(slope).and_then(|slope| x.leak(slope)), -2.0 "0.1" => -0.2;
    /// Each element, or `alpha (exp(x) - 1)` if it is negative. PyTorch's default is 1.
    elu(x, alpha) => x.elu(alpha), -1.0 "1.0" => -0.6321;
    /// Each element, or `alpha (exp(x / alpha) - 1)` if it is negative. PyTorch's default is 1.
    celu(x, alpha) if alpha != 0.0, "`alpha` ≠ 0" => x.clone().at_most(x.zeros_like()?)?.scale(alpha.recip())?.exp_m1()?.scale(alpha)?.add(x.relu()?), -2.0 "2.0" => -1.2642;
    /// `elu`, with the two constants that keep the mean 0 and the variance 1.
    selu(x) => x.elu(1.673_263_242_354_377_2)?.scale(1.050_700_987_355_480_5), 1.0 "" => 1.0507;
    /// `ln(1 + exp(beta x)) / beta`, and `x` itself where `beta x` is over `threshold`. PyTorch's defaults are 1 and 20.
    softplus(x, beta, threshold) => x.softplus(beta, threshold), 0.0 "1.0, 20.0" => 0.6931;
    /// `x tanh(softplus(x))` for each element.
    mish(x) => x.clone().negate()?.log_sigmoid()?.negate()?.tanh()?.mul(x), 1.0 "" => 0.8651;
    /// Each element within `min` and `max`. Unlike with `clamp`, one that equals a bound has no gradient.
    hardtanh(x, min, max) if min <= max, "`min` ≤ `max`" => x.constant_like(max)?.at_most(x.constant_like(min)?.at_least(x)?), 3.0 "-1.0, 1.0" => 1.0;
    /// Each element, or 0 if it is within ±`lambda`. PyTorch's default is 0.5.
    hardshrink(x, lambda) => x.clone().abs()?.compare_with(crate::kernels::elementwise::plain::Comparison::Le, lambda).and_then(|is_small| x.fill_where(is_small, 0.0)), 0.4 "0.5" => 0.0;
    /// Each element moved towards 0 by `lambda`, but not past it. PyTorch's default is 0.5.
    softshrink(x, lambda) if lambda >= 0.0, "`lambda` ≥ 0" => x.clone().sub(x.clone().at_least(x.constant_like(-lambda)?)?.at_most(x.constant_like(lambda)?)?), 2.0 "0.5" => 1.5;
    /// `x - tanh(x)` for each element.
    tanhshrink(x) => x.clone().sub(x.tanh()?), 1.0 "" => 0.2384;
    /// `x / (1 + |x|)` for each element.
    softsign(x) => x.clone().div(x.abs()?.shift(1.0)?), 3.0 "" => 0.75;
    /// `exp(-x²)` for each element.
    gaussian(x) => x.square()?.negate()?.exp(), 1.0 "" => 0.3679;
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::prelu`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    pub fn prelu(self, slopes: impl Operand<Self>) -> Result<Self> {
        let [x, slopes] = self.raw.paired(IntoRaw::into_operand(slopes), "prelu")?;
        x.leak(slopes).map(Self::from_raw)
    }

    /// As [`Tensor::rrelu`].
    ///
    /// # Errors
    /// Unless `lower` ≤ `upper`.
    pub fn rrelu(self, lower: f64, upper: f64, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
        if lower.partial_cmp(&upper).is_none_or(|order| order.is_gt()) {
            return self.raw.refuse("rrelu", "it needs `lower` ≤ `upper`");
        }
        let slopes = self.rand_like(rng)?.raw.scale(upper - lower)?.shift(lower)?;
        self.raw.leak(slopes).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// [`leaky_relu`](Self::leaky_relu) with a slope for each element. The slopes have gradients too.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([-2.0_f32, 2.0]).prelu(Tensor::from([0.25, 0.5])).to_vec(), [-0.5, 2.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn prelu<R: Operand<Self>>(self, slopes: R) -> Tensor<R::Shape, E> {
        let () = R::CHECK;
        Tensor::of(self.into_dyn().prelu(DynTensor::from_raw(slopes.into_operand())))
    }

    /// [`leaky_relu`](Self::leaky_relu) with a random slope for each element, from `lower` to `upper`.
    /// PyTorch's defaults are 1/8 and 1/3.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let y = Tensor::from([-1.0_f32, 2.0]).rrelu(0.25, 0.5, &mut StdRng::seed_from_u64(0));
    /// assert!((-0.5..=-0.25).contains(&y[[0]]) && y[[1]] == 2.0);
    /// ```
    ///
    /// # Panics
    /// Unless `lower` ≤ `upper`.
    #[track_caller]
    pub fn rrelu(self, lower: f64, upper: f64, rng: &mut (impl Rng + ?Sized)) -> Self {
        Self::of(self.into_dyn().rrelu(lower, upper, rng))
    }
}
