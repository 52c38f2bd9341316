//! The types of what goes into a plan and comes out of it.

use std::fmt::{self, Debug, Display};
use std::marker::PhantomData;

use self::sealed::{Expected, Leaf, Leaves};
use crate::autograd::bundle::for_each_tuple;
use crate::autograd::bundle::sealed::Fixed;
use crate::error::or_panic;
use crate::runtime::{PlanElement, bytes_of, values_of};
use crate::shape::OneElement;
use crate::{Const, Element, Shape, Tensor};

/// What a plan can take and return: a [`Tensor`], or an array of any length or a tuple of up to twelve such things.
///
/// The elements may be of any type but `f16` and `bf16`.
#[diagnostic::on_unimplemented(
    message = "a plan takes and returns tensors, and tuples and arrays of them, not `{Self}`"
)]
pub trait Tensors: Fixed {
    /// The same with a [`View`] for each tensor.
    type Views<'a>;

    #[doc(hidden)]
    fn views<'a>(leaves: &mut impl Iterator<Item = (&'a [usize], &'a [u8])>) -> Self::Views<'a>;

    #[doc(hidden)]
    fn push_types(types: &mut Vec<Expected>);
}

/// Borrowed data for a plan whose input is `X`.
///
/// For a tensor that is a tensor of its type, nested arrays of its static shape, or a slice, array
/// or vector of its elements in row-major order. For a tuple it is a tuple of those, and for an array an array of
/// those or a reference to an array of tensors.
#[diagnostic::on_unimplemented(
    message = "a plan of `{X}` cannot run on `{Self}`",
    note = "pass a reference to a tensor of that type, or to a slice or array of its elements"
)]
pub trait Feed<X>: Leaves<X> {}

pub(super) mod sealed {
    use crate::tensor::RawTensor;

    /// What a tensor's type says of it.
    #[derive(Debug)]
    pub struct Expected {
        pub dtype: crate::DType,
        pub sizes: &'static [Option<usize>],
        pub names: &'static [Option<&'static str>],
        pub accepts: fn(&[usize]) -> bool,
    }

    #[derive(Clone, Copy, Debug)]
    pub enum Leaf<'a> {
        Tensor(&'a RawTensor),
        Bytes(&'a [u8]),
    }

    pub trait Leaves<X>: Sync {
        const COUNT: usize = 1;
        fn leaf(&self, index: usize) -> Leaf<'_>;
    }
}

impl<S: Shape, E: Element + PlanElement> Tensors for Tensor<S, E> {
    type Views<'a> = View<'a, S, E>;

    fn views<'a>(leaves: &mut impl Iterator<Item = (&'a [usize], &'a [u8])>) -> View<'a, S, E> {
        let (sizes, bytes) = leaves.next().expect("there is a leaf for each tensor");
        View { sizes, values: values_of(bytes), shape: PhantomData }
    }

    fn push_types(types: &mut Vec<Expected>) {
        let accepts = |sizes: &[usize]| S::from_sizes(sizes).is_some();
        types.push(Expected { dtype: E::DTYPE, sizes: S::SIZES, names: S::NAMES, accepts });
    }
}

impl<T: Tensors, const N: usize> Tensors for [T; N] {
    type Views<'a> = [T::Views<'a>; N];

    fn views<'a>(leaves: &mut impl Iterator<Item = (&'a [usize], &'a [u8])>) -> Self::Views<'a> {
        std::array::from_fn(|_| T::views(leaves))
    }

    fn push_types(types: &mut Vec<Expected>) {
        (0..N).for_each(|_| T::push_types(types));
    }
}

#[diagnostic::do_not_recommend]
impl<T, F: Feed<T>, const N: usize> Feed<[T; N]> for [F; N] {}
impl<T, F: Leaves<T>, const N: usize> Leaves<[T; N]> for [F; N] {
    const COUNT: usize = N * F::COUNT;

    fn leaf(&self, index: usize) -> Leaf<'_> {
        self[index / F::COUNT].leaf(index % F::COUNT)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Shape, E: Element, const N: usize> Feed<[Tensor<S, E>; N]> for &[Tensor<S, E>; N] {}
impl<S: Shape, E: Element, const N: usize> Leaves<[Tensor<S, E>; N]> for &[Tensor<S, E>; N] {
    const COUNT: usize = N;

    fn leaf(&self, index: usize) -> Leaf<'_> {
        Leaf::Tensor(self[index].raw())
    }
}

