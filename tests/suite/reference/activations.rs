//! The calls of `layer_cases.py` that have no parameters.

use shapewise::Result;
use shapewise::prelude::*;

use super::layers::init;
use super::sequences::allowed;

fn through<E: Float, S: Shape>(
    layer: impl Forward<Tensor<s![Dyn, Dyn], E>, Output = Tensor<S, E>>,
    x: &DynTensor<E>,
) -> Result<DynTensor<E>> {
    Ok(layer.forward(x.clone().typed()?).into_dyn())
}

/// The output of the function `name`, if it is one of these.
pub fn apply<E: Float>(name: &str, inputs: &[DynTensor<E>]) -> Result<Option<DynTensor<E>>> {
    let x = &inputs[0];
    let attend = |mask, scale| x.attention(&inputs[1], &inputs[2], &mask, scale);
    match name {
        "Identity" => through(Identity, x),
        "Relu6" => through(Relu6, x),
        "LeakyRelu" => through(LeakyRelu::default(), x),
        "LeakyRelu_set" => through(LeakyRelu::default().with_slope(-0.3), x),
        "Elu" => through(Elu::default(), x),
        "Elu_set" => through(Elu::default().with_alpha(0.7), x),
        "Celu" => through(Celu::default(), x),
        "Celu_set" => through(Celu::default().with_alpha(2.0), x),
        "Selu" => through(Selu, x),
        "Gelu" => through(Gelu, x),
        "GeluTanh" => through(GeluTanh, x),
        "Silu" => through(Silu, x),
        "Mish" => through(Mish, x),
        "LogSigmoid" => through(LogSigmoid, x),
        "Hardtanh" => through(Hardtanh::default(), x),
        "Hardtanh_set" => through(Hardtanh::default().with_min(-3.0).with_max(0.5), x),
        "Hardsigmoid" => through(Hardsigmoid, x),
        "Hardswish" => through(Hardswish, x),
        "Hardshrink" => through(Hardshrink::default(), x),
        "Hardshrink_set" => through(Hardshrink::default().with_lambda(3.0), x),
        "Softshrink" => through(Softshrink::default(), x),
        "Softshrink_set" => through(Softshrink::default().with_lambda(1.0), x),
        "Tanhshrink" => through(Tanhshrink, x),
        "Softplus" => through(Softplus::default(), x),
        "Softplus_set" => through(Softplus::default().with_beta(2.0).with_threshold(1.0), x),
        "Softsign" => through(Softsign, x),
        "Gaussian" => through(Gaussian, x),
        "Brelu" => through(init::<Brelu>(), x),
        "Glu" => through(init::<Glu>(), x),
        "Glu_set" => through(Glu::<0>, x),
        "Softmax" => through(init::<Softmax>(), x),
        "LogSoftmax" => through(LogSoftmax::<0>, x),

        "attention" => attend(AttentionMask::default(), None),
        "attention_causal" => attend(AttentionMask::causal(), Some(0.3)),
        "attention_allowed" => attend(
            AttentionMask::default().allowing(allowed()).allowing(Tensor::from([
                [true],
                [false],
                [true],
            ])),
            None,
        ),
        "attention_bias" => attend(AttentionMask::default().adding(inputs[3].clone()), None),
        _ => return Ok(None),
    }
    .map(Some)
}
