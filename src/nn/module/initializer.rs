//! Other ways to draw a weight than a layer's own.

use rand::Rng;

use crate::{DynTensor, Float, Result};

/// A distribution for weights, as those of `torch.nn.init`. [`initialize`](crate::nn::ModuleExt::initialize) applies it.
///
/// A weight is `[outputs, inputs, ..]`. Its fan-in and fan-out are the inputs and the outputs, each times the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Initializer {
    /// One value.
    Constant(f64),
    /// Uniform.
    Uniform {
        /// The least value.
        low: f64,
        /// What the values stay below.
        high: f64,
    },
    /// Normal.
    Normal {
        /// The mean.
        mean: f64,
        /// The standard deviation.
        std: f64,
    },
    /// Uniform, with a standard deviation of this gain times `√(2 / (fan_in + fan_out))`.
    #[doc(alias = "glorot")]
    XavierUniform(f64),
    /// The same deviation, but normal.
    XavierNormal(f64),
    /// Uniform, with a standard deviation of this gain over the root of that fan.
    #[doc(alias = "he")]
    KaimingUniform(f64, Fan),
    /// The same deviation, but normal.
    KaimingNormal(f64, Fan),
}

/// Whether an [`Initializer`] keeps the size of the values on their way forward, or of the gradients on their way back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fan {
    /// The values.
    #[default]
    In,
    /// The gradients.
    Out,
}

impl Initializer {
    /// The gain before `relu`, √2. Before `tanh` it is 5/3, and before nothing, 1.
    pub const RELU_GAIN: f64 = std::f64::consts::SQRT_2;

    /// The gain before a `leaky_relu` of this `slope`.
    pub fn leaky_relu_gain(slope: f64) -> f64 {
        (2.0 / (1.0 + slope * slope)).sqrt()
    }

    /// A tensor of these `sizes`.
    ///
    /// # Errors
    /// If one of its numbers is not finite, or it needs a fan and there are fewer than two axes.
    pub fn draw<E: Float>(
        self,
        sizes: &[usize],
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<DynTensor<E>> {
        let refuse =
            |reason: &str| crate::Error::op("initialize", &[sizes], format!("{self:?} {reason}"));
        let fan = |fan| match sizes {
            [outputs, inputs, rest @ ..] => {
                let own = if fan == Fan::In { inputs } else { outputs };
                Ok(rest.iter().chain([own]).map(|&size| size.max(1) as f64).product::<f64>())
            }
            _ => Err(refuse("needs a weight of at least 2 axes")),
        };
        let deviation = match self {
            Self::XavierUniform(gain) | Self::XavierNormal(gain) => {
                gain * (2.0 / (fan(Fan::In)? + fan(Fan::Out)?)).sqrt()
            }
            Self::KaimingUniform(gain, which) | Self::KaimingNormal(gain, which) => {
                gain / fan(which)?.sqrt()
            }
            Self::Constant(_) | Self::Uniform { .. } | Self::Normal { .. } => 0.0,
        };
        let (unit, scale, shift) = match self {
            Self::Constant(value) => (DynTensor::<E>::zeros(sizes)?, 0.0, value),
            Self::Uniform { low, high } => (DynTensor::rand(sizes, rng)?, high - low, low),
            Self::XavierUniform(_) | Self::KaimingUniform(..) => {
                (DynTensor::rand(sizes, rng)?, 12_f64.sqrt() * deviation, -3_f64.sqrt() * deviation)
            }
            Self::Normal { mean, std } => (DynTensor::randn(sizes, rng)?, std, mean),
            Self::XavierNormal(_) | Self::KaimingNormal(..) => {
                (DynTensor::randn(sizes, rng)?, deviation, 0.0)
            }
        };
        if !(scale + shift).is_finite() {
            return Err(refuse("needs finite numbers"));
        }
        (unit * E::from_f64(scale))? + E::from_f64(shift)
    }
}
