//! The shape of a matrix product.

use super::meet::{Given, Inner, Stack};
use super::{Const, Dim, Meet, Shape, assert};

/// A shape that can be multiplied by `Rhs` as a matrix, a vector or a batch of matrices.
///
/// One side may lack leading axes of the other's batch. Those that both have must be equal.
pub trait MatMul<Rhs>: Shape {
    /// The shape of the product.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<L, R, Checked, const M: usize, const N: usize> MatMul<R> for L
where
    L: Shape<Rank = Const<M>>,
    R: Shape<Rank = Const<N>>,
    Given<M, N>: RanksMultiply<M, N, Checked<L> = Checked>,
    Checked: Multiply<R>,
{
    type Out = Checked::Out;
    const CHECK: () = Checked::CHECK;
}

#[diagnostic::on_unimplemented(
    message = "cannot multiply a tensor of {M} axes by one of {N} axes",
    label = "ranks do not match",
    note = "each side needs at least one axis; `*` multiplies by a scalar"
)]
pub trait RanksMultiply<const M: usize, const N: usize> {
    type Checked<S>;
}

pub trait Multiply<Rhs> {
    type Out: Shape;
    const CHECK: ();
}

macro_rules! product {
    (
        $left:literal [$($a:ident)*] x $right:literal [$($b:ident)*] => [$($out:ty),*]
        where $($x:ident $role:ident $y:ident),*
    ) => {
        #[diagnostic::do_not_recommend]
        impl RanksMultiply<$left, $right> for Given<$left, $right> {
            type Checked<S> = S;
        }

        impl<$($a: Dim,)* $($b: Dim),*> Multiply<($($b,)*)> for ($($a,)*)
        where
            $($x: Meet<$y, $role>),*
        {
            type Out = ($($out,)*);
            const CHECK: () = { $(assert::same_size($x::SIZE, $y::SIZE);)* };
        }
    };
}

macro_rules! by_vector_or_matrix {
    ($($rank:literal [$($lead:ident)*])*) => {$(
        product!($rank [$($lead)* K] x 1 [J] => [$($lead),*] where K Inner J);
        product!($rank [$($lead)* K] x 2 [J N] => [$($lead,)* N] where K Inner J);
    )*};
}

/// Both sides have the `shared` axes of the batch, and one has the `own` axes before those.
macro_rules! by_batch {
    ($left:literal [$($own_a:ident)*] x $right:literal [$($own_b:ident)*] shared [$($a:ident $b:ident),*]) => {
        product!($left [$($own_a)* $($a)* M K] x $right [$($own_b)* $($b)* J N]
            => [$($own_a,)* $($own_b,)* $(<$a as Meet<$b, Stack>>::Common,)* M, N]
            where $($a Stack $b,)* K Inner J);
    };
}

macro_rules! vector_or_matrix_by_batch {
    ($($rank:literal [$($lead:ident)*])*) => {$(
        product!(1 [K] x $rank [$($lead)* J N] => [$($lead,)* N] where K Inner J);
        by_batch!(2 [] x $rank [$($lead)*] shared []);
    )*};
}

macro_rules! two_batches {
    ($($rank:literal $shared:tt $(, $larger:literal $own:tt)*;)*) => {$(
        by_batch!($rank [] x $rank [] shared $shared);
        $(
            by_batch!($larger $own x $rank [] shared $shared);
            by_batch!($rank [] x $larger $own shared $shared);
        )*
    )*};
}

by_vector_or_matrix!(1 [] 2 [A] 3 [A B] 4 [A B C] 5 [A B C D] 6 [A B C D E]);
vector_or_matrix_by_batch!(3 [A] 4 [A B] 5 [A B C] 6 [A B C D]);
two_batches! {
    3 [A0 B0], 4 [A], 5 [A B], 6 [A B C];
    4 [A0 B0, A1 B1], 5 [A], 6 [A B];
    5 [A0 B0, A1 B1, A2 B2], 6 [A];
    6 [A0 B0, A1 B1, A2 B2, A3 B3];
}
