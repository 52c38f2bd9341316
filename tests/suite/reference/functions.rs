//! The calls of `function_cases.py`.

use shapewise::prelude::*;
use shapewise::{Result, Tolerance};

use super::basic::numbers;

/// The output of the op `name`, if it is one of these.
pub fn apply<E: Float>(
    name: &str,
    options: &[isize],
    inputs: &[DynTensor<E>],
) -> Option<Result<DynTensor<E>>> {
    let (x, y, option) = (inputs[0].clone(), inputs.get(1), options.first());
    let signs = |x: &DynTensor<E>| x.gt(E::zero()).unwrap();
    Some(match name {
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "round" => x.round(),
        "round_to" => x.round_to(*option? as i32),
        "cbrt" => x.cbrt(),
        "expm1" => x.exp_m1(),
        "log1p" => x.ln_1p(),
        "log2" => x.log2(),
        "log10" => x.log10(),
        "erf" => x.erf(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "asin" => x.asin(),
        "acos" => x.acos(),
        "atan" => x.atan(),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "asinh" => x.asinh(),
        "acosh" => x.acosh(),
        "atanh" => x.atanh(),
        "sinc" => x.sinc(),
        "logit" => x.logit(),

        "pow" => x.pow(y?),
        "pow_by" => x.pow(E::from_f64(*option? as f64 / 2.0)),
        "atan2" => x.atan2(y?),
        "clamp_min" => x.clamp_min(y?),
        "clamp_max" => x.clamp_max(y?),
        "clamp" => x.clamp(y?, &inputs[2]),

        _ => numbers(match name {
            "isnan" => x.is_nan(),
            "isinf" => x.is_infinite(),
            "isfinite" => x.is_finite(),
            "isclose" => {
                let loose = Tolerance::default()
                    .with_relative(0.085)
                    .with_absolute(0.1)
                    .with_equal_nan(true);
                x.is_close(y?, if *option? == 1 { loose } else { Tolerance::default() })
            }
            "logical_and" => signs(&x) & signs(y?),
            "logical_or" => &signs(&x) | signs(y?),
            "logical_xor" => signs(&x) ^ &signs(y?),
            "logical_not" => !signs(&x),
            "any" => signs(&x).any(),
            "any_axis" => signs(&x).any_axis(1),
            "any_keep" => signs(&x).any_axis_keep(1),
            "any_axes" => signs(&x).any_axes(&[1, 2]),
            "all" => signs(&x).all(),
            "all_axis" => signs(&x).all_axis(1),
            "all_keep" => signs(&x).all_axis_keep(1),
            "all_axes" => signs(&x).all_axes(&[1, 2]),
            _ => return None,
        }),
    })
}
