//! Tensors from and to Rust's nested arrays, and their elements by brackets.

use std::ops::{Index, IndexMut};

use crate::error::or_panic;
use crate::shape::{Const, Dim, Shape};
use crate::{DynTensor, Element, Tensor};

macro_rules! array_of {
    ($element:ty;) => { $element };
    ($element:ty; $size:ident $($rest:ident)*) => { [array_of!($element; $($rest)*); $size] };
}

macro_rules! filled_by {
    ($next:expr;) => { $next };
    ($next:expr; $size:ident $($rest:ident)*) => { std::array::from_fn(|_| filled_by!($next; $($rest)*)) };
}

macro_rules! nested_arrays {
    ($($($size:ident)* => $($flatten:ident)*;)*) => {$(
        impl<E: Element, $(const $size: usize),*> From<array_of!(E; $($size)*)> for Tensor<($(Const<$size>,)*), E> {
            fn from(values: array_of!(E; $($size)*)) -> Self {
                let values = values.as_slice()$(.$flatten())*;
                Self::from_fn(|position| values[position])
            }
        }

        impl<E: Element, $(const $size: usize),*> Tensor<($(Const<$size>,)*), E> {
            /// The elements as nested arrays, which are on the stack. For many, use [`to_vec`](Self::to_vec).
            #[track_caller]
            #[doc(alias = "tolist")]
            pub fn to_array(&self) -> array_of!(E; $($size)*) {
                let mut values = self.to_vec().into_iter();
                filled_by!(values.next().unwrap_or_default(); $($size)*)
            }
        }
    )*};
}

nested_arrays! {
    A =>;
    A B => as_flattened;
    A B C => as_flattened as_flattened;
    A B C D => as_flattened as_flattened as_flattened;
    A B C D F => as_flattened as_flattened as_flattened as_flattened;
    A B C D F G => as_flattened as_flattened as_flattened as_flattened as_flattened;
}

/// `x[[1, 2]]` is [`x.get([1, 2])`](Tensor::get).
impl<S: Shape, E: Element> Index<S::Sizes> for Tensor<S, E> {
    type Output = E;

    #[track_caller]
    fn index(&self, index: S::Sizes) -> &E {
        or_panic(self.as_dyn().element(index.as_ref()))
    }
}

/// `x[[1, 2]]` is [`x.get(&[1, 2])`](DynTensor::get), but panics where that returns an error.
impl<E: Element, const N: usize> Index<[usize; N]> for DynTensor<E> {
    type Output = E;

    #[track_caller]
    fn index(&self, index: [usize; N]) -> &E {
        or_panic(self.element(&index))
    }
}

impl<E: Element> DynTensor<E> {
    #[track_caller]
    fn element_mut(&mut self, index: &[usize]) -> &mut E {
        or_panic(self.element(index));
        let position =
            index.iter().zip(self.sizes()).fold(0, |position, (at, size)| position * size + at);
        &mut or_panic(self.as_mut_slice())[position]
    }
}

/// `x[[1, 2]] = 3.0` changes this tensor alone, as [`as_mut_slice`](Tensor::as_mut_slice) does.
impl<S: Shape, E: Element> IndexMut<S::Sizes> for Tensor<S, E> {
    #[track_caller]
    fn index_mut(&mut self, index: S::Sizes) -> &mut E {
        self.as_dyn_mut().element_mut(index.as_ref())
    }
}

impl<E: Element, const N: usize> IndexMut<[usize; N]> for DynTensor<E> {
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut E {
        self.element_mut(&index)
    }
}

/// A vector takes a plain number: `x[1]`.
impl<N: Dim, E: Element> Index<usize> for Tensor<(N,), E> {
    type Output = E;

    #[track_caller]
    fn index(&self, index: usize) -> &E {
        &self.as_dyn()[[index]]
    }
}

impl<N: Dim, E: Element> IndexMut<usize> for Tensor<(N,), E> {
    #[track_caller]
    fn index_mut(&mut self, index: usize) -> &mut E {
        self.as_dyn_mut().element_mut(&[index])
    }
}
