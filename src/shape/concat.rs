//! The shape of tensors joined along an axis.

use super::axis::{AxisOf, GapOf, Resolve};
use super::meet::{Concat, Given, RanksAgree};
use super::sealed::Sealed;
use super::{Const, Dim, Plus, SameShape, Shape, assert};

/// A tuple of two to four shapes that differ only along `AXIS`.
pub trait ConcatShapes<const AXIS: isize>: Sealed {
    /// Their common shape, with the sizes along `AXIS` added up.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

type Along<Index, S> = <Index as AxisOf<S>>::Dim;
type Across<Index, S> = <Index as AxisOf<S>>::Without;

impl<A, B, Checked, Index, Rest, Total, const AXIS: isize, const M: usize, const N: usize>
    ConcatShapes<AXIS> for (A, B)
where
    A: Shape<Rank = Const<M>>,
    B: Shape<Rank = Const<N>>,
    Given<M, N>: RanksAgree<M, N, Concat, Checked<B> = Checked>,
    Checked: Resolve<AXIS, Index = Index>,
    Index: AxisOf<A> + AxisOf<Checked> + GapOf<Rest>,
    Across<Index, A>: SameShape<Across<Index, Checked>, Concat, Common = Rest>,
    Along<Index, A>: Plus<Along<Index, Checked>, Out = Total>,
    Total: Dim,
{
    type Out = <Index as GapOf<Rest>>::Filled<Total>;
    const CHECK: () =
        assert::same_shape(Across::<Index, A>::SIZES, Across::<Index, Checked>::SIZES);
}

macro_rules! fold {
    ($(($($rest:ident)*))*) => {$(
        impl<A, B, $($rest,)* First, const AXIS: isize> ConcatShapes<AXIS> for (A, B, $($rest,)*)
        where
            (A, B): ConcatShapes<AXIS, Out = First>,
            (First, $($rest,)*): ConcatShapes<AXIS>,
        {
            type Out = <(First, $($rest,)*) as ConcatShapes<AXIS>>::Out;
            const CHECK: () = {
                let () = <(A, B)>::CHECK;
                <(First, $($rest,)*)>::CHECK
            };
        }
    )*};
}

fold!((C) (C D));
