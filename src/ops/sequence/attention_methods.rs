//! Attention's public methods, and its masks.

use super::attention::ScaledDotProduct;
use crate::error::or_panic;
use crate::shape::{Attends, Dim, MAX_RANK, Shape};
use crate::tensor::RawTensor;
use crate::{DynTensor, Error, Float, Result, Tensor};

/// Which keys each query attends to. The default lets all attend to all.
///
/// Its parts add up. Each broadcasts to the scores, `[.., queries, keys]`, which in a layer are
/// `[batch, heads, queries, keys]`. A query that is left with no key gives zeros.
///
/// A part that leaves out axes is refused if its first could as well be the batch: `[batch, keys]` cannot be told
/// from `[queries, keys]` when those sizes are equal. One with all the axes, of size 1 where it repeats, is never in doubt.
///
/// ```
/// use shapewise::prelude::*;
///
/// let is_padding = !Tensor::from([5_i64, 3]).length_to_mask(Const::<5>);
/// let mask = AttentionMask::causal().ignoring_keys(&is_padding);
/// let attention = MultiheadAttention::<8, 2>::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![2, 5, 8]> = attention.forward((Tensor::<s![2, 5, 8]>::ones(), &mask));
/// ```
#[derive(Clone, Debug, Default)]
#[doc(alias = "attn_mask")]
pub struct AttentionMask {
    causal: bool,
    /// Truth values that say what is allowed, or numbers to add.
    terms: Vec<RawTensor>,
    /// The same, as `[batch, keys]`.
    key_terms: Vec<RawTensor>,
}

/// Refuses a mask that leaves out axes of the `scores` and starts with the size of their batch.
fn check_batch(mask: &[usize], scores: &[usize]) -> Result<()> {
    if !(2..scores.len()).contains(&mask.len()) || mask[0] != scores[0] || mask[0] <= 1 {
        return Ok(());
    }
    let ones = &[1; MAX_RANK][..scores.len() - mask.len()];
    let (each, all) = ([&mask[..1], ones, &mask[1..]].concat(), [ones, mask].concat());
    let reason = format!(
        "the first axis of a mask of {mask:?} may or may not be the batch of scores of {scores:?}; `unsqueeze` it to {each:?} if it is, or else to {all:?}"
    );
    Err(Error::op("attention", &[], reason))
}

impl AttentionMask {
    /// Each query attends to the keys up to its own position.
    ///
    /// If there are fewer queries than keys, as with a cache of keys, the queries are the last positions.
    #[doc(alias = "is_causal")]
    pub fn causal() -> Self {
        Self { causal: true, ..Self::default() }
    }

    /// A query attends only to the keys where `allowed` is true. PyTorch's layers take the opposite.
    #[must_use]
    pub fn allowing(mut self, allowed: impl Into<DynTensor<bool>>) -> Self {
        self.terms.push(allowed.into().raw);
        self
    }

    /// Adds `bias` to the scores. It gets a gradient, if it is tracked.
    #[must_use]
    pub fn adding<E: Float>(mut self, bias: impl Into<DynTensor<E>>) -> Self {
        self.terms.push(bias.into().raw);
        self
    }

    /// No query attends to the keys where `is_padding`, `[batch, keys]`, is true.
    #[must_use]
    #[doc(alias = "key_padding_mask")]
    pub fn ignoring_keys<B: Dim, S: Dim>(mut self, is_padding: &Tensor<(B, S), bool>) -> Self {
        self.key_terms.push((!is_padding).into_raw());
        self
    }

    /// The op and its inputs, for scores of `sizes` that are followed by `extra` keys which all may see.
    pub(crate) fn prepare(
        &self,
        scale: f64,
        given: [RawTensor; 3],
        extra: usize,
    ) -> Result<(ScaledDotProduct, Vec<RawTensor>)> {
        let (dtype, rank) = (given[0].dtype(), given[0].rank());
        let all = given[0].sizes().ending_in(&[given[1].sizes()[rank - 2]]);
        let sizes = all.ending_in(&[all[rank - 1] - extra]);
        let misfit = |term: &RawTensor| {
            Error::op(
                "attention",
                &[],
                format!("a mask of {:?} does not fit scores of {sizes:?}", term.sizes()),
            )
        };
        let mut terms = self.terms.clone();
        terms.iter().try_for_each(|term| check_batch(&term.sizes(), &sizes))?;
        for term in &self.key_terms {
            if rank < 3 || *term.sizes() != [sizes[0], sizes[rank - 1]] {
                return Err(misfit(term));
            }
            terms.push((2..rank).try_fold(term.clone(), |term, _| term.unsqueeze(1))?);
        }
        if self.causal && extra > 0 {
            terms.push(
                DynTensor::<bool>::ones(&sizes[rank - 2..])?
                    .tril(sizes[rank - 1] as isize - sizes[rank - 2] as isize)?
                    .raw,
            );
        }

        let mut bias: Option<RawTensor> = None;
        for term in terms {
            term.clone().broadcast(&sizes).map_err(|_| misfit(&term))?;
            let term = match term.dtype().is_float() {
                true => term.cast(dtype)?,
                false => RawTensor::full(dtype, &[], crate::tensor::Scalar::Int(0))?
                    .broadcast(&term.sizes())?
                    .fill_where(term.not()?, f64::NEG_INFINITY)?,
            };
            // No larger than it must be: the op reads it through its strides.
            let own = |x: &RawTensor, axis: usize| {
                (axis + x.rank()).checked_sub(rank).map_or(1, |axis| x.sizes()[axis])
            };
            let repeats =
                |axis| axis < rank - 1 && bias.iter().chain([&term]).all(|x| own(x, axis) == 1);
            let common: Vec<_> =
                (0..rank).map(|axis| if repeats(axis) { 1 } else { sizes[axis] }).collect();
            let term = term.broadcast(&common)?;
            bias = Some(
                bias.into_iter()
                    .try_fold(term, |term, earlier| term.add(earlier.broadcast(&common)?))?,
            );
        }
        let margins = [(0, extra as isize)];
        let bias = bias.map(|bias| {
            if extra > 0 { bias.pad(&margins, crate::PadMode::ZEROS) } else { Ok(bias) }?
                .broadcast(&all)
        });
        Ok((
            ScaledDotProduct { scale, causal: self.causal && extra == 0 },
            given.into_iter().chain(bias.transpose()?).collect(),
        ))
    }
}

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
        Tensor::of(self.as_dyn().attention(keys.as_dyn(), values.as_dyn(), mask, scale))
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
        or_panic(
            self.as_dyn().attention_weights(keys.as_dyn(), mask, scale).and_then(DynTensor::typed),
        )
    }
}
