//! What recurrent layers and attention ask of their inputs' shapes.

use super::layer::{Known, RankOf};
use super::meet::{Cached, Features, Keys, Samples, States, Widths};
use super::split::{IntoHeads, Split};
use super::{Const, Dim, HasAxis, Meet, SameShape, Shape, Times, assert};

/// The shape `[batch, steps, I]`.
pub trait SequenceInput<const I: usize>: Shape {
    /// The number of sequences.
    type Batch: Dim;
    /// The length of each.
    type Steps: Dim;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, B: Dim, T: Dim, F, const I: usize> SequenceInput<I> for S
where
    Const<3>: RankOf<S, Checked = (B, T, F)>,
    F: Dim + Meet<Const<I>, Features>,
{
    type Batch = B;
    type Steps = T;
    const CHECK: () = assert::same_size(F::SIZE, Some(I));
}

/// The shape `[batch, I]`: one step of each sequence.
pub trait StepInput<const I: usize>: Shape {
    /// The number of sequences.
    type Batch: Dim;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, B: Dim, F, const I: usize> StepInput<I> for S
where
    Const<2>: RankOf<S, Checked = (B, F)>,
    F: Dim + Meet<Const<I>, Features>,
{
    type Batch = B;
    const CHECK: () = assert::same_size(F::SIZE, Some(I));
}

/// A [`SequenceInput`] whose width `D` splits into `HEADS`.
///
/// Code that is generic over `D` and `HEADS` needs the bound `Const<D>: Heads<HEADS>`.
pub trait AttentionInput<const D: usize, const HEADS: usize>: SequenceInput<D> {}

impl<S, Width, const D: usize, const HEADS: usize> AttentionInput<D, HEADS> for S
where
    S: SequenceInput<D> + Known<Then<Const<D>> = Width>,
    Width: Heads<HEADS>,
{
}

/// A width that splits into `HEADS` heads of attention.
pub trait Heads<const HEADS: usize>: Dim {}

impl<D: Split<HEADS, IntoHeads>, const HEADS: usize> Heads<HEADS> for D {}

/// The shape `[batch, keys, I]`, of the batch `B`: what a layer's queries attend to.
pub trait MemoryInput<B, const I: usize>: SequenceInput<I> {}

impl<S: SequenceInput<I, Batch: Meet<B, Samples>>, B, const I: usize> MemoryInput<B, I> for S {}

/// The shape of a cache, `[batch, heads, steps, width]`, for keys of that `Batch`, `Heads` and `Width`.
pub trait CacheOf<Batch, Heads, Width>: Shape {}

impl<S: Shape, B, H, T, W, Batch, Heads, Width> CacheOf<Batch, Heads, Width> for S
where
    Const<4>: RankOf<S, Checked = (B, H, T, W)>,
    B: Meet<Batch, Cached>,
    H: Meet<Heads, Cached>,
    W: Meet<Width, Cached>,
{
}

/// A number of keys for which there are `Values`.
pub trait KeysOf<Values>: Dim {}

impl<K: Dim + Meet<V, Keys>, V> KeysOf<V> for K {}

/// The shape of queries, `[.., queries, width]`, that can attend to keys of the shape `K` with values of `V`.
pub trait Attends<K, V>: Shape {
    /// `[.., queries, the values' width]`
    type Out: Shape;
    /// `[.., queries, keys]`
    type Weights: Shape;
}

impl<S, K, V, Checked, const RANK: usize> Attends<K, V> for S
where
    S: Shape<Rank = Const<RANK>> + HasAxis<-1, Dim: Meet<<K as HasAxis<-1>>::Dim, Widths>>,
    Const<RANK>: RankOf<K, Checked = Checked>,
    Checked: SharesBatch<S>,
    K: HasAxis<-1> + HasAxis<-2, Dim: KeysOf<<V as HasAxis<-2>>::Dim>>,
    V: HasAxis<-1> + HasAxis<-2>,
{
    type Out = S::With<<V as HasAxis<-1>>::Dim>;
    type Weights = S::With<<K as HasAxis<-2>>::Dim>;
}

/// Keys whose axes before the heads are those of the `Queries`.
pub trait SharesBatch<Queries> {}

macro_rules! batches {
    ($(($($a:ident $b:ident),*) [$($c:ident $d:ident),*];)*) => {$(
        impl<$($a: Meet<$b, Samples>, $b,)* $($c, $d),*> SharesBatch<($($a,)* $($c,)*)> for ($($b,)* $($d,)*) {}
    )*};
}

batches! {
    () [T S, W V];
    () [H G, T S, W V];
    (A0 B0) [H G, T S, W V];
    (A0 B0, A1 B1) [H G, T S, W V];
    (A0 B0, A1 B1, A2 B2) [H G, T S, W V];
}

/// A shape that a recurrent layer's state of the shape `Own` can have.
pub trait StateShape<Own>: Shape {}

impl<S: Shape + SameShape<Own, States>, Own> StateShape<Own> for S {}

/// A size that is there once for each of `DIRECTIONS`.
#[diagnostic::on_unimplemented(
    message = "a recurrent layer has 1 or 2 directions, not {DIRECTIONS}",
    note = "with 2, a generic size `{Self}` needs this bound"
)]
pub trait PerDirection<const DIRECTIONS: usize>: Dim {
    /// Their sum.
    type Out: Dim;
}

#[diagnostic::do_not_recommend]
impl<D: Dim> PerDirection<1> for D {
    type Out = D;
}

#[diagnostic::do_not_recommend]
impl<D: Times<Const<2>>> PerDirection<2> for D {
    type Out = <D as Times<Const<2>>>::Out;
}
