//! Windows that divide a size by their stride, rounding down.

use core::ops::Add;

use typenum::{Eq, IsEqual, Sum, U1};

use super::formula::{Balance, Pace, ValidStride, evaluation, refusal};
use super::number::{Answer, HasClass, No, Of, ToAnswer, ToNumber, Yes};
use super::{Const, Dim};

/// A dim that windows with `K = 2P + S` can downsample: a pool of `S`, or for `S` = 2 also a kernel
/// of 4 with padding 1.
///
/// All such windows give the one type [`Shrunk<Self, S>`](Shrunk), so a generic block can add a
/// pooled shortcut to a convolved path.
pub trait Shrink<const S: usize>: Dim {
    /// `Self / S`, rounded down.
    type Out: Dim;
}

/// The size of the axis `In` after any window with `K = 2P + S`.
pub type Shrunk<In, const S: usize> = <In as Shrink<S>>::Out;

impl<In: Dim, Kind, const S: usize> Shrink<S> for In
where
    Const<S>: HasClass<Class: ValidStride<S, Checked<(In::IsNumber,)> = Kind>>,
    Kind: Divides<In, By<S>>,
{
    type Out = Kind::Out;
}

/// The rule that stands for all those windows.
#[derive(Debug)]
pub struct By<const S: usize>;

impl<const S: usize> Balance for By<S>
where
    Const<S>: ToNumber,
{
    type Gain = U1;
    type Loss = Of<S>;
}

impl<const S: usize> Pace for By<S>
where
    Const<S>: ToNumber,
{
    type Factor = U1;
    type Divisor = Of<S>;
}

/// Whether this window, whose stride is `S`, follows that rule.
pub trait Tiling<const S: usize> {
    type Tiles;
}
impl<W: Balance, Ahead, Behind, const S: usize> Tiling<S> for W
where
    Const<S>: ToNumber,
    W::Gain: Add<Of<S>, Output = Ahead>,
    W::Loss: Add<U1, Output = Behind>,
    Ahead: IsEqual<Behind, Output: ToAnswer>,
{
    type Tiles = Answer<Eq<Sum<W::Gain, Of<S>>, Sum<W::Loss, U1>>>;
}

pub trait TilingCase<In, W, const S: usize> {
    type Out: Dim;
}
impl<In: Shrink<S>, W, const S: usize> TilingCase<In, W, S> for Yes {
    type Out = Shrunk<In, S>;
}

evaluation!(Divides:
    "this window changes the generic size `{In}`, which needs a bound",
    "add `{In}: Shrink<S>`, where `S` is the window's stride"
);

refusal!(LeavesOne<S> for By<S>; usize:
    "a window that divides a size by {S} does not fit in an input of size {N}"
);
