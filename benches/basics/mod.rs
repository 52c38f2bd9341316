//! The ops of `peers/basics.py`.

use shapewise::Result;
use shapewise::prelude::*;

/// Only `argmax` gives integers.
pub enum Output {
    Floats(DynTensor),
    Positions(DynTensor<i64>),
}

type Op = fn(&DynTensor, &DynTensor, &DynTensor<i64>, isize) -> Result<DynTensor>;

/// The op `name` on the matrices `x` and `y` and the indices `i`.
pub fn op(
    name: &str,
    [x, y]: [DynTensor; 2],
    i: DynTensor<i64>,
) -> Box<dyn Fn() -> Result<Output>> {
    let along = name.rsplit_once('_').and_then(|(name, axis)| Some((name, axis.parse().ok()?)));
    let (name, axis) = along.unwrap_or((name, -1));
    let op: Op = match name {
        "add" => |x, y, _, _| x + y,
        "scale" => |x, _, _, _| x * 2.0,
        "div" => |x, y, _, _| x / y,
        "relu" => |x, _, _, _| x.clone().relu(),
        "exp" => |x, _, _, _| x.clone().exp(),
        "log" => |_, y, _, _| y.clone().ln(),
        "tanh" => |x, _, _, _| x.clone().tanh(),
        "sigmoid" => |x, _, _, _| x.clone().sigmoid(),
        "erf" => |x, _, _, _| x.clone().erf(),
        "sin" => |x, _, _, _| x.clone().sin(),
        "where" => |x, y, _, _| x.gt(y)?.choose(x, y),
        "transpose" => |x, _, _, _| x.transpose(0, 1)?.contiguous(),
        "add_transposed" => {
            |x, y, _, _| x + y.reshape(&[y.sizes()[1], y.sizes()[0]])?.transpose(0, 1)?
        }
        "topk" => |x, _, _, _| Ok(x.topk(1, 5)?.0),
        "sum" if along.is_none() => |_, y, _, _| y.sum(),
        "sort" if along.is_none() => |x, _, _, _| Ok(x.flatten()?.sort(0, SortOrder::Ascending)?.0),
        "sum" => |x, _, _, axis| x.sum_axis(axis),
        "max" => |x, _, _, axis| x.max_axis(axis),
        "argmax" => return Box::new(move || x.argmax_axis(axis).map(Output::Positions)),
        "var" => |x, _, _, axis| x.var_axis(axis, Correction::SAMPLE),
        "norm" => |x, _, _, axis| x.norm_axis(axis, 2.0),
        "logsumexp" => |x, _, _, axis| x.log_sum_exp_axis(axis),
        "cumsum" => |x, _, _, axis| x.cumsum(axis),
        "softmax" => |x, _, _, axis| x.softmax(axis),
        "gather" => |x, _, i, axis| x.gather(axis, i),
        "sort" => |x, _, _, axis| Ok(x.sort(axis, SortOrder::Ascending)?.0),
        _ => panic!("there is no basic op {name}"),
    };
    Box::new(move || op(&x, &y, &i, axis).map(Output::Floats))
}
