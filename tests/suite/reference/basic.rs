//! The calls of `op_cases.py`.

use shapewise::prelude::*;
use shapewise::{Element, Result};

use crate::common::rng;

pub fn numbers<E: Float, T: Element>(tensor: Result<DynTensor<T>>) -> Result<DynTensor<E>> {
    tensor?.cast()
}

/// Indices, which a case stores as floats, and which finite differences move a little.
pub fn whole<E: Float>(x: &DynTensor<E>) -> Result<DynTensor<i64>> {
    x.detach().round()?.cast()
}

/// Several outputs as one vector.
pub fn joined<E: Float>(outputs: impl IntoIterator<Item = DynTensor<E>>) -> Result<DynTensor<E>> {
    DynTensor::concat(&outputs.into_iter().map(|x| x.flatten()).collect::<Result<Vec<_>>>()?, 0)
}

/// The output of the op `name`. A layer adds the tensors that stand for its parameters to `inputs`.
pub fn apply<E: Float>(
    name: &str,
    options: &[isize],
    inputs: &mut [DynTensor<E>],
) -> Result<DynTensor<E>> {
    let (x, y) = (inputs[0].clone(), inputs[inputs.len().min(2) - 1].clone());
    let (axis, number) = (options.first().copied().unwrap_or(0), E::from_f64);
    let whole_numbers =
        |values: &[isize]| DynTensor::from_fn(&[values.len()], |index| values[index] as i64);
    match name {
        "abs" => x.abs(),
        "sign" => x.sign(),
        "neg" => -x,
        "reciprocal" => x.recip(),
        "square" => x.square(),
        "sqrt" => x.sqrt(),
        "rsqrt" => x.rsqrt(),
        "exp" => x.exp(),
        "log" => x.ln(),
        "tanh" => x.tanh(),
        "sigmoid" => x.sigmoid(),
        "relu" => x.relu(),

        "add" => x + y,
        "sub" => &x - y,
        "mul" => x * &y,
        "div" => &x / &y,
        "maximum" => x.maximum(y),
        "minimum" => x.minimum(&y),
        "eq" => numbers(x.eq(y)),
        "ne" => numbers(x.ne(y)),
        "lt" => numbers(x.lt(y)),
        "le" => numbers(x.le(y)),
        "gt" => numbers(x.gt(y)),
        "ge" => numbers(x.ge(y)),
        "numbers" => {
            (((&x * number(-3.0))? + number(2.0))? / number(4.0))?
                + ((&x * &x)? + number(1.0))?.recip()?
        }
        "both_broadcast" => x.broadcast(&[3, 2])? * y.broadcast(&[3, 2])?,

        "reshape" => x.reshape(&[4, 6]),
        "flatten" => x.flatten(),
        "flatten_from" => x.flatten_from(-2),
        "unsqueeze" => x.unsqueeze(-2),
        "squeeze" => x.squeeze(1),
        "transpose" => x.transpose(0, -1),
        "permute" => x.permute(&[1, 2, 0])?.contiguous(),
        "broadcast" => x.broadcast(&[2, 3, 5, 4]),
        "narrow" => x.narrow(2, 1, 2),
        "slice" => x.slice(1, 1..),
        "select" => x.select(1, 2),
        "index_select" => x.index_select(1, &whole_numbers(&[2, 0, 2, 2])?),
        "detach" => &x * x.detach(),
        "concat" => DynTensor::concat(&*inputs, axis),

        "sum" => x.sum(),
        "sum_axis" => x.sum_axis(axis),
        "sum_keep" => x.sum_axis_keep(1),
        "sum_axes" => x.sum_axes(&[0, -1]),
        "mean" => x.mean(),
        "mean_axis" => x.mean_axis(axis),
        "mean_keep" => x.mean_axis_keep(1),
        "mean_axes" => x.mean_axes(&[0, -1]),
        "amax" => x.max(),
        "amax_axis" => x.max_axis(axis),
        "amax_keep" => x.max_axis_keep(1),
        "amax_axes" => x.max_axes(&[0, -1]),
        "amin" => x.min(),
        "amin_axis" => x.min_axis(axis),
        "amin_keep" => x.min_axis_keep(1),
        "amin_axes" => x.min_axes(&[0, -1]),
        "argmax" => numbers(x.argmax()),
        "argmax_axis" => numbers(x.argmax_axis(axis)),
        "argmax_keep" => numbers(x.argmax_axis_keep(1)),
        "argmin" => numbers(x.argmin()),
        "argmin_axis" => numbers(x.argmin_axis(axis)),
        "argmin_keep" => numbers(x.argmin_axis_keep(1)),
        "softmax" => x.softmax(axis),
        "log_softmax" => x.log_softmax(axis),
        "cross_entropy" => x.cross_entropy(&whole_numbers(options)?),

        "matmul" => x.matmul(&y),

        "linear" => {
            let layer =
                Linear::<5, 4, E>::from_parameters(param(&mut inputs[1])?, param(&mut inputs[2])?);
            Ok(match x.rank() {
                1 => layer.forward(x.typed::<s![5]>()?).into_dyn(),
                _ => layer.forward(x.typed::<s![Dyn, Dyn, 5]>()?).into_dyn(),
            })
        }
        "batch_norm_train" | "batch_norm_eval" => {
            let mut layer = BatchNorm2d::<3, E>::init(&mut rng()).with_eps(1e-3);
            (layer.weight, layer.bias) = (param(&mut inputs[1])?, param(&mut inputs[2])?);
            layer.running_mean = Buffer::new(Tensor::from([0.5, -1.0, 0.0].map(number)));
            layer.running_var = Buffer::new(Tensor::from([0.25, 2.0, 1.0].map(number)));
            layer.set_mode(if name.ends_with("train") { Mode::Train } else { Mode::Eval });
            Ok(layer.forward(x.typed::<s![Dyn, 3, Dyn, Dyn]>()?).into_dyn())
        }
        _ => panic!("the fixture has a case of {name}, which has no test"),
    }
}

/// A parameter with `input`'s values, which then takes its place.
fn param<S: Shape, E: Float>(input: &mut DynTensor<E>) -> Result<Param<S, E>> {
    let param = Param::new(input.clone().typed()?);
    *input = param.clone().into_dyn();
    Ok(param)
}
