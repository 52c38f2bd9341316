//! The temporal, spatial and volumetric convolutions, plain and full.

use super::call::{Call, call};
use super::convolution::Convolution;
use super::{Spatial, Volumetric};
use crate::ops::conv::windows::Role;
use crate::shape::WindowSizes;
use crate::{DynTensor, Float, Result};

macro_rules! convolutions {
    ($(
        $(#[$doc:meta])*
        $forward:ident $backward:ident $accumulate:ident
        ($($argument:ident: $type:ty),*) sized by $sized_by:literal = $role:ident $windows:expr;
    )*) => {$(
        call! {
            $(#[$doc])*
            $forward(
                output: &mut DynTensor<E>, weight: &DynTensor<E>, bias: Option<&DynTensor<E>>, $($argument: $type),*
            ) sized by $sized_by fills output = |x| {
                Ok([Convolution { role: Role::$role, windows: &$windows }.output(x, weight, bias)?])
            }
        }
        call! {
            backward of $forward: $backward(
                grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, weight: &DynTensor<E>, $($argument: $type),*
            ) sized by $sized_by fills grad_input = |x| {
                Ok([Convolution { role: Role::$role, windows: &$windows }.grad_input(x, grad_output, weight)?])
            }
        }

        #[doc = concat!("Adds `scale` times the gradients of the weight and the bias for [`", stringify!($forward), "`]")]
        /// to `grad_weight` and `grad_bias`, which must have their shapes.
        ///
        /// # Errors
        /// If an argument is [bad](super#errors).
        pub fn $accumulate<E: Float>(
            input: &DynTensor<E>,
            grad_output: &DynTensor<E>,
            grad_weight: &mut DynTensor<E>,
            grad_bias: Option<&mut DynTensor<E>>,
            $($argument: $type,)*
            scale: f64,
        ) -> Result<()> {
            let convolution = Convolution { role: Role::$role, windows: &$windows };
            Call { name: stringify!($accumulate), sized_by: $sized_by }
                .finish(input, || convolution.accumulate([input, grad_output], (grad_weight, grad_bias), scale))
        }
    )*};
}

convolutions! {
    /// Convolves `[batch,] frames, features` along the frames.
    ///
    /// `weight` is `[outputs, kernel × features]`: each row has one frame after another.
    temporal_convolution_update_output
    temporal_convolution_update_grad_input
    temporal_convolution_acc_grad_parameters
    (kernel: usize, stride: usize) sized by "`weight`"
        = Conv [WindowSizes::new(kernel).with_stride(stride)];

    /// The transposed convolution of `[batch,] frames, features` along the frames.
    ///
    /// `weight` is `[features, kernel × outputs]`: each row has one frame after another.
    temporal_full_convolution_update_output
    temporal_full_convolution_update_grad_input
    temporal_full_convolution_acc_grad_parameters
    (kernel: usize, stride: usize, padding: usize, output_padding: usize) sized by "`stride`"
        = Transposed [WindowSizes::new(kernel).with_stride(stride).with_padding(padding).with_output_padding(output_padding)];

    /// Convolves `[batch,] channels, height, width`.
    ///
    /// `weight` is `[outputs, channels, kernel sizes..]`, or that as a matrix with a row per output.
    spatial_convolution_update_output
    spatial_convolution_update_grad_input
    spatial_convolution_acc_grad_parameters
    (kernel: Spatial, stride: Spatial, padding: Spatial) sized by "`padding`"
        = Conv kernel.windows(stride, padding);

    /// The transposed convolution of `[batch,] channels, height, width`.
    ///
    /// `weight` is `[channels, outputs, kernel sizes..]`. `output_padding` is THNN's `adj`.
    spatial_full_convolution_update_output
    spatial_full_convolution_update_grad_input
    spatial_full_convolution_acc_grad_parameters
    (kernel: Spatial, stride: Spatial, padding: Spatial, output_padding: Spatial) sized by "`stride`"
        = Transposed output_padding.apply(WindowSizes::with_output_padding, kernel.windows(stride, padding));

    /// Convolves `[batch,] channels, time, height, width`.
    ///
    /// `weight` is `[outputs, channels, kernel sizes..]`, or that as a matrix with a row per output.
    volumetric_convolution_update_output
    volumetric_convolution_update_grad_input
    volumetric_convolution_acc_grad_parameters
    (kernel: Volumetric, stride: Volumetric, padding: Volumetric) sized by "`padding`"
        = Conv kernel.windows(stride, padding);

    /// The transposed convolution of `[batch,] channels, time, height, width`.
    ///
    /// `weight` is `[channels, outputs, kernel sizes..]`. `output_padding` is THNN's `adj`.
    volumetric_full_convolution_update_output
    volumetric_full_convolution_update_grad_input
    volumetric_full_convolution_acc_grad_parameters
    (kernel: Volumetric, stride: Volumetric, padding: Volumetric, output_padding: Volumetric) sized by "`stride`"
        = Transposed output_padding.apply(WindowSizes::with_output_padding, kernel.windows(stride, padding));
}
