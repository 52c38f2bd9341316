//! Random draws whose distribution a tensor gives.

use rand::{Rng, RngExt};
use rand_distr::Exp1;

use crate::ops::Operand;
use crate::shape::{Dim, HasAxis, Shape};
use crate::tensor::{Array, trace};
use crate::{DynTensor, Float, Result, Tensor};

/// Draws for one row of weights, which are finite, 0 or more, and at most 1. False if too few are over 0.
fn draw_classes(weights: &[f64], replaces: bool, rng: &mut dyn Rng, out: &mut [i64]) -> bool {
    let mut classes: Vec<_> =
        weights.iter().copied().zip(0..).filter(|&(weight, _)| weight > 0.0).collect();
    if classes.len() < if replaces { 1 } else { out.len() } {
        return false;
    }
    if replaces {
        let mut total = 0.0;
        for (weight, _) in &mut classes {
            total += *weight;
            *weight = total;
        }
        out.fill_with(|| {
            let point = rng.random::<f64>() * total;
            classes[classes.partition_point(|&(end, _)| end <= point).min(classes.len() - 1)].1
        });
    } else {
        // The order in which exponential clocks of these rates ring is that of draws without replacement.
        classes
            .iter_mut()
            .for_each(|(weight, _)| *weight = libm::log(rng.sample(Exp1)) - libm::log(*weight));
        classes.sort_by(|a, b| a.0.total_cmp(&b.0));
        out.iter_mut().zip(classes).for_each(|(out, (_, class))| *out = class);
    }
    true
}

impl<E: Float> DynTensor<E> {
    /// The values as row-major `f64`, if each `is_valid` as what `wanted` says.
    fn parameters(
        &self,
        op: &'static str,
        is_valid: fn(f64) -> bool,
        wanted: &str,
    ) -> Result<Array> {
        trace::forbid(op, trace::DRAWS, Some(&self.raw));
        let values = self.detach().cast::<f64>()?.raw.array.contiguous()?;
        match values.dense::<f64>().iter().find(|&&value| !is_valid(value)) {
            Some(odd) => self.raw.refuse(op, format!("each {wanted}, not {odd}")),
            None => Ok(values),
        }
    }

    /// As [`Tensor::normal`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar, or a deviation is not 0 or more.
    pub fn normal(&self, std: impl Operand<Self>, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
        let [mean, std] =
            self.raw.clone().paired(std.into_operand(), "normal")?.map(Self::from_raw);
        std.parameters("normal", |std| std >= 0.0, "standard deviation must be 0 or more")?;
        mean + (std.randn_like(rng)? * std)?
    }

    /// As [`Tensor::bernoulli`].
    ///
    /// # Errors
    /// If an element is not from 0 to 1.
    pub fn bernoulli(&self, rng: &mut (impl Rng + ?Sized)) -> Result<Self> {
        let chances = self.parameters(
            "bernoulli",
            |chance| (0.0..=1.0).contains(&chance),
            "probability must be from 0 to 1",
        )?;
        let chances = chances.dense::<f64>();
        Self::from_fn(self.sizes(), |at| {
            if rng.random::<f64>() < chances[at] { E::one() } else { E::zero() }
        })
    }

    fn classes(&self, count: usize, replaces: bool, rng: &mut dyn Rng) -> Result<DynTensor<i64>> {
        const OP: &str = "multinomial";
        let last = self.raw.axis(OP, -1)?;
        let weights = self.parameters(
            OP,
            |weight| weight >= 0.0 && weight.is_finite(),
            "weight must be finite and 0 or more",
        )?;
        let (mut out, len) = (
            Array::row_major(crate::DType::I64, &self.raw.sizes().with(last, count))?,
            self.sizes()[last],
        );
        for (row, out) in out.dense_mut().chunks_mut(count.max(1)).enumerate() {
            let weights = &weights.dense::<f64>()[row * len..][..len];
            let largest = weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
            if !draw_classes(
                &weights.iter().map(|weight| weight / largest).collect::<Vec<_>>(),
                replaces,
                rng,
                out,
            ) {
                let needed = if replaces { 1 } else { count };
                return self
                    .raw
                    .refuse(OP, format!("row {row} needs at least {needed} weights over 0"));
            }
        }
        Ok(DynTensor::from_raw(out.into()))
    }

