//! Convolution over one to three axes.
//!
//! The output and the two gradients are the three ways to solve one product of input, weight and
//! output gradient for one of them, so the derivatives of each are the other two.

use super::conv_compute;
use crate::kernel::geometry::Geometry;
use crate::shape::WindowSizes;
use crate::tensor::{Array, Axes, Backward, Call, Keeps, Op, RawTensor, with_float};
use crate::{DynTensor, Float, Result};

/// Inputs: images, weight and, optionally, bias.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conv {
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
}

/// Inputs: the output's gradient, and the weight.
#[derive(Debug)]
struct InputGradient(Conv);

/// Inputs: the images, and the output's gradient.
#[derive(Debug)]
struct WeightGradient(Conv);

/// The order in which the kernels read a weight's axes: taps, inputs, outputs.
pub(crate) fn weight_order(rank: usize) -> Axes {
    (2..rank).chain([1, 0]).collect()
}

impl Op for Conv {
    fn name(&self) -> &'static str {
        "conv"
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        with_float!(inputs[0].dtype(), |E| conv_compute::output::<E>(
            self,
            &inputs[0],
            &inputs[1],
            inputs.get(2)
        ))
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let all_but_channels = Axes::in_order(g.rank()).without(1);
        let g = g.channels_last()?;
        pass.give(2, |_| g.clone().sum_keep(all_but_channels)?.reshape(&[self.outputs]))?;
        pass.give(1, |pass| RawTensor::apply(WeightGradient(*self), [pass.input(0), g.clone()]))?;
        pass.give(0, |pass| RawTensor::apply(InputGradient(*self), [g, pass.input(1)]))
    }
}

impl Op for InputGradient {
    fn name(&self) -> &'static str {
        "conv's input gradient"
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        with_float!(inputs[0].dtype(), |E| conv_compute::input_gradient::<E>(
            &self.0, &inputs[0], &inputs[1]
        ))
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| RawTensor::apply(self.0, [g.clone(), pass.input(1)]))?;
        pass.give(1, |pass| RawTensor::apply(WeightGradient(self.0), [g, pass.input(0)]))
    }
}

impl Op for WeightGradient {
    fn name(&self) -> &'static str {
        "conv's weight gradient"
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        with_float!(inputs[0].dtype(), |E| conv_compute::weight_gradient::<E>(
            &self.0, &inputs[0], &inputs[1]
        ))
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| RawTensor::apply(InputGradient(self.0), [pass.input(1), g.clone()]))?;
        pass.give(1, |pass| RawTensor::apply(self.0, [pass.input(0), g]))
    }
}

impl RawTensor {
    pub(crate) fn conv(
        self,
        weight: Self,
        bias: Option<Self>,
        windows: &[WindowSizes],
        groups: usize,
    ) -> Result<Self> {
        self.with_windows("conv", windows, |x, geometry| {
            let refuse = |reason: String| x.refuse_with(&weight, "conv", reason);
            let kernel: Axes = windows.iter().map(|window| window.kernel).collect();
            let (outputs, per_group) = match *weight.sizes() {
                [outputs, per_group, ref rest @ ..] if outputs > 0 && *rest == *kernel => {
                    (outputs, per_group)
                }
                _ => {
                    return refuse(format!(
                        "the weight must be [outputs, inputs per group] and then {kernel:?}"
                    ));
                }
            };
            let inputs = x.sizes()[1];
            if groups == 0 || !outputs.is_multiple_of(groups) {
                return refuse(format!(
                    "{outputs} output channels do not split into {groups} equal groups"
                ));
            }
            if inputs != per_group.saturating_mul(groups) {
                return refuse(format!(
                    "the weight takes {} channels, but the input has {inputs}",
                    per_group.saturating_mul(groups)
                ));
            }
            if let Some(bias) = bias.as_ref().filter(|bias| *bias.sizes() != [outputs]) {
                return refuse(format!("the bias must be [{outputs}], not {:?}", bias.sizes()));
            }
            let tensors: Vec<_> = [x, weight].into_iter().chain(bias).collect();
            Self::apply(Conv { geometry, inputs, outputs, groups }, tensors)
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// Convolves `[batch,] channels, ..` over its last axes, one for each of `windows`.
    ///
    /// `weight` is `[outputs, channels / groups, kernel sizes..]` and `bias` is `[outputs]`. The
    /// typed form is the layer [`Conv`](crate::nn::Conv).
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
}
