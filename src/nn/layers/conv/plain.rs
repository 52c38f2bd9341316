//! The convolution layer.

use crate::kernels::conv::geometry::Span;
use crate::nn::layers::options::exact::Whole;
use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::param::fan_in_uniform;
use crate::nn::{Forward, Module, Param, Presence, With};
use crate::ops::conv::weight_order;
use crate::ops::conv::windows::Role;
use crate::shape::{
    Const, ConvInput, ConvInputOf, Product, Quotient, StaticDim, Window, WindowSizes, Windows,
};
use crate::tensor::{Few, RawTensor};
use crate::{Float, PadMode, Result, Tensor};

macro_rules! aliases {
    ($($(#[$doc:meta])* $name:ident $count:literal)*) => {$(
        $(#[$doc])*
        pub type $name<
            const I: usize,
            const O: usize,
            const K: usize,
            const S: usize = 1,
            const P: usize = 0,
            const D: usize = 1,
            const G: usize = 1,
            E = f32,
        > = Conv<I, O, [Window<K, S, P, D>; $count], G, E>;
    )*};
}

aliases! {
    /// [`Conv2d`] along one axis: it takes `[batch, I, length]`.
    Conv1d 1
    /// A 2d convolution from `I` channels to `O`, with the same window along height and width.
    ///
    /// The parameters after those are the kernel size, stride, padding, dilation and groups. It takes
    /// `[batch, I, height, width]`, with or without the batch.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let conv = Conv2d::<3, 16, 7, 2, 3>::init(&mut StdRng::seed_from_u64(0));
    /// let y: Tensor<s![1, 16, 16, 32]> = conv.forward(Tensor::<s![1, 3, 32, 64]>::zeros());
    /// ```
    Conv2d 2
    /// [`Conv2d`] along three axes: it takes `[batch, I, depth, height, width]`.
    Conv3d 3
}

/// A convolution from `I` channels to `O` in `G` groups, with one window per axis in `W`.
///
/// A window is a [`Window`], a [`SameWindow`](crate::shape::SameWindow) or an [`UnevenWindow`](crate::shape::UnevenWindow).
/// [`Conv1d`], [`Conv2d`] and [`Conv3d`] are short for the usual cases.
///
/// ```
/// use shapewise::prelude::*;
///
/// // A 10×4 kernel of stride 2, padded by 5 and by 1.
/// type First = Conv<1, 64, (Window<10, 2, 5>, Window<4, 2, 1>)>;
/// let conv = First::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![64, 25, 5]> = conv.forward(Tensor::<s![1, 49, 10]>::zeros());
/// ```
#[derive(Module, Clone, Debug)]
pub struct Conv<
    const I: usize,
    const O: usize,
    W: Windows,
    const G: usize = 1,
    E: Float = f32,
    B: Presence = With,
> {
    /// The filters, as `[O, I / G, kernel sizes..]`.
    #[module(init = |rng| Param::stored_in(&fan_in_uniform(Self::fan_in(), rng), &weight_order(W::SIZES.len() + 2)))]
    pub weight: Param<Weight<I, O, W, G>, E>,
    /// One number per output channel.
    #[module(init = |rng| B::make(|| Param::<(Const<O>,), E>::new(fan_in_uniform(Self::fan_in(), rng))))]
    pub bias: B::Of<Param<(Const<O>,), E>>,
    #[module(skip)]
    padding_mode: PadMode,
}

type Weight<const I: usize, const O: usize, W, const G: usize> =
    <W as Windows>::Weight<Const<O>, Quotient<Const<I>, Const<G>>>;

impl<const I: usize, const O: usize, W: Windows, const G: usize, E: Float, B: Presence>
    Conv<I, O, W, G, E, B>
{
    fn fan_in() -> usize {
        W::SIZES.iter().map(|window| window.kernel).product::<usize>() * I / G.max(1)
    }

    /// Sets what its padding is made of. The default is zeros.
    #[must_use]
    pub fn with_padding_mode(self, padding_mode: PadMode) -> Self {
        Self { padding_mode, ..self }
    }
}

fn convolve(
    x: RawTensor,
    (weight, bias): (&RawTensor, Option<&RawTensor>),
    (windows, groups): (&[WindowSizes], usize),
    mode: PadMode,
) -> Result<RawTensor> {
    let (weight, bias) = (weight.clone(), bias.cloned());
    if mode == PadMode::ZEROS {
        return x.conv(weight, bias, windows, groups);
    }
    let geometry = x.geometry("conv", Role::Conv, windows)?;
    let margin = |span: &Span| {
        span.padding.map(|amount| isize::try_from(amount).unwrap_or(isize::MAX)).into()
    };
    let margins: Few<_> = geometry.windows[3 - windows.len()..].iter().map(margin).collect();
    let windows: Few<_> = windows.iter().map(|window| window.with_padding(0)).collect();
    x.pad(&margins, mode)?.conv(weight, bias, &windows, groups)
}

impl<S, const I: usize, const O: usize, W: Windows, const G: usize, E: Float, B: Presence>
    Forward<Tensor<S, E>> for Conv<I, O, W, G, E, B>
where
    S: ConvInput<I, O, W, G>,
{
    type Output = Tensor<<S as ConvInput<I, O, W, G>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let parameters = (self.weight.raw(), raw_of::<B, _, _>(&self.bias));
        Tensor::from_op(convolve(x.into_raw(), parameters, (W::SIZES, G), self.padding_mode))
    }
}

/// [`Conv`] with dims for its channels and groups, which can be formulas or have names. [`layer!`](crate::layer) writes one.
#[derive(Module, Clone, Debug)]
pub struct ConvOf<
    I: StaticDim,
    O: StaticDim,
    W: Windows,
    G: StaticDim = Const<1>,
    E: Float = f32,
    B: Presence = With,
> {
    /// The filters, as `[O, I / G, kernel sizes..]`.
    #[module(init = |rng| Param::stored_in(&fan_in_uniform(Self::fan_in(), rng), &weight_order(W::SIZES.len() + 2)))]
    pub weight: Param<W::Weight<O, Quotient<I, G>>, E>,
    /// One number per output channel.
    #[module(init = |rng| B::make(|| Param::<(O,), E>::new(fan_in_uniform(Self::fan_in(), rng))))]
    pub bias: B::Of<Param<(O,), E>>,
    #[module(skip)]
    padding_mode: PadMode,
    #[module(flatten)]
    sizes: Whole<Product<Quotient<I, G>, Quotient<O, G>>>,
}

impl<I: StaticDim, O: StaticDim, W: Windows, G: StaticDim, E: Float, B: Presence>
    ConvOf<I, O, W, G, E, B>
{
    fn fan_in() -> usize {
        W::SIZES.iter().map(|window| window.kernel).product::<usize>() * I::default().size()
            / G::default().size().max(1)
    }

    /// Sets what its padding is made of. The default is zeros.
    #[must_use]
    pub fn with_padding_mode(self, padding_mode: PadMode) -> Self {
        Self { padding_mode, ..self }
    }
}

impl<
    S: ConvInputOf<I, W>,
    I: StaticDim,
    O: StaticDim,
    W: Windows,
    G: StaticDim,
    E: Float,
    B: Presence,
> Forward<Tensor<S, E>> for ConvOf<I, O, W, G, E, B>
{
    type Output = Tensor<S::Out<O>, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let parameters = (self.weight.raw(), raw_of::<B, _, _>(&self.bias));
        Tensor::from_op(convolve(
            x.into_raw(),
            parameters,
            (W::SIZES, G::default().size()),
            self.padding_mode,
        ))
    }
}
