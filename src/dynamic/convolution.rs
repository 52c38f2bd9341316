//! The three calls of a convolution, for any number of axes, plain or full.

use super::call::{accumulate, frames_last, read, read_sized, refuse};
use super::pooling::with_spatial;
use crate::ops::conv::windows::Role;
use crate::ops::conv::{Conv, InputGradient, WeightGradient};
use crate::shape::WindowSizes;
use crate::tensor::{Axes, RawTensor};
use crate::{DynTensor, Result};

/// With one window it is temporal: its tensors have the frames before the features.
pub struct Convolution<'a> {
    pub role: Role,
    pub windows: &'a [WindowSizes],
}

impl Convolution<'_> {
    /// From THNN's order of axes to that of the ops, or back.
    fn turned(&self, tensor: RawTensor) -> Result<RawTensor> {
        if self.windows.len() == 1 { frames_last(tensor) } else { Ok(tensor) }
    }

    /// The argument `name` as `[a, b, kernel sizes..]`, and the convolution that it does on `x`.
    fn checked<E>(
        &self,
        x: &RawTensor,
        name: &str,
        weight: &DynTensor<E>,
    ) -> Result<(Conv, RawTensor)> {
        let (taps, count) = (x.geometry("", self.role, self.windows)?.taps(), self.windows.len());
        let (given, channels) = (read(name, weight)?, x.sizes()[x.rank() - count - 1]);
        let kernel: Axes = self.windows.iter().map(|window| window.kernel).collect();
        let pair = match *given.sizes() {
            [rows, columns] if columns.is_multiple_of(taps) => Some([rows, columns / taps]),
            [a, b, ref rest @ ..] if count > 1 && *rest == *kernel => Some([a, b]),
            _ => None,
        };
        let is_full = self.role == Role::Transposed;
        let Some([a, b]) =
            pair.filter(|pair| !pair.contains(&0) && pair[usize::from(!is_full)] == channels)
        else {
            let (pair, matrix) = match is_full {
                true => {
                    (format!("[{channels}, outputs]"), format!("[{channels}, {taps} × outputs]"))
                }
                false => (
                    format!("[outputs, {channels}]"),
                    format!("[outputs, {}]", taps.saturating_mul(channels)),
                ),
            };
            let forms = if count == 1 {
                matrix
            } else {
                format!("{pair} and then {kernel:?}, or {matrix}")
            };
            return refuse(format!("`{name}` must be {forms}, not {:?}", given.sizes()));
        };
        let weight = match count {
            1 => given.reshape(&[a, taps, b])?.transpose(1, 2)?,
            _ => given.reshape(&[a, b].iter().chain(&*kernel).copied().collect::<Axes>())?,
        };
        Ok((Conv::checked("", self.role, [x, &weight], None, self.windows, 1)?, weight))
    }

    /// `grad_output`, if it has the shape of the output for `x`.
    fn upstream<E>(
        &self,
        x: &RawTensor,
        conv: &Conv,
        grad_output: &DynTensor<E>,
    ) -> Result<RawTensor> {
        let (count, geometry) = (self.windows.len(), &conv.geometry);
        let (channels, spatial) = match self.role {
            Role::Transposed => (conv.inputs, geometry.input),
            _ => (conv.outputs, geometry.output),
        };
        let mut sizes = with_spatial(x, count, spatial).with(x.rank() - count - 1, channels);
        if count == 1 {
            sizes.swap(x.rank() - 2, x.rank() - 1);
        }
        self.turned(read_sized("grad_output", grad_output, &sizes)?)
    }

    pub fn output<E>(
        &self,
        x: RawTensor,
        weight: &DynTensor<E>,
        bias: Option<&DynTensor<E>>,
    ) -> Result<RawTensor> {
        let x = self.turned(x)?;
        let (_, weight) = self.checked(&x, "weight", weight)?;
        let bias = bias.map(|bias| read("bias", bias)).transpose()?;
        self.turned(match self.role {
            Role::Transposed => x.conv_transpose(weight, bias, self.windows, 1)?,
            _ => x.conv(weight, bias, self.windows, 1)?,
        })
    }

    pub fn grad_input<E>(
        &self,
        x: RawTensor,
        grad_output: &DynTensor<E>,
        weight: &DynTensor<E>,
    ) -> Result<RawTensor> {
        let x = self.turned(x)?;
        let (conv, weight) = self.checked(&x, "weight", weight)?;
        self.turned(self.upstream(&x, &conv, grad_output)?.with_batch(self.windows.len(), |g| {
            match self.role {
                Role::Transposed => RawTensor::apply(conv, [g, weight]),
                _ => RawTensor::apply(InputGradient(conv), [g, weight]),
            }
        })?)
    }

    pub fn accumulate<E>(
        &self,
        [input, grad_output]: [&DynTensor<E>; 2],
        sums: (&mut DynTensor<E>, Option<&mut DynTensor<E>>),
        scale: f64,
    ) -> Result<()> {
        let (x, count) = (self.turned(read("input", input)?)?, self.windows.len());
        let (conv, _) = self.checked(&x, "grad_weight", sums.0)?;
        let g = self.upstream(&x, &conv, grad_output)?.batched(count)?;
        let mut factors = [x.batched(count)?, g.clone()];
        if self.role == Role::Transposed {
            factors.reverse();
        }
        let of_weight = self
            .turned(RawTensor::apply(WeightGradient(conv), factors)?)?
            .reshape(&sums.0.raw.sizes())?;
        accumulate(sums, (of_weight, || g.sum_by_channel()), scale)
    }
}
