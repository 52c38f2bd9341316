//! Several tensors as one argument.

use self::sealed::{Fixed, FromRaw, Leaves};
use crate::shape::Shape;
use crate::tensor::RawTensor;
use crate::{DynTensor, Element, Tensor};

/// A tensor, or a tuple, array or `Vec` of bundles, or a reference to one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor, or a tuple, array or `Vec` of them"
)]
pub trait Bundle: Leaves {
    /// The same, with a tensor for each reference to one.
    type Owned: Bundle<Owned = Self::Owned>;

    /// A bundle like this one, of the next of `leaves`.
    #[doc(hidden)]
    fn refill(&self, leaves: &mut dyn Iterator<Item = RawTensor>) -> Self::Owned;
}

/// A [`Tensor`] or a [`DynTensor`].
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tensor")]
pub trait AnyTensor: Bundle<Owned = Self> + FromRaw {}

pub(crate) mod sealed {
    use crate::tensor::RawTensor;

    #[doc(hidden)]
    pub trait Leaves {
        fn push_leaves(&self, leaves: &mut Vec<RawTensor>);

        fn leaves(&self) -> Vec<RawTensor> {
            let mut leaves = Vec::new();
            self.push_leaves(&mut leaves);
            leaves
        }
    }

    /// A tensor, or a tuple or array of such things, whose type says how many leaves it has.
    #[doc(hidden)]
    pub trait Fixed: Leaves + Sized {
        fn from_leaves(leaves: &mut dyn Iterator<Item = RawTensor>) -> Self;
    }

    #[doc(hidden)]
    pub trait FromRaw: Sized {
        fn wrap(raw: RawTensor) -> Self;
        fn unwrap_raw(self) -> RawTensor;
    }
}

macro_rules! tensors {
    ($([$($generics:tt)*] $tensor:ty;)*) => {$(
        impl<$($generics)*> AnyTensor for $tensor {}
        impl<$($generics)*> FromRaw for $tensor {
            fn wrap(raw: RawTensor) -> Self {
                Self::from_raw(raw)
            }

            fn unwrap_raw(self) -> RawTensor {
                DynTensor::from(self).raw
            }
        }
        impl<$($generics)*> Leaves for $tensor {
            fn push_leaves(&self, leaves: &mut Vec<RawTensor>) {
                leaves.push(self.clone().unwrap_raw());
            }
        }
        impl<$($generics)*> Bundle for $tensor {
            type Owned = Self;

            fn refill(&self, leaves: &mut dyn Iterator<Item = RawTensor>) -> Self {
                Self::from_leaves(leaves)
            }
        }

        impl<$($generics)*> Fixed for $tensor {
            fn from_leaves(leaves: &mut dyn Iterator<Item = RawTensor>) -> Self {
                Self::from_raw(leaves.next().expect("there is a leaf for each tensor"))
            }
        }
    )*};
}

tensors! {
    [S: Shape, E: Element] Tensor<S, E>;
    [E: Element] DynTensor<E>;
}

impl<B: Leaves + ?Sized> Leaves for &B {
    fn push_leaves(&self, leaves: &mut Vec<RawTensor>) {
        (**self).push_leaves(leaves);
    }
}
impl<B: Bundle + ?Sized> Bundle for &B {
    type Owned = B::Owned;

    fn refill(&self, leaves: &mut dyn Iterator<Item = RawTensor>) -> B::Owned {
        (**self).refill(leaves)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty => $owned:ty = |$items:ident, $refill:ident| $refilled:expr;)*) => {$(
        impl<B: Leaves, $($generics)*> Leaves for $list {
            fn push_leaves(&self, leaves: &mut Vec<RawTensor>) {
                self.iter().for_each(|item| item.push_leaves(leaves));
            }
        }
        impl<B: Bundle, $($generics)*> Bundle for $list {
            type Owned = $owned;

            fn refill(&self, leaves: &mut dyn Iterator<Item = RawTensor>) -> $owned {
                let ($items, $refill) = (self, |item: &B| item.refill(leaves));
                $refilled
            }
        }
    )*};
}

lists! {
    [] [B] => Vec<B::Owned> = |items, refill| items.iter().map(refill).collect();
    [] Vec<B> => Vec<B::Owned> = |items, refill| items.iter().map(refill).collect();
    [const N: usize] [B; N] => [B::Owned; N] = |items, refill| items.each_ref().map(refill);
}

impl<B: Fixed, const N: usize> Fixed for [B; N] {
    fn from_leaves(leaves: &mut dyn Iterator<Item = RawTensor>) -> Self {
        std::array::from_fn(|_| B::from_leaves(leaves))
    }
}

/// Calls a macro for each length of a tuple of tensors, with two type names and an index per part.
macro_rules! for_each_tuple {
    ($then:ident) => {
        $then!(A0 B0 0);
        $then!(A0 B0 0, A1 B1 1);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4, A5 B5 5);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4, A5 B5 5, A6 B6 6);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4, A5 B5 5, A6 B6 6, A7 B7 7);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4, A5 B5 5, A6 B6 6, A7 B7 7, A8 B8 8);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4, A5 B5 5, A6 B6 6, A7 B7 7, A8 B8 8, A9 B9 9);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4, A5 B5 5, A6 B6 6, A7 B7 7, A8 B8 8, A9 B9 9, A10 B10 10);
        $then!(A0 B0 0, A1 B1 1, A2 B2 2, A3 B3 3, A4 B4 4, A5 B5 5, A6 B6 6, A7 B7 7, A8 B8 8, A9 B9 9, A10 B10 10, A11 B11 11);
    };
}
pub(crate) use for_each_tuple;

macro_rules! tuple {
    ($($part:ident $_unused:ident $index:tt),*) => {
        impl<$($part: Leaves),*> Leaves for ($($part,)*) {
            fn push_leaves(&self, leaves: &mut Vec<RawTensor>) {
                $(self.$index.push_leaves(leaves);)*
            }
        }

        impl<$($part: Fixed),*> Fixed for ($($part,)*) {
            fn from_leaves(leaves: &mut dyn Iterator<Item = RawTensor>) -> Self {
                ($($part::from_leaves(leaves),)*)
            }
        }

        impl<$($part: Bundle),*> Bundle for ($($part,)*) {
            type Owned = ($($part::Owned,)*);

            fn refill(&self, leaves: &mut dyn Iterator<Item = RawTensor>) -> Self::Owned {
                ($(self.$index.refill(leaves),)*)
            }
        }
    };
}
for_each_tuple!(tuple);
