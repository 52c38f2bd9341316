//! Convolution over one to three axes.
//!
//! The output and the two gradients are the three ways to solve one product of input, weight and
//! output gradient for one of them, so the derivatives of each are the other two. The input's
//! gradient is also the transposed convolution.

use super::windows::Role;
use super::{backward, forward};
use crate::Result;
use crate::graph::Op;
use crate::graph::ir::TrainingOp;
use crate::graph::ir::geometry::windows_of;
use crate::kernels::conv::geometry::Geometry;
use crate::ops::layout::view::View;
use crate::shape::WindowSizes;
use crate::tensor::{Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, with_float};

/// Inputs: images, weight and, optionally, bias.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conv {
    pub geometry: Geometry,
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    /// How many of the user's groups are [interleaved](Self::interleaved) in each of these.
    pub lanes: usize,
}

/// Inputs: the output's gradient, the weight and, optionally, a bias.
#[derive(Debug)]
pub(crate) struct InputGradient(pub Conv);

/// Inputs: the images, and the output's gradient.
#[derive(Debug)]
pub(crate) struct WeightGradient(pub Conv);

/// The order in which the kernels read a weight's axes: taps, inputs, outputs.
pub(crate) fn weight_order(rank: usize) -> Axes {
    (2..rank).chain([1, 0]).collect()
}

impl Function for Conv {
    fn name(&self) -> &'static str {
        "conv"
    }

    fn traced(&self, x: Axes) -> Traced {
        Traced::Op(Op::Conv {
            windows: windows_of(&self.geometry, x.len(), Role::Conv),
            groups: self.groups,
        })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        with_float!(inputs[0].dtype(), |E| forward::output::<E>(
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
        let g = g.channels_last()?;
        pass.give(2, |_| g.clone().sum_by_channel())?;
        pass.give(1, |pass| RawTensor::apply(WeightGradient(*self), [pass.input(0), g.clone()]))?;
        pass.give(0, |pass| RawTensor::apply(InputGradient(*self), [g, pass.input(1)]))
    }
}

impl Function for InputGradient {
    fn name(&self) -> &'static str {
        "conv_transpose"
    }

    fn traced(&self, x: Axes) -> Traced {
        Traced::Op(Op::ConvTranspose {
            windows: windows_of(&self.0.geometry, x.len(), Role::Transposed),
            groups: self.0.groups,
        })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        with_float!(inputs[0].dtype(), |E| backward::input_gradient::<E>(
            &self.0,
            &inputs[0],
            &inputs[1],
            inputs.get(2)
        ))
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let g = g.channels_last()?;
        pass.give(2, |_| g.clone().sum_by_channel())?;
        pass.give(0, |pass| RawTensor::apply(self.0, [g.clone(), pass.input(1)]))?;
        pass.give(1, |pass| RawTensor::apply(WeightGradient(self.0), [g, pass.input(0)]))
    }
}

