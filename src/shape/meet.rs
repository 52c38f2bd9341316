//! Two sizes that must be equal, and what the compiler says when they are not.
//!
//! A message can show plain numbers only if they are const parameters of the trait that fails. So
//! each role that a size can play has a trait `Agree<A, B>`, implemented where `A` is `B`.

use super::sealed::Sealed;
use super::{Const, Dim, Dyn, Shape, Wide};

/// A dim that may be as large as `Other`: the same number, name or formula, or a size that is checked later.
///
/// Every dim meets itself and [`Dyn`], so generic code rarely needs this bound. `Role` only
/// chooses the wording of the error.
#[diagnostic::on_unimplemented(
    message = "the sizes `{Self}` and `{Other}` must be equal here, but may differ",
    note = "use one parameter for both, or give one tensor the other's shape with `.fit::<s![..]>()`, which checks it later",
    note = "of the bounds that downsample, `Stride` rounds up and `Shrink` rounds down"
)]
pub trait Meet<Other, Role = Elementwise>: Sealed {
    /// The common size: the static one, if only one is static.
    type Common: Dim;
}

/// What the traits that can fail are implemented on. Were it the user's own shape or dim, rustc
/// would print the message of the outermost bound instead of theirs.
#[derive(Debug)]
pub struct Given<const A: usize, const B: usize>;

macro_rules! roles {
    ($($role:ident, $agree:ident: $message:literal $(, $note:literal)?;)*) => {
        $(
            #[derive(Debug)]
            pub struct $role;

            #[diagnostic::on_unimplemented(message = $message, label = "sizes do not match" $(, note = $note)?)]
            pub trait $agree<const A: usize, const B: usize> {}
            #[diagnostic::do_not_recommend]
            impl<const N: usize> $agree<N, N> for Given<N, N> {}
            // rustc quotes a trait's only impl in its errors, so here is a second, never used.
            #[diagnostic::do_not_recommend]
            impl $agree<1, 0> for Given<0, 1> {}

            impl<const A: usize, const B: usize> Meet<Const<B>, $role> for Const<A>
            where
                Given<A, B>: $agree<A, B>,
            {
                type Common = Self;
            }
        )*

        /// What lets a generic dim meet itself. A blanket impl would do too, but would overlap
        /// with the impl for two `Const`s, which is where the plain numbers come from.
        pub trait MeetsItself: Sized $(+ Meet<Self, $role, Common = Self> + Meet<Dyn, $role, Common = Self>)* {}
        impl<D> MeetsItself for D where D: Sized $(+ Meet<D, $role, Common = D> + Meet<Dyn, $role, Common = D>)* {}
    };
}

roles! {
    Elementwise, SizesAgree:
        "these tensors must have the same shape, but one has size {A} where the other has {B}",
        "shapes never broadcast by themselves: use the `broadcast_*` methods, or `broadcast!`";
    Stretching, SizesBroadcast: "cannot broadcast an axis of size {A} with one of size {B}",
        "counting from the last axis, the sizes must be equal, or one must be 1";
    Label, LabelsHaveOneSize: "one axis of this pattern has both the sizes {A} and {B}";
    Features, FeaturesAgree: "this layer takes {B} features, but its input has {A}";
    Channels, ChannelsAgree: "this layer takes {B} channels, but its input has {A}",
        "the axes are batch, channels, height, width";
    Inner, InnerSizesAgree: "cannot multiply a matrix of {A} columns by one of {B} rows";
    Stack, StacksAgree: "cannot multiply a batch of {A} matrices by a batch of {B}";
    Concat, OtherAxesAgree:
        "cannot concatenate tensors whose sizes on another axis are {A} and {B}",
        "only the axis that they are joined along may differ";
    Labels, LabelsAgree: "the scores have size {A} where their labels have {B}",
        "scores are `[batch, classes, ..]` and labels `[batch, ..]`: transpose `[batch, steps, classes]`";
    KernelSizes, KernelsAgree: "the weight has a kernel size of {A}, but its window has {B}";
    Columns, ColumnsAgree: "this fold takes {B} columns, one per window, but its input has {A}";
    Indices, IndicesAgree: "the values have size {A} where their indices have {B}";
    Grids, GridsAgree: "there are {A} images, but grids for {B}";
    Coordinates, CoordinatesAgree:
        "the points of this grid have {A} coordinates, but the images have {B} spatial axes";
    Affine, MatricesAgree: "these affine matrices have size {A} where the grid needs {B}",
        "they are [batch, 2, 3] for a 2d grid, and [batch, 3, 4] for a 3d one";
    Only, HasOneElement: "this needs a tensor of one element, but it has an axis of size {A}",
        "reduce it first, with `.sum()` or `.mean()`";
    Sides, SidesAgree: "this needs a square matrix, not one of {A} rows and {B} columns";
    Rows, RowsAgree: "cannot compare rows of {A} numbers with rows of {B}";
    Contracted, SummedAxesAgree: "cannot sum an axis of size {A} against one of size {B}";
    Components, HasThreeComponents: "a cross product needs an axis of size {B}, not {A}";
    Keys, KeysHaveValues: "there are {A} keys, but {B} values";
    Widths, WidthsAgree: "the queries are {A} wide, but the keys {B}";
    Samples, BatchesAgree: "one input is a batch of {A}, but another a batch of {B}";
    States, StatesAgree: "this state has size {A} where the layer needs {B}",
        "a layer's state is [layers × directions, batch, hidden], and a cell's [batch, hidden]; `zero_state` makes one";
    Frequencies, BinsAgree: "this spectrum has {A} bins, but a transform of that length has {B}",
        "`N` real samples have `N / 2 + 1` bins, and a spectrogram is `[.., bins, frames]`";
    Cached, CacheAgrees: "this cache has size {A} where its keys have {B}",
        "a cache is `[batch, heads of keys, steps, width of a head]`";
    Squeezed, SizeIsOne: "cannot squeeze an axis of size {A}: only one of size {B}";
}

