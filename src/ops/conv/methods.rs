//! The public methods of the convolutions.

use crate::shape::{
    Const, ConvTbcInput, Convolve, ConvolveTransposed, Dim, OneWindow, Shape, WindowSizes, Windows,
};
use crate::{DynTensor, Float, Result, Tensor};

impl<E: Float> DynTensor<E> {
    /// Convolves `[batch,] channels, ..` over its last axes, one for each of `windows`.
    ///
    /// `weight` is `[outputs, channels / groups, kernel sizes..]` and `bias` is `[outputs]`.
    ///
    /// # Errors
    /// If there are not one to three windows, one does not fit, or the shapes do not agree.
    #[doc(alias = "conv1d", alias = "conv2d", alias = "conv3d")]
    pub fn conv(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        windows: &[WindowSizes],
        groups: usize,
    ) -> Result<Self> {
        let bias = bias.map(|bias| bias.raw.clone());
        self.raw.clone().conv(weight.raw.clone(), bias, windows, groups).map(Self::from_raw)
    }

    /// Spreads each pixel over a window of the output: the gradient of [`conv`](Self::conv).
    ///
    /// `weight` is `[channels, outputs / groups, kernel sizes..]` and `bias` is `[outputs]`.
    ///
    /// # Errors
    /// As for [`conv`](Self::conv), and if an output padding is too large.
    #[doc(alias = "conv_transpose1d", alias = "conv_transpose2d", alias = "conv_transpose3d")]
    pub fn conv_transpose(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        windows: &[WindowSizes],
        groups: usize,
    ) -> Result<Self> {
        let (x, bias) = (self.raw.clone(), bias.map(|bias| bias.raw.clone()));
        x.conv_transpose(weight.raw.clone(), bias, windows, groups).map(Self::from_raw)
    }

    /// Convolves `[time, batch, channels]` along time. `weight` is `[kernel size, channels, outputs]`.
    ///
    /// # Errors
    /// If the window does not fit, or the shapes do not agree.
    pub fn conv_tbc(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        window: WindowSizes,
    ) -> Result<Self> {
        let bias = bias.map(|bias| bias.raw.clone());
        self.raw.clone().conv_tbc(weight.raw.clone(), bias, window).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Convolves `[batch,] channels, ..` over its last axes, one for each of `windows`, in `G` groups.
    ///
    /// `weight` is `[outputs, channels / G, kernel sizes..]`. The layer is [`Conv`](crate::nn::Conv).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, weight) = (Tensor::<s![1, 3, 32, 32]>::zeros(), Tensor::<s![8, 3, 5, 5]>::zeros());
    /// let y: Tensor<s![1, 8, 14, 14]> = x.conv(&weight, None, [Window::<5, 2>; 2], Const::<1>);
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size does not fit.
    #[track_caller]
    #[doc(alias = "conv1d", alias = "conv2d", alias = "conv3d")]
    pub fn conv<K: Shape, W: Windows, const G: usize>(
        &self,
        weight: &Tensor<K, E>,
        bias: Option<&Tensor<(S::Channels,), E>>,
        _windows: W,
        _groups: Const<G>,
    ) -> Tensor<<S as Convolve<K, W, G>>::Out, E>
    where
        S: Convolve<K, W, G>,
    {
        let () = S::CHECK;
        let bias = bias.map(|bias| bias.raw().clone());
        Tensor::from_op(self.raw().clone().conv(weight.raw().clone(), bias, W::SIZES, G))
    }

    /// Spreads each pixel over a window of the output: the gradient of [`conv`](Self::conv).
    ///
    /// `weight` is `[channels, outputs / G, kernel sizes..]`. The layer is
    /// [`ConvTranspose`](crate::nn::ConvTranspose).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, weight) = (Tensor::<s![4, 10]>::zeros(), Tensor::<s![4, 3, 3]>::zeros());
    /// let windows = [TransposedWindow::<3, 2, 1, 1>];
    /// let y: Tensor<s![6, 20]> = x.conv_transpose(&weight, None, windows, Const::<2>);
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size does not fit.
    #[track_caller]
    #[doc(alias = "conv_transpose1d", alias = "conv_transpose2d", alias = "conv_transpose3d")]
    pub fn conv_transpose<K: Shape, W: Windows, const G: usize>(
        &self,
        weight: &Tensor<K, E>,
        bias: Option<&Tensor<(S::Channels,), E>>,
        _windows: W,
        _groups: Const<G>,
    ) -> Tensor<<S as ConvolveTransposed<K, W, G>>::Out, E>
    where
        S: ConvolveTransposed<K, W, G>,
    {
        let () = S::CHECK;
        let bias = bias.map(|bias| bias.raw().clone());
        Tensor::from_op(self.raw().clone().conv_transpose(weight.raw().clone(), bias, W::SIZES, G))
    }

    /// Convolves `[time, batch, channels]` along time. The layer is [`ConvTbc`](crate::nn::ConvTbc).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, weight) = (Tensor::<s![50, 2, 4]>::zeros(), Tensor::<s![3, 4, 8]>::zeros());
    /// let y: Tensor<s![48, 2, 8]> = x.conv_tbc(&weight, None, Window::<3>);
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size does not fit.
    #[track_caller]
    pub fn conv_tbc<W: OneWindow, I: Dim, O: Dim>(
        &self,
        weight: &Tensor<(W::Kernel, I, O), E>,
        bias: Option<&Tensor<(O,), E>>,
        _window: W,
    ) -> Tensor<<S as ConvTbcInput<I, W>>::Out<O>, E>
    where
        S: ConvTbcInput<I, W>,
    {
        let () = S::CHECK;
        let bias = bias.map(|bias| bias.raw().clone());
        Tensor::from_op(self.raw().clone().conv_tbc(weight.raw().clone(), bias, W::SIZES))
    }
}
