//! The fully connected layer.

use super::call::{Call, accumulate, call, read, read_sized, refuse};
use crate::tensor::{Axes, RawTensor};
use crate::{DynTensor, Float, Result};

/// The matrix `name` if it suits `x`, and the sizes of the layer's output.
fn matrix<E>(name: &str, weight: &DynTensor<E>, x: &RawTensor) -> Result<(RawTensor, Axes)> {
    match (&*weight.raw.sizes(), x.sizes().last()) {
        (&[outputs, inputs], Some(&features)) if inputs == features => {
            Ok((read(name, weight)?, x.sizes().ending_in(&[outputs])))
        }
        (sizes, Some(features)) => {
            refuse(format!("`{name}` must be [outputs, {features}], not {sizes:?}"))
        }
        (_, None) => refuse("the input must have an axis of features"),
    }
}

call! {
    /// Writes `input * weightᵀ + bias`. The features are the last axis, and `weight` is `[outputs, features]`.
    linear_update_output(output: &mut DynTensor<E>, weight: &DynTensor<E>, bias: Option<&DynTensor<E>>)
    sized by "`weight`" fills output = |x| {
        let (weight, _) = matrix("weight", weight, &x)?;
        let bias = bias.map(|bias| read_sized("bias", bias, &weight.sizes()[..1])).transpose()?;
        Ok([x.linear(weight, bias)?])
    }
}
call! {
    backward of linear_update_output: linear_update_grad_input(
        grad_output: &DynTensor<E>, grad_input: &mut DynTensor<E>, weight: &DynTensor<E>,
    ) sized by "`input`" fills grad_input = |x| {
        let (weight, sizes) = matrix("weight", weight, &x)?;
        Ok([read_sized("grad_output", grad_output, &sizes)?.matmul(weight)?])
    }
}

/// Adds `scale` times the gradients of the weight and the bias for [`linear_update_output`] to
/// `grad_weight` and `grad_bias`, which must have their shapes.
///
/// # Errors
/// If an argument is [bad](super#errors).
pub fn linear_acc_grad_parameters<E: Float>(
    input: &DynTensor<E>,
    grad_output: &DynTensor<E>,
    grad_weight: &mut DynTensor<E>,
    grad_bias: Option<&mut DynTensor<E>>,
    scale: f64,
) -> Result<()> {
    Call { name: "linear_acc_grad_parameters", sized_by: "`input`" }.finish(input, || {
        let x = read("input", input)?;
        let (_, sizes) = matrix("grad_weight", grad_weight, &x)?;
        let by_rows = |tensor: RawTensor| {
            let (sizes, last) = (tensor.sizes(), tensor.rank() - 1);
            tensor.reshape(&[sizes[..last].iter().product(), sizes[last]])
        };
        let g = by_rows(read_sized("grad_output", grad_output, &sizes)?)?;
        let of_weight = g.clone().transpose(0, 1)?.matmul(by_rows(x)?)?;
        accumulate((grad_weight, grad_bias), (of_weight, || g.sum_by_channel()), scale)
    })
}