/// The role of counts of repeats, whose ranks must agree but not their sizes.
#[derive(Debug)]
pub struct Repeats;

// The compiler cannot compare these, so `assert::same_size` does, or the op itself.
impl<const T: usize, const R: usize, Other, Role> Meet<Other, Role> for Wide<T, R> {
    type Common = Self;
}
impl<const T: usize, const R: usize, const N: usize, Role> Meet<Wide<T, R>, Role> for Const<N> {
    type Common = Self;
}

impl<Other: Dim, Role> Meet<Other, Role> for Dyn {
    type Common = Other;
}
impl<const N: usize, Role> Meet<Dyn, Role> for Const<N> {
    type Common = Self;
}

/// A shape whose dims [`Meet`] those of `Other`. In elementwise ops, either may have no axes.
#[diagnostic::on_unimplemented(
    message = "the shapes `{Self}` and `{Other}` must be equal here, but may differ",
    note = "use one parameter for both, or check them at run time with `.fit()`"
)]
pub trait SameShape<Other, Role = Elementwise>: Sealed {
    /// The common shape.
    type Common: Shape;
}

/// `Checked<S>` is `S`. Bounds that go through it stay silent when the ranks differ, so that one
/// mistake gives one error.
#[diagnostic::on_unimplemented(
    message = "these tensors must have the same number of axes, but they have {A} and {B}",
    label = "ranks do not match",
    note = "the `broadcast_*` methods take such tensors; `broadcast!` and `.unsqueeze()` add axes"
)]
pub trait RanksAgree<const A: usize, const B: usize, Role> {
    type Checked<S>;
}
#[diagnostic::do_not_recommend]
impl<Role, const N: usize> RanksAgree<N, N, Role> for Given<N, N> {
    type Checked<S> = S;
}

/// `Next` is `D`, once the compiler knows `Self`.
pub trait Precedes<D> {
    type Next;
}
impl<T, D> Precedes<D> for T {
    type Next = D;
}

/// Each pair of dims waits for the one before it, so that two swapped axes are one error.
macro_rules! same_shape {
    ($rank:literal: $($a:ident $b:ident),*) => {
        same_shape!(@chain $rank [] (); [C0 C1 C2 C3 C4 C5] $($a $b)*);
    };
    (@chain $rank:literal [$($done:tt)*] $before:ty; [$c:ident $($spare:ident)*] $a:ident $b:ident $($rest:ident)*) => {
        same_shape!(@chain $rank [$($done)* ($a $b $c $before)] <$a as Meet<$c, Role>>::Common; [$($spare)*] $($rest)*);
    };
    (@chain $rank:literal [$(($a:ident $b:ident $c:ident $before:ty))*] $last:ty; $spare:tt) => {
        impl<Other, Role, const RANK: usize, $($a: Meet<$c, Role>, $b, $c),*> SameShape<Other, Role> for ($($a,)*)
        where
            Other: Shape<Rank = Const<RANK>>,
            Given<$rank, RANK>: RanksAgree<$rank, RANK, Role, Checked<Other> = ($($b,)*)>,
            $($before: Precedes<$b, Next = $c>,)*
        {
            type Common = ($($a::Common,)*);
        }

        // A scalar fits any size, as `Dyn` does.
        #[diagnostic::do_not_recommend]
        impl RanksAgree<$rank, 0, Elementwise> for Given<$rank, 0> {
            type Checked<S> = ($(same_shape!(@any $a),)*);
        }
    };
    (@any $axis:ident) => { Dyn };
}

for_each_rank!(same_shape);

impl<Other: Shape, Role> SameShape<Other, Role> for () {
    type Common = Other;
}

/// A shape of one element: no axes, or only axes of size 1.
pub trait OneElement: Shape {}

macro_rules! one_element {
    ($rank:literal: $($dim:ident $_unused:ident),*) => {
        impl<$($dim: Dim + Meet<Const<1>, Only>),*> OneElement for ($($dim,)*) {}
    };
}

one_element!(0:);
for_each_rank!(one_element);
