//! How `rearrange!`, `einsum!` and the other patterns work out their types.
//!
//! Their code passes empty values from call to call, each of which stands for a dim or a list of dims. Method look-up can do what
//! no trait can: take the simplest result that the compiler can prove, and a formula if there is none.
#![cfg_attr(not(feature = "std"), allow(dead_code, reason = "tensors are the only user"))]

use core::marker::PhantomData;
use core::ops::Deref;

use super::assert_layout::{matches_pattern, splits_in_order};
use super::broadcast::BroadcastLists;
use super::list::{Append, FromList, Reverse, ToList};
use super::meet::{Given, Label};
use super::number::HasClass;
use super::split::{IntoParts, Split};
use super::{Const, Count, Dim, Dyn, Meet, Named, Product, Quotient, Shape, Sum, Times, Wide};

/// Stands for the dim or the list `T`.
#[derive(Debug)]
pub struct Type<T>(PhantomData<T>);

impl<T> Clone for Type<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Type<T> {}

#[doc(hidden)]
impl<T> Type<T> {
    pub const NEW: Self = Self(PhantomData);

    pub fn of(_: &T) -> Self {
        Self::NEW
    }

    pub fn after<D>(self, _: Type<D>) -> Type<(D, T)> {
        Type::NEW
    }

    pub fn after_all<L: Append<T>>(self, _: Type<L>) -> Type<L::List> {
        Type::NEW
    }

    pub fn reversed(self) -> Type<T::List>
    where
        T: Reverse,
    {
        Type::NEW
    }

    pub fn count(self) -> Type<<T::Shape as Count>::Out>
    where
        T: FromList<Shape: Count>,
    {
        Type::NEW
    }

    pub fn meet<D>(self, _: Type<D>) -> Type<T::Common>
    where
        T: Meet<D, Label>,
    {
        Type::NEW
    }

    pub fn broadcast<L>(self, _: Type<L>) -> Type<T::List>
    where
        T: BroadcastLists<L>,
    {
        Type::NEW
    }

    pub fn shape(self) -> PhantomData<T::Shape>
    where
        T: FromList,
    {
        PhantomData
    }

    /// For this axis and the size that it is given.
    pub fn check<D: Dim>(self, _: Type<D>) -> Rule<0, (T,), (D,)>
    where
        T: Dim,
    {
        const { matches_pattern::<(T,), (D,)>() };
        Rule(PhantomData)
    }

    /// For this axis, and the first and the last of the parts that it is split into.
    pub fn split<A: Dim, B: Dim>(self, _: Type<A>, _: Type<B>) -> Rule<0, (T,), (A, B)>
    where
        T: Dim,
    {
        const { splits_in_order::<(T,), (A, B)>() };
        Rule(PhantomData)
    }

    pub fn and<D>(self, _: Type<D>) -> Rule<0, T, D> {
        Rule(PhantomData)
    }
}

#[doc(hidden)]
impl<D, Rest> Type<(D, Rest)> {
    pub fn first(self) -> (Type<D>, Type<Rest>) {
        (Type::NEW, Type::NEW)
    }
}

/// A size that a pattern is given as a value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a size",
    note = "give a number, a `usize` or a dim"
)]
#[doc(hidden)]
pub trait IntoDim {
    type Dim: Dim;
    fn into_dim(self) -> Self::Dim;
}
#[diagnostic::do_not_recommend]
impl<D: Dim> IntoDim for D {
    type Dim = D;
    fn into_dim(self) -> D {
        self
    }
}
impl IntoDim for usize {
    type Dim = Dyn;
    fn into_dim(self) -> Dyn {
        Dyn(self)
    }
}

/// A shape of `N` axes or, if the pattern has an ellipsis, at least so many.
pub trait Matches<const N: usize, const ELLIPSIS: bool> {
    type List;
}

macro_rules! ranks {
    ($($ellipsis:literal $leaf:ident: $message:literal;)*) => {$(
        impl<S, Checked: ToList, const N: usize, const RANK: usize> Matches<N, $ellipsis> for S
        where
            S: Shape<Rank = Const<RANK>>,
            Given<RANK, N>: $leaf<RANK, N, Checked<S> = Checked>,
        {
            type List = Checked::List;
        }

        #[diagnostic::on_unimplemented(message = $message, label = "wrong number of axes")]
        pub trait $leaf<const RANK: usize, const N: usize> {
            type Checked<S>;
        }
    )*};
}

ranks! {
    false PatternHasRank: "this pattern has {N} axes, but the tensor has {RANK}";
    true PatternFitsRank: "this needs at least {N} axes, but the tensor has {RANK}";
}

