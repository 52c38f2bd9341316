//! The window of a transposed convolution, which makes an axis longer.

use core::ops::Add;

use typenum::{IsLess, Le, Max, Maximum, Sum, U1};

use super::formula::{
    Balance, Centring, Pace, ValidDilation, ValidKernel, ValidStride, evaluation, refusal,
};
use super::number::{Answer, ClassOf, HasClass, No, Of, ToAnswer, ToNumber, Yes};
use super::window::{OneWindow, one_window, slides};
use super::{Const, Dim, Resize, Resized, Scale, Slide, Window, WindowSizes};

/// The window of a transposed convolution or of an unpool along one axis: kernel size, stride,
/// padding, output padding and dilation.
///
/// It makes a size `n` into `(n - 1) * S - 2 * P + D * (K - 1) + OP + 1`. Where that is `n * S`,
/// generic code needs the same bound as for upsampling, [`Resize<Scale<S>>`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TransposedWindow<
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    const OP: usize = 0,
    const D: usize = 1,
>;

one_window! {
    TransposedWindow<K, S, P, OP, D> = with_padding(P).with_output_padding(OP);
}

// What the forward window gains, this one loses.
impl<Gain, Loss, const K: usize, const S: usize, const P: usize, const OP: usize, const D: usize>
    Balance for TransposedWindow<K, S, P, OP, D>
where
    Window<K, S, P, D>: Balance<Gain = Loss, Loss = Gain>,
    Const<S>: ToNumber,
    Const<OP>: ToNumber,
    Gain: Add<Of<OP>, Output: Add<U1>>,
    Loss: Add<Of<S>>,
{
    type Gain = Sum<Sum<Gain, Of<OP>>, U1>;
    type Loss = Sum<Loss, Of<S>>;
}

impl<const K: usize, const S: usize, const P: usize, const OP: usize, const D: usize> Pace
    for TransposedWindow<K, S, P, OP, D>
where
    Const<S>: ToNumber,
{
    type Factor = Of<S>;
    type Divisor = U1;
}

slides!(SpreadCase: TransposedWindow<K, S, P, OP, D>);

pub trait SpreadCase<In, W, const S: usize> {
    type Out: Dim;
}
impl<In: Resize<Scale<S>>, W, const S: usize> SpreadCase<In, W, S> for Yes {
    type Out = Resized<In, Scale<S>>;
}
impl<In: Dim, W, Kind, const S: usize> SpreadCase<In, W, S> for No
where
    Const<S>: HasClass<Class: ValidStride<S, Checked<(In::IsNumber,)> = Kind>>,
    Kind: Spreads<In, W>,
{
    type Out = Kind::Out;
}

evaluation!(Spreads:
    "this window changes the generic size `{In}`, which needs a bound",
    "add `{In}: Slide<{R}>`"
);
refusal!(LeavesOutput<K, S, P> for TransposedWindow<K, S, P, OP, D>; usize:
    "a padding of {P} leaves nothing of what a kernel of size {K} and stride {S} makes of size {N}"
);

#[diagnostic::on_unimplemented(
    message = "a transposed convolution or an unpool cannot have the window `{Self}`",
    label = "in this layer's window",
    note = "use `TransposedWindow`"
)]
pub trait ForTransposed {}
impl<const K: usize, const S: usize, const P: usize, const OP: usize, const D: usize> ForTransposed
    for TransposedWindow<K, S, P, OP, D>
where
    Const<D>: ToNumber,
    Const<S>: ToNumber<Number: Max<Of<D>>>,
    Const<OP>: ToNumber<Number: IsLess<Maximum<Of<S>, Of<D>>, Output: ToAnswer>>,
    Answer<Le<Of<OP>, Maximum<Of<S>, Of<D>>>>: OutputPaddingAllowed<OP, S, D>,
{
}

#[diagnostic::on_unimplemented(
    message = "an output padding of {OP} must be less than the stride of {S} or the dilation of {D}",
    label = "in this layer's window"
)]
pub trait OutputPaddingAllowed<const OP: usize, const S: usize, const D: usize> {}
#[diagnostic::do_not_recommend]
impl<const OP: usize, const S: usize, const D: usize> OutputPaddingAllowed<OP, S, D> for Yes {}
