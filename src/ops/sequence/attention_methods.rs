//! Attention's public methods.

use super::attention::ScaledDotProduct;
use crate::shape::assert_layout::heads_before_steps;
use crate::shape::{Attends, Shape};
use crate::tensor::RawTensor;
use crate::{AttentionMask, DynTensor, Float, Result, Tensor};

impl<E: Float> DynTensor<E> {
    /// The op and its inputs. Each group of heads gets its keys and values.
    fn attending(
        &self,
        keys: &Self,
        values: &Self,
        mask: &AttentionMask,
        scale: Option<f64>,
    ) -> Result<(ScaledDotProduct, Vec<RawTensor>)> {
        let ((batch, [_, depth]), (key_batch, [count, key_depth])) =
            (self.matrices("attention")?, keys.matrices("attention")?);
        let (value_batch, [value_count, _]) = values.matrices("attention")?;
        let group = batch
            .last()
            .zip(key_batch.last())
            .and_then(|(heads, shared)| heads.checked_div(*shared))
            .unwrap_or(1);
        let shared =
            |x: &Self| if group > 1 { x.repeat_interleave(-3, group) } else { Ok(x.clone()) };
        let fault = match () {
            () if depth != key_depth => "queries and keys must be equally wide",
            () if (key_batch, count) != (value_batch, value_count) => {
                "there must be a value for each key"
            }
            () if shared(keys)?.matrices("attention")?.0 != batch => {
                "the batches must be equal, but for a number of heads that divides the queries'"
            }
            () => {
                let scale = scale.unwrap_or((depth.max(1) as f64).sqrt().recip());
                return mask.prepare(
                    scale,
                    [self.raw.clone(), shared(keys)?.raw, shared(values)?.raw],
                    0,
                );
            }
        };
        self.raw.refuse("attention", fault)
    }

    /// As [`Tensor::attention`].
    ///
    /// # Errors
    /// If the shapes do not fit.
    pub fn attention(
        &self,
        keys: &Self,
        values: &Self,
        mask: &AttentionMask,
        scale: Option<f64>,
    ) -> Result<Self> {
        self.composing("attention", &[keys.sizes(), values.sizes()], || {
            let (op, inputs) = self.attending(keys, values, mask, scale)?;
            op.apply(inputs).map(Self::from_raw)
        })
    }

    /// As [`Tensor::attention_weights`].
    ///
    /// # Errors
    /// If the shapes do not fit.
    pub fn attention_weights(
        &self,
        keys: &Self,
        mask: &AttentionMask,
        scale: Option<f64>,
    ) -> Result<Self> {
        self.composing("attention", &[keys.sizes()], || {
            let (op, inputs) = self.attending(keys, keys, mask, scale)?;
            op.weights(&inputs).map(Self::from_raw)
        })
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// `softmax(queries × keysᵀ × scale + mask) × values`, with this tensor as the queries.
    ///
    /// The shapes are `[.., queries, width]`, `[.., keys, width]` and `[.., keys, any]`. The default `scale` is
    /// one over the root of the width. Keys and values may have fewer heads, on axis -3, each of which a
    /// group of the queries' then shares.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, values) = (Tensor::<s![2, 4]>::ones(), Tensor::from([[2.0], [6.0]]));
    /// assert_eq!(x.attention(&x, &values, &AttentionMask::causal(), None).to_array(), [[2.0], [4.0]]);
    /// ```
    ///
    /// # Panics
    /// If the batches, the mask or `Dyn` sizes do not fit.
    #[track_caller]
    #[doc(alias = "scaled_dot_product_attention")]
    pub fn attention<K: Shape, V: Shape>(
        &self,
        keys: &Tensor<K, E>,
        values: &Tensor<V, E>,
        mask: &AttentionMask,
        scale: Option<f64>,
    ) -> Tensor<<S as Attends<K, V>>::Out, E>
    where
        S: Attends<K, V>,
    {
        const { heads_before_steps::<S>() };
        let mask = mask.for_scores::<S::Weights>();
        Tensor::of(self.as_dyn().attention(keys.as_dyn(), values.as_dyn(), &mask, scale))
    }

    /// The weights that [`attention`](Self::attention) multiplies the values by. For PyTorch's `dropout_p`,
    /// pass them through a [`Dropout`](crate::nn::Dropout), and then `matmul`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![2, 4]>::ones();
    /// assert_eq!(x.attention_weights(&x, &AttentionMask::causal(), None).to_array(), [[1.0, 0.0], [0.5, 0.5]]);
    /// ```
    ///
    /// # Panics
    /// If the batches, the mask or `Dyn` sizes do not fit.
    #[track_caller]
    pub fn attention_weights<K: Shape>(
        &self,
        keys: &Tensor<K, E>,
        mask: &AttentionMask,
        scale: Option<f64>,
    ) -> Tensor<S::Weights, E>
    where
        S: Attends<K, K>,
    {
        const { heads_before_steps::<S>() };
        Tensor::of(self.as_dyn().attention_weights(
            keys.as_dyn(),
            &mask.for_scores::<S::Weights>(),
            scale,
        ))
    }
}
