//! The activations that work along an axis.

use rand::Rng;

use crate::shape::{Chunk, HasAxis, Shape};
use crate::{DynTensor, Float, Result, Tensor};

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::glu`].
    ///
    /// # Errors
    /// If there is no such axis, or its size is odd.
    pub fn glu(&self, axis: isize) -> Result<Self> {
        match self.sizes()[self.raw.axis("glu", axis)?] {
            size if size % 2 == 0 => {
                self.slice(axis, size / 2..)?.sigmoid()? * self.slice(axis, ..size / 2)?
            }
            size => self
                .raw
                .refuse("glu", format!("the {size} items on axis {axis} do not split in two")),
        }
    }

    /// As [`Tensor::brelu`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn brelu(&self, axis: isize) -> Result<Self> {
        let size = self.sizes()[self.raw.axis("brelu", axis)?];
        let signs = Self::from_fn(&[size], |at| if at % 2 == 0 { E::one() } else { -E::one() })?;
        let signs = signs.broadcast_along(&[axis], self.sizes())?;
        (self * &signs)?.relu()? * signs
    }

    /// As [`Tensor::gumbel_softmax`].
    ///
    /// # Errors
    /// If there is no such axis, or the temperature is not over 0.
    pub fn gumbel_softmax(
        &self,
        axis: isize,
        temperature: f64,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<Self> {
        self.composing("gumbel_softmax", &[], || {
            if temperature.is_nan() || temperature <= 0.0 {
                return self
                    .raw
                    .refuse("", format!("the temperature must be over 0, not {temperature}"));
            }
            let uniform =
                DynTensor::<f64>::rand(self.sizes(), rng)?.clamp_min(f64::MIN_POSITIVE)?;
            ((self - (-uniform.ln()?)?.ln()?.cast::<E>()?)? / E::from_f64(temperature))?
                .softmax(axis)
        })
    }

    /// As [`Tensor::hard_gumbel_softmax`].
    ///
    /// # Errors
    /// If there is no such axis or it is empty, or the temperature is not over 0.
    pub fn hard_gumbel_softmax(
        &self,
        axis: isize,
        temperature: f64,
        rng: &mut (impl Rng + ?Sized),
    ) -> Result<Self> {
        let soft = self.gumbel_softmax(axis, temperature, rng)?;
        soft.passing_as(soft.zeros_like()?.scatter(
            axis,
            &soft.argmax_axis_keep(axis)?,
            E::one(),
        )?)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The gated linear unit: the first half of `AXIS`, times the sigmoid of the second.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([6.0_f32, 0.0]).glu::<0>().to_array(), [3.0]);
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size is odd.
    #[track_caller]
    pub fn glu<const AXIS: isize>(&self) -> Tensor<S::With<<S::Dim as Chunk<2>>::Out>, E>
    where
        S: HasAxis<AXIS, Dim: Chunk<2>>,
    {
        Tensor::of(self.as_dyn().glu(AXIS))
    }

    /// The bipolar `relu`: `max(x, 0)` at the even positions of `AXIS`, and `min(x, 0)` at the odd ones.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1.0_f32, 2.0, -3.0, -4.0]).brelu::<0>().to_vec(), [1.0, 0.0, 0.0, -4.0]);
    /// ```
    #[track_caller]
    pub fn brelu<const AXIS: isize>(&self) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().brelu(AXIS))
    }

    /// A random point near the corner of a class, which is drawn by the softmax of these scores. The
    /// lower the `temperature`, the nearer.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let drawn = Tensor::from([0.0_f32, 99.0]).gumbel_softmax::<0>(1.0, &mut StdRng::seed_from_u64(0));
    /// assert_eq!(drawn[[1]], 1.0);
    /// ```
    ///
    /// # Panics
    /// If the temperature is not over 0.
    #[track_caller]
    pub fn gumbel_softmax<const AXIS: isize>(
        &self,
        temperature: f64,
        rng: &mut (impl Rng + ?Sized),
    ) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().gumbel_softmax(AXIS, temperature, rng))
    }

    /// The corner itself, one-hot, with the gradient of [`gumbel_softmax`](Self::gumbel_softmax).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let drawn = Tensor::<s![5]>::zeros().hard_gumbel_softmax::<0>(1.0, &mut StdRng::seed_from_u64(0));
    /// assert_eq!((drawn.max().item(), drawn.sum().item()), (1.0, 1.0));
    /// ```
    ///
    /// # Panics
    /// If the axis is empty, or the temperature is not over 0.
    #[track_caller]
    pub fn hard_gumbel_softmax<const AXIS: isize>(
        &self,
        temperature: f64,
        rng: &mut (impl Rng + ?Sized),
    ) -> Self
    where
        S: HasAxis<AXIS>,
    {
        Self::of(self.as_dyn().hard_gumbel_softmax(AXIS, temperature, rng))
    }
}
