//! Attention's masks.

use std::borrow::Cow;

use self::sealed::{Part, Term};
use super::attention::ScaledDotProduct;
use crate::error::or_panic;
use crate::shape::named::position;
use crate::shape::{Dim, MAX_RANK, Shape};
use crate::tensor::{Axes, RawTensor};
use crate::{DynTensor, Element, Error, Float, Result, Tensor};

/// A part of an [`AttentionMask`]: a [`Tensor`] or a [`DynTensor`] of `E`, owned or borrowed.
pub trait MaskTensor<E>: Part {}

mod sealed {
    pub trait Part {
        fn term(self) -> Term;
    }

    #[derive(Clone, Debug)]
    pub struct Term {
        pub(super) tensor: super::RawTensor,
        /// Empty if they are not known, or no longer matter.
        pub(super) names: &'static [Option<&'static str>],
    }
}

macro_rules! parts {
    ($([$($generics:tt)*] $tensor:ty: $names:expr;)*) => {$(
        impl<E: Element, $($generics)*> MaskTensor<E> for $tensor {}
        impl<E: Element, $($generics)*> Part for $tensor {
            fn term(self) -> Term {
                Term { tensor: DynTensor::<E>::from(self).raw, names: $names }
            }
        }
    )*};
}

parts! {
    [S: Shape] Tensor<S, E>: S::NAMES;
    [S: Shape] &Tensor<S, E>: S::NAMES;
    [] DynTensor<E>: &[];
    [] &DynTensor<E>: &[];
}

fn misnamed(mask: &[Option<&str>], scores: &[Option<&str>]) -> Error {
    let [mask, scores] = [mask, scores]
        .map(|names| Vec::from_iter(names.iter().map(|name| name.unwrap_or("_"))).join(", "));
    Error::op("attention", &[], format!("a mask of [{mask}] does not fit scores of [{scores}]"))
}

/// Whether two axes that are laid on each other have different names.
fn clash((a, b): (&Option<&str>, &Option<&str>)) -> bool {
    a.is_some() && b.is_some() && a != b
}

impl Term {
    /// With all the axes of the `scores`, if each of its own has the name of one.
    fn placed(&self, scores: &[Option<&str>]) -> Result<Self> {
        let mut taken = 0;
        let mut place = |name: &Option<&str>| {
            position(scores, (*name)?, taken).inspect(|axis| taken |= 1 << axis)
        };
        let places: Option<Axes> = self.names.iter().rev().map(&mut place).collect();
        let Some(mut places) = places.filter(|own| !own.is_empty()) else {
            return match self.names.iter().rev().zip(scores.iter().rev()).any(clash) {
                true => Err(misnamed(self.names, scores)),
                false => Ok(self.clone()),
            };
        };
        places.reverse();
        let size = |axis| {
            places.iter().position(|&own| own == axis).map_or(1, |own| self.tensor.sizes()[own])
        };
        let sizes: Axes = (0..scores.len()).map(size).collect();
        Ok(Self {
            tensor: self
                .tensor
                .clone()
                .permute(&Axes::ranking(&places).signed())?
                .reshape(&sizes)?,
            names: &[],
        })
    }
}

/// Which keys each query attends to. The default lets all attend to all.
///
/// Its parts add up. Each broadcasts to the scores, `[.., queries, keys]`, which in a layer are
/// `[batch, heads, queries, keys]`. A query that is left with no key gives zeros.
///
/// A part whose axes all have [names](crate::dims) of the scores' is placed by those, in any order. If the queries and the keys share
/// a name, a part that has it once is about the keys.
///
/// Any other part that leaves out axes is refused if its first could as well be the batch: `[batch, keys]` cannot be told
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
    terms: Vec<Term>,
    /// The same, as `[batch, keys]`.
    key_terms: Vec<Term>,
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
    /// Each query attends to every key, until another method says otherwise.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each query attends to the keys up to its own position.
    ///
    /// If there are fewer queries than keys, as with a cache of keys, the queries are the last positions.
    #[doc(alias = "is_causal")]
    pub fn causal() -> Self {
        Self { causal: true, ..Self::default() }
    }

    /// A query attends only to the keys where `allowed` is true. PyTorch's layers take the opposite.
    #[must_use]
    pub fn allowing(mut self, allowed: impl MaskTensor<bool>) -> Self {
        self.terms.push(allowed.term());
        self
    }

    /// Adds `bias` to the scores. It gets a gradient, if it is tracked.
    #[must_use]
    pub fn adding<E: Float>(mut self, bias: impl MaskTensor<E>) -> Self {
        self.terms.push(bias.term());
        self
    }

    /// No query attends to the keys where `is_padding`, `[batch, keys]`, is true.
    #[must_use]
    #[doc(alias = "key_padding_mask")]
    pub fn ignoring_keys<B: Dim, S: Dim>(mut self, is_padding: &Tensor<(B, S), bool>) -> Self {
        self.key_terms.push((!is_padding).term());
        self
    }

    /// The same mask with its named parts placed on the axes of `Scores`.
    #[track_caller]
    pub(crate) fn for_scores<Scores: Shape>(&self) -> Cow<'_, Self> {
        or_panic(self.placed(Scores::NAMES))
    }

    fn placed(&self, scores: &[Option<&str>]) -> Result<Cow<'_, Self>> {
        let Some(&[batch, .., keys]) =
            Some(scores).filter(|names| names.iter().any(Option::is_some))
        else {
            return Ok(Cow::Borrowed(self));
        };
        if let Some(odd) =
            self.key_terms.iter().find(|term| term.names.iter().zip(&[batch, keys]).any(clash))
        {
            return Err(misnamed(odd.names, scores));
        }
        let terms = self.terms.iter().map(|term| term.placed(scores)).collect::<Result<_>>()?;
        Ok(Cow::Owned(Self { terms, key_terms: self.key_terms.clone(), causal: self.causal }))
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
        let mut terms = Vec::from_iter(self.terms.iter().map(|term| term.tensor.clone()));
        terms.iter().try_for_each(|term| check_batch(&term.sizes(), &sizes))?;
        for Term { tensor: term, .. } in &self.key_terms {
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