    /// As [`Tensor::multinomial`].
    ///
    /// # Errors
    /// If it has no axes, a weight is negative or not finite, or under `count` in a row are over 0.
    pub fn multinomial(
        &self,
        count: usize,
        mut rng: &mut (impl Rng + ?Sized),
    ) -> Result<DynTensor<i64>> {
        self.classes(count, false, &mut rng)
    }

    /// As [`Tensor::multinomial_with_replacement`].
    ///
    /// # Errors
    /// If it has no axes, a weight is negative or not finite, or none in a row is over 0.
    pub fn multinomial_with_replacement(
        &self,
        count: usize,
        mut rng: &mut (impl Rng + ?Sized),
    ) -> Result<DynTensor<i64>> {
        self.classes(count, true, &mut rng)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Normal random numbers with these means, and the standard deviations `std`.
    ///
    /// Each is `mean + std × noise`, and so has the gradient of that, where PyTorch's has 0.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![1000]>::full(5.0).normal(0.1, &mut StdRng::seed_from_u64(0));
    /// assert!((x.mean().item() - 5.0).abs() < 0.02);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ, or a deviation is not 0 or more.
    #[track_caller]
    #[doc(alias = "rsample")]
    pub fn normal<R: Operand<Self>>(
        &self,
        std: R,
        rng: &mut (impl Rng + ?Sized),
    ) -> Tensor<R::Shape, E> {
        let () = R::CHECK;
        Tensor::of(self.as_dyn().normal(DynTensor::from_raw(std.into_operand()), rng))
    }

    /// 1 with the probability that each element gives, and otherwise 0. It has no gradient.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(Tensor::from([0.0_f32, 1.0]).bernoulli(&mut StdRng::seed_from_u64(0)).to_vec(), [0.0, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If an element is not from 0 to 1.
    #[track_caller]
    pub fn bernoulli(&self, rng: &mut (impl Rng + ?Sized)) -> Self {
        Self::of(self.as_dyn().bernoulli(rng))
    }

    /// `count` different positions along the last axis, each drawn by the weights that are left.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let drawn = Tensor::from([0.0_f32, 3.0, 1.0]).multinomial(Const::<2>, &mut StdRng::seed_from_u64(0));
    /// assert_eq!(drawn.sum().item(), 1 + 2);
    /// ```
    ///
    /// # Panics
    /// If a weight is negative or not finite, or under `count` in a row are over 0.
    #[track_caller]
    pub fn multinomial<N: Dim>(
        &self,
        count: N,
        rng: &mut (impl Rng + ?Sized),
    ) -> Tensor<S::With<N>, i64>
    where
        S: HasAxis<-1>,
    {
        Tensor::of(self.as_dyn().multinomial(count.size(), rng))
    }

    /// `count` positions along the last axis, each drawn by all the weights.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let drawn = Tensor::from([0.0_f32, 3.0]).multinomial_with_replacement(Const::<3>, &mut StdRng::seed_from_u64(0));
    /// assert_eq!(drawn.to_array(), [1, 1, 1]);
    /// ```
    ///
    /// # Panics
    /// If a weight is negative or not finite, or none in a row is over 0.
    #[track_caller]
    pub fn multinomial_with_replacement<N: Dim>(
        &self,
        count: N,
        rng: &mut (impl Rng + ?Sized),
    ) -> Tensor<S::With<N>, i64>
    where
        S: HasAxis<-1>,
    {
        Tensor::of(self.as_dyn().multinomial_with_replacement(count.size(), rng))
    }
}