macro_rules! fitting {
    ($($rank:literal: $($axes:literal)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl PatternHasRank<$rank, $rank> for Given<$rank, $rank> {
            type Checked<S> = S;
        }
        $(
            #[diagnostic::do_not_recommend]
            impl PatternFitsRank<$rank, $axes> for Given<$rank, $axes> {
                type Checked<S> = S;
            }
        )*
    )*};
}
fitting!(0: 0; 1: 0 1; 2: 0 1 2; 3: 0 1 2 3; 4: 0 1 2 3 4; 5: 0 1 2 3 4 5; 6: 0 1 2 3 4 5 6;);

/// The `N`th way to combine `A` and `B`. It dereferences to the next.
#[derive(Debug)]
pub struct Rule<const N: usize, A, B>(PhantomData<(A, B)>);

/// A size that is a plain number in the table, or `Dyn`.
pub trait Plain {}
impl<const N: usize> Plain for Const<N> where Self: HasClass {}
impl<const T: usize, const R: usize> Plain for Wide<T, R> {}
impl Plain for Dyn {}

macro_rules! rules {
    ($($rule:literal $method:ident [$($generics:tt)*] $a:ty, $b:ty $(where [$($applies:tt)*])? => $out:ty;)*) => {$(
        impl<$($generics)*> Rule<$rule, $a, $b> $(where $($applies)*)? {
            pub fn $method(&self) -> Type<$out> {
                Type::NEW
            }
        }
    )*};
}

rules! {
    0 times [D, H] H, Quotient<D, H> => D;
    1 times [D, H] Quotient<D, H>, H => D;
    2 times [D] Const<1>, D => D;
    3 times [D] D, Const<1> => D;
    4 times [A, B] A, B where [A: Plain + Times<B>, B: Plain] => <A as Times<B>>::Out;
    5 times [const N: usize] Dyn, Const<N> => Dyn;
    6 times [const N: usize] Const<N>, Dyn => Dyn;
    7 times [A, B] A, B => Product<A, B>;

    0 over [D, H] Product<H, D>, H => D;
    1 over [D, H] Product<D, H>, H => D;
    2 over [D] D, Const<1> => D;
    3 over [B] Dyn, B => Dyn;
    4 over [A] A, Dyn => Dyn;
    7 over [A, B] A, B => Quotient<A, B>;

    0 either [B] Dyn, B => B;
    1 either [A, B] A, B => A;
}

// The result is a parameter so that a remainder is an error. In the return type, it would make look-up go on to a formula.
impl<A: Plain, const N: usize> Rule<5, A, Const<N>>
where
    Const<N>: Plain,
{
    pub fn over<Out>(&self) -> Type<Out>
    where
        A: Split<N, IntoParts, Out = Out>,
    {
        Type::NEW
    }
}

/// Dims and shapes that the compiler knows not to be generic. A `Const` that the table lacks looks as a generic one does.
pub trait Concrete {}

macro_rules! concrete {
    ($rank:literal: $($dim:ident $_unused:ident),*) => {
        impl<$($dim: Concrete),*> Concrete for ($($dim,)*) {}
    };
}
concrete!(0:);
for_each_rank!(concrete);

impl<const N: usize> Concrete for Const<N> where Self: Plain {}
impl<const T: usize, const R: usize> Concrete for Wide<T, R> where (Const<T>, Const<R>): Concrete {}
impl Concrete for Dyn {}
impl<N: Declared, S: Concrete> Concrete for Named<N, S> {}
impl<A: Concrete, B: Concrete> Concrete for Sum<A, B> {}
impl<A: Concrete, B: Concrete> Concrete for Product<A, B> {}
impl<A: Concrete, B: Concrete> Concrete for Quotient<A, B> {}

/// A name that is not generic.
pub trait Declared {}
impl<N: super::Name<Bits: super::named::EqualBits<N::Bits>>> Declared for N {}

/// `known` gives the two shapes if they are not generic, and else two of no axes, which pass every check.
#[doc(hidden)]
impl<S: Concrete, T: Concrete> Rule<0, S, T> {
    pub fn known(&self) -> PhantomData<(S, T)> {
        PhantomData
    }
}

#[doc(hidden)]
impl<S: Concrete, T> Rule<0, S, T> {
    /// For a `T` that the macro saw to be numbers.
    pub fn known_as_written(&self) -> PhantomData<(S, T)> {
        PhantomData
    }
}

#[doc(hidden)]
impl<S, T> Rule<1, S, T> {
    pub fn known(&self) -> PhantomData<((), ())> {
        PhantomData
    }

    pub fn known_as_written(&self) -> PhantomData<((), ())> {
        PhantomData
    }
}

macro_rules! in_turn {
    ($($rule:literal)*) => {$(
        impl<A, B> Deref for Rule<$rule, A, B> {
            type Target = Rule<{ $rule + 1 }, A, B>;

            fn deref(&self) -> &Self::Target {
                &Rule(PhantomData)
            }
        }
    )*};
}
in_turn!(0 1 2 3 4 5 6);