impl Function for WeightGradient {
    fn name(&self) -> &'static str {
        "conv's weight gradient"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Training(TrainingOp::ConvWeightGradient(self.0))
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        with_float!(inputs[0].dtype(), |E| backward::weight_gradient::<E>(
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

impl Conv {
    /// Checks the arguments of a convolution. For a transposed one, this is its reverse.
    pub fn checked(
        op: &'static str,
        role: Role,
        [x, weight]: [&RawTensor; 2],
        bias: Option<&RawTensor>,
        windows: &[WindowSizes],
        groups: usize,
    ) -> Result<Self> {
        let geometry = x.geometry(op, role, windows)?;
        let refuse = |reason: String| x.refuse_with(weight, op, reason);
        let (whole, split) =
            if role == Role::Transposed { ("input", "output") } else { ("output", "input") };
        let kernel: Axes = windows.iter().map(|window| window.kernel).collect();
        let (outputs, inputs) = match *weight.sizes() {
            [all, per_group, ref rest @ ..] if all > 0 && per_group > 0 && *rest == *kernel => {
                (all, per_group.saturating_mul(groups))
            }
            _ => {
                return refuse(format!(
                    "the weight must be [{whole}s, {split}s per group] and then {kernel:?}"
                ));
            }
        };
        if groups == 0 || !outputs.is_multiple_of(groups) {
            return refuse(format!(
                "{outputs} {whole} channels do not split into {groups} equal groups"
            ));
        }
        let (takes, gives) =
            if role == Role::Transposed { (outputs, inputs) } else { (inputs, outputs) };
        let channels = x.sizes()[x.rank() - windows.len() - 1];
        if channels != takes {
            return refuse(format!(
                "the weight takes {takes} channels, but the input has {channels}"
            ));
        }
        if let Some(bias) = bias.filter(|bias| *bias.sizes() != [gives]) {
            return refuse(format!("the bias must be [{gives}], not {:?}", bias.sizes()));
        }
        Ok(Self { geometry, inputs, outputs, groups, lanes: 1 })
    }
}

impl RawTensor {
    /// The sum of each channel of a batch.
    pub(crate) fn sum_by_channel(self) -> Result<Self> {
        let (channels, others) = (self.sizes()[1], Axes::in_order(self.rank()).without(1));
        self.sum_keep(others)?.reshape(&[channels])
    }

    pub(crate) fn conv(
        self,
        weight: Self,
        bias: Option<Self>,
        windows: &[WindowSizes],
        groups: usize,
    ) -> Result<Self> {
        let mut conv =
            Conv::checked("conv", Role::Conv, [&self, &weight], bias.as_ref(), windows, groups)?;
        self.with_batch(windows.len(), |mut x| {
            // Several filters for each channel fill the vectors as one for each copy of it.
            if groups > 1 && groups == conv.inputs && conv.outputs > groups {
                x = x.repeat_channels(conv.outputs / groups)?;
                (conv.inputs, conv.groups) = (conv.outputs, conv.outputs);
            }
            Self::apply(conv, [x, weight].into_iter().chain(bias))
        })
    }

    fn repeat_channels(self, times: usize) -> Result<Self> {
        let sizes = self.sizes();
        let column = self.unsqueeze(2)?;
        let (repeated, rank) = (column.sizes().with(2, times), column.rank());
        let channels_last = [0].into_iter().chain(3..rank).chain([1, 2]).collect();
        let copies = column.broadcast(&repeated)?.view(View::Arrange(channels_last))?;
        copies.reshape(&sizes.with(1, sizes[1] * times))
    }

    pub(crate) fn conv_transpose(
        self,
        weight: Self,
        bias: Option<Self>,
        windows: &[WindowSizes],
        groups: usize,
    ) -> Result<Self> {
        let (op, role) = ("conv_transpose", Role::Transposed);
        let conv = Conv::checked(op, role, [&self, &weight], bias.as_ref(), windows, groups)?;
        self.with_batch(windows.len(), |x| {
            Self::apply(InputGradient(conv), [x, weight].into_iter().chain(bias))
        })
    }

    pub(crate) fn conv_tbc(
        self,
        weight: Self,
        bias: Option<Self>,
        window: WindowSizes,
    ) -> Result<Self> {
        let (op, permuted) =
            ("conv_tbc", |order: [usize; 3]| View::Permute(order.into_iter().collect()));
        if (self.rank(), weight.rank()) != (3, 3) || weight.sizes()[0] != window.kernel {
            let reason = format!(
                "the input must be [time, batch, channels], and the weight [{}, channels, outputs]",
                window.kernel
            );
            return self.refuse_with(&weight, op, reason);
        }
        let shapes = [self.sizes(), weight.sizes()];
        let (x, weight) = (self.view(permuted([1, 2, 0]))?, weight.view(permuted([2, 1, 0]))?);
        let out = x.conv(weight, bias, &[window], 1);
        out.map_err(|error| error.of_op(op, &[&shapes[0], &shapes[1]]))?.view(permuted([2, 0, 1]))
    }
}
