//! What pads, resizes, shuffles and grids ask of their input's shape.

use super::formula::ValidDivisor;
use super::layer::{GridRank, Known, RankOf};
use super::meet::{Affine, Coordinates, Given, Grids};
use super::number::HasClass;
use super::per_axis::{LengthenEach, PerAxis};
use super::planes::Stretched;
use super::split::{IntoBlocks, IntoPixels, Split};
use super::suffix::{Join, Suffix};
use super::{
    Const, Dim, DivisibleBy, Dyn, HasAxis, Meet, Named, Product, Quotient, Resize, SameShape,
    Scale, Shape, Sum, Times, Wide, assert,
};

/// A shape `[batch,] channels, ..` whose last axes can be given the new sizes `T`.
pub trait ResizeInput<T>: Shape {
    /// The shape with the new sizes.
    type Out: Shape;
}

impl<S: Shape + Stretched<T>, T> ResizeInput<T> for S {
    type Out = <S as Stretched<T>>::Out<S::Channels>;
}

/// A shape whose last axes can be padded by the margins `M`.
pub trait PadInput<M>: Shape {
    /// The shape with the margins.
    type Out: Shape;
}

impl<S, M, Head, Tail, Padded, const N: usize> PadInput<M> for S
where
    M: PerAxis<Count = Const<N>>,
    S: Shape + Suffix<N, Parts = (Head, Tail)>,
    Tail: LengthenEach<M::Tuple, Out = Padded>,
    Head: Join<Padded>,
{
    type Out = Head::Out;
}

/// A shape that ends in `C × R², H, W`.
pub trait PixelShuffleInput<const R: usize>: Shape {
    /// The shape that ends in `C, H × R, W × R`.
    type Out: Shape;
}

impl<S, Input, Head, C, H, W, Fewer, Higher, Wider, const R: usize, const AREA: usize>
    PixelShuffleInput<R> for S
where
    S: Shape,
    Const<R>: HasClass<Class: ValidDivisor<R, Checked<S> = Input>>,
    Input: Suffix<3, Parts = (Head, (C, H, W))>,
    Const<R>: Times<Const<R>, Out = Const<AREA>>,
    C: Split<AREA, IntoPixels, Out = Fewer>,
    H: Resize<Scale<R>, Out = Higher>,
    W: Resize<Scale<R>, Out = Wider>,
    Head: Join<(Fewer, Higher, Wider)>,
{
    type Out = Head::Out;
}

/// A shape that ends in `C, H × R, W × R`.
pub trait PixelUnshuffleInput<const R: usize>: Shape {
    /// The shape that ends in `C × R², H, W`.
    type Out: Shape;
}

impl<S, Input, Head, C, H, W, More, Lower, Narrower, const R: usize, const AREA: usize>
    PixelUnshuffleInput<R> for S
where
    S: Shape,
    Const<R>: HasClass<Class: ValidDivisor<R, Checked<S> = Input>>,
    Input: Suffix<3, Parts = (Head, (C, H, W))>,
    Const<R>: Times<Const<R>, Out = Const<AREA>>,
    C: Resize<Scale<AREA>, Out = More>,
    H: Split<R, IntoBlocks, Out = Lower>,
    W: Split<R, IntoBlocks, Out = Narrower>,
    Head: Join<(More, Lower, Narrower)>,
{
    type Out = Head::Out;
}

/// A shape `batch, channels, ..` whose channels split into `G` equal groups.
pub trait ChannelShuffleInput<const G: usize>: Shape {}

impl<S: HasAxis<1, Dim: Grouped<G>>, const G: usize> ChannelShuffleInput<G> for S {}

/// A `Const` needs the same bound as in a grouped convolution. Other dims are checked at run time.
pub trait Grouped<const G: usize> {}
impl<const N: usize, const G: usize> Grouped<G> for Const<N> where Self: DivisibleBy<G> {}
impl<const G: usize> Grouped<G> for Dyn {}
impl<N, S: Grouped<G>, const G: usize> Grouped<G> for Named<N, S> {}
impl<const T: usize, const R: usize, const G: usize> Grouped<G> for Wide<T, R> {}
impl<A, B, const G: usize> Grouped<G> for Sum<A, B> {}
impl<A, B, const G: usize> Grouped<G> for Product<A, B> {}
impl<A, B, const G: usize> Grouped<G> for Quotient<A, B> {}

/// A shape of 2d or 3d images that `grid_sample` can read at a grid of shape `G`.
pub trait GridInput<G>: Shape {
    /// The batch and the channels, and then the grid's spatial sizes.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, G, Input, Images: Shape, Grid, const RANK: usize> GridInput<G> for S
where
    G: Known<Then<S> = Input>,
    Input: Shape<Rank = Const<RANK>>,
    Given<RANK, 0>: RankHasGrid<RANK, Checked<S> = Images>,
    Images::Rank: GridRank<G, Checked = Grid>,
    Grid: GridOver<Images>,
{
    type Out = Grid::Out;
    const CHECK: () = Grid::CHECK;
}

#[diagnostic::on_unimplemented(
    message = "grids are for batches of 2d or 3d images, with 4 or 5 axes, but this has {RANK}",
    label = "wrong number of axes"
)]
pub trait RankHasGrid<const RANK: usize> {
    type Checked<S>;
}

pub trait GridOver<Images> {
    type Out: Shape;
    const CHECK: ();
}

/// A shape `[batch, N, N + 1]` of matrices, from which `affine_grid` makes a grid of the sizes `T`.
pub trait AffineInput<T>: Shape {
    /// The batch, `T`, and the `N` coordinates.
    type Out: Shape;
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape, T, Rank, B: Dim, Rows: Dim, Columns: Dim> AffineInput<T> for S
where
    T: GridSizes + Known<Then<Const<3>> = Rank>,
    Rank: RankOf<S, Checked = (B, Rows, Columns)>,
    (Rows, Columns): SameShape<T::Matrix, Affine>,
{
    type Out = T::Grid<B>;
    const CHECK: () = assert::same_shape(&[Rows::SIZE, Columns::SIZE], <T::Matrix as Shape>::SIZES);
}

#[diagnostic::on_unimplemented(
    message = "a grid has 2 or 3 sizes, such as `s![28, 28]`, not `{Self}`"
)]
pub trait GridSizes {
    type Matrix: Shape;
    type Grid<B: Dim>: Shape;
}

macro_rules! grids {
    ($rank:literal $count:literal $columns:literal: $($dim:ident $image:ident),*) => {
        #[diagnostic::do_not_recommend]
        impl RankHasGrid<$rank> for Given<$rank, 0> {
            type Checked<S> = S;
        }

        impl<A, B: Dim, C: Dim, N, $($dim: Dim, $image),*> GridOver<(A, C, $($image),*)>
            for (B, $($dim,)* N)
        where
            A: Dim + Meet<B, Grids>,
            N: Dim + Meet<Const<$count>, Coordinates>,
        {
            type Out = (<A as Meet<B, Grids>>::Common, C, $($dim),*);
            const CHECK: () = assert::same_shape(&[A::SIZE, N::SIZE], &[B::SIZE, Some($count)]);
        }

        #[diagnostic::do_not_recommend]
        impl<$($dim: Dim),*> GridSizes for ($($dim,)*) {
            type Matrix = (Const<$count>, Const<$columns>);
            type Grid<B: Dim> = (B, $($dim,)* Const<$count>);
        }
    };
}

grids!(4 2 3: Y H, X W);
grids!(5 3 4: Z D, Y H, X W);