impl<S: Shape, E: Element> Feed<Tensor<S, E>> for &Tensor<S, E> {}
impl<S: Shape, E: Element> Leaves<Tensor<S, E>> for &Tensor<S, E> {
    fn leaf(&self, _: usize) -> Leaf<'_> {
        Leaf::Tensor(self.raw())
    }
}

macro_rules! slices {
    ($([$($generics:tt)*] $data:ty, $shape:ty => $($flatten:ident)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<E: PlanElement, $($generics)*> Feed<Tensor<$shape, E>> for &$data {}
        impl<E: PlanElement, $($generics)*> Leaves<Tensor<$shape, E>> for &$data {
            fn leaf(&self, _: usize) -> Leaf<'_> {
                Leaf::Bytes(bytes_of::<E>(&self[..]$(.$flatten())*))
            }
        }
    )*};
}

slices! {
    [S] [E], S =>;
    [S] Vec<E>, S =>;
    [S, const N: usize] [E; N], S =>;
    [const A: usize, const B: usize] [[E; B]; A], (Const<A>, Const<B>) => as_flattened;
    [const A: usize, const B: usize, const C: usize]
        [[[E; C]; B]; A], (Const<A>, Const<B>, Const<C>) => as_flattened as_flattened;
    [const A: usize, const B: usize, const C: usize, const D: usize]
        [[[[E; D]; C]; B]; A], (Const<A>, Const<B>, Const<C>, Const<D>) => as_flattened as_flattened as_flattened;
}

macro_rules! tuple {
    ($($part:ident $feed:ident $index:tt),*) => {
        impl<$($part: Tensors),*> Tensors for ($($part,)*) {
            type Views<'a> = ($($part::Views<'a>,)*);

            fn views<'a>(leaves: &mut impl Iterator<Item = (&'a [usize], &'a [u8])>) -> Self::Views<'a> {
                ($($part::views(leaves),)*)
            }

            fn push_types(types: &mut Vec<Expected>) {
                $($part::push_types(types);)*
            }
        }

        impl<$($part, $feed: Feed<$part>),*> Feed<($($part,)*)> for ($($feed,)*) {}
        impl<$($part, $feed: Leaves<$part>),*> Leaves<($($part,)*)> for ($($feed,)*) {
            const COUNT: usize = 0 $(+ $feed::COUNT)*;

            fn leaf(&self, index: usize) -> Leaf<'_> {
                $(let Some(index) = index.checked_sub($feed::COUNT) else { return self.$index.leaf(index) };)*
                unreachable!("{index} past the last input")
            }
        }
    };
}
for_each_tuple!(tuple);

/// An output or a state of a plan, borrowed until the next run.
pub struct View<'a, S, E = f32> {
    sizes: &'a [usize],
    values: &'a [E],
    shape: PhantomData<S>,
}

impl<S, E> Clone for View<'_, S, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S, E> Copy for View<'_, S, E> {}

impl<'a, S: Shape, E: Element> View<'a, S, E> {
    /// The elements in row-major order.
    pub fn as_slice(&self) -> &'a [E] {
        self.values
    }

    /// The size of each axis.
    pub fn sizes(&self) -> &'a [usize] {
        self.sizes
    }

    /// The shape as a value.
    pub fn shape(&self) -> S {
        S::from_sizes(self.sizes).expect("an output has the shape of its type")
    }

    /// The element at `index`, an array with one position per axis.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[track_caller]
    pub fn get(&self, index: S::Sizes) -> E {
        let positions = index.as_ref().iter().zip(self.sizes);
        assert!(
            positions.clone().all(|(at, size)| at < size),
            "index {index:?} is out of range for {:?}",
            self.sizes
        );
        self.values[positions.fold(0, |offset, (at, size)| offset * size + at)]
    }

    /// The only element.
    ///
    /// # Panics
    /// If `Dyn` sizes make it have none, or several.
    #[track_caller]
    pub fn item(&self) -> E
    where
        S: OneElement,
    {
        assert!(
            self.values.len() == 1,
            "item of {:?}: it must have exactly one element",
            self.sizes
        );
        self.values[0]
    }

    /// A copy of the elements.
    pub fn to_vec(&self) -> Vec<E> {
        self.values.to_vec()
    }

    /// A copy as a tensor.
    pub fn to_tensor(&self) -> Tensor<S, E> {
        or_panic(Tensor::from_vec_shaped(self.shape(), self.to_vec()))
    }
}

impl<S: Shape, E: Element> Display for View<'_, S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.to_tensor(), f)
    }
}

impl<S: Shape, E: Element> Debug for View<'_, S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.to_tensor(), f)
    }
}
