//! Joining lists of tensors of one type.

use shapewise_macros::extension;

use crate::shape::{Const, Dyn, HasAxis, Shape, Unsqueeze};
use crate::{DynTensor, Element, Error, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// Joins `parts` along a new axis, which becomes the result's `axis`.
    ///
    /// # Errors
    /// If there are none, their shapes differ, or the result would have no such axis.
    pub fn stack<'a>(parts: impl IntoIterator<Item = &'a Self>, axis: isize) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().collect();
        let first = parts.first().ok_or_else(|| Error::op("stack", &[], "there are no tensors"))?;
        if let Some(odd) = parts.iter().find(|part| part.sizes() != first.sizes()) {
            return first.raw.refuse_with(&odd.raw, "stack", "the shapes must be equal");
        }
        first.composing("stack", &[], || {
            Self::concat(
                &parts.iter().map(|part| part.unsqueeze(axis)).collect::<Result<Vec<_>>>()?,
                axis,
            )
        })
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// [`stack`](Self::stack) for any number of tensors.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let steps = vec![Tensor::<s![3]>::ones(); 5];
    /// let sequence: Tensor<s![Dyn, 3]> = Tensor::stack_all::<0>(&steps);
    /// assert_eq!(sequence.sizes(), [5, 3]);
    /// ```
    ///
    /// # Panics
    /// If there are none, or `Dyn` sizes differ.
    #[track_caller]
    pub fn stack_all<const AXIS: isize>(parts: &[Self]) -> Tensor<S::Grown<Dyn>, E>
    where
        S: Unsqueeze<AXIS>,
    {
        Tensor::of(DynTensor::stack(parts.iter().map(Self::as_dyn), AXIS))
    }

    /// [`concat`](crate::Concat::concat) for any number of tensors.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let batches = vec![Tensor::<s![2, 3]>::ones(); 5];
    /// let all: Tensor<s![Dyn, 3]> = Tensor::concat_all::<0>(&batches);
    /// assert_eq!(all.sizes(), [10, 3]);
    /// ```
    ///
    /// # Panics
    /// If there are none, or `Dyn` sizes differ on another axis.
    #[track_caller]
    #[doc(alias = "cat")]
    pub fn concat_all<const AXIS: isize>(parts: &[Self]) -> Tensor<S::With<Dyn>, E>
    where
        S: HasAxis<AXIS>,
    {
        Tensor::of(DynTensor::concat(parts.iter().map(Self::as_dyn), AXIS))
    }
}

/// `Tensor::stack`, of `N` tensors.
#[extension(Stack)]
impl<S: Shape, E: Element, const N: usize> Tensor<S, E> {
    /// Joins an array of tensors along a new axis, which becomes the result's `AXIS`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, y) = (Tensor::from([1_i64, 2, 3]), Tensor::from([4, 5, 6]));
    /// assert_eq!(Tensor::stack::<1>([&x, &y]).to_array(), [[1, 4], [2, 5], [3, 6]]);
    /// ```
    ///
    /// # Panics
    /// If there are none, or `Dyn` sizes differ.
    #[track_caller]
    fn stack<const AXIS: isize>(parts: [&Self; N]) -> Tensor<S::Grown<Const<N>>, E>
    where
        S: Unsqueeze<AXIS>,
    {
        Tensor::of(DynTensor::stack(parts.map(Self::as_dyn), AXIS))
    }
}
