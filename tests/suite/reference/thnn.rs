//! The dynamic module, on each of PyTorch's cases that THNN's arguments can express.

use std::collections::BTreeMap;

use shapewise::Result;
use shapewise::dynamic::*;
use shapewise::prelude::*;

use super::case::{Case, load, stored};
use super::windows::{indices, power, rows, samples, sizes};
use crate::allocations::allocator_calls;
use crate::common::{assert_close, assert_error, widen};

/// The caller's tensors, which one set of calls after another reuses.
#[derive(Default)]
struct Buffers {
    output: DynTensor,
    indices: DynTensor<i64>,
    grad_input: DynTensor,
    grad_weight: DynTensor,
    grad_bias: Option<DynTensor>,
}

/// Makes all of a layer's calls, given its input, weight and bias, and the output's gradient.
type Calls = Box<dyn Fn(&[DynTensor], &DynTensor, &mut Buffers) -> Result<()>>;

/// The factor of `acc_grad_parameters`.
const SCALE: f64 = 0.25;

fn spatial(sizes: &[usize]) -> Spatial {
    Spatial { height: sizes[0], width: sizes[1] }
}

fn volumetric(sizes: &[usize]) -> Volumetric {
    Volumetric { time: sizes[0], height: sizes[1], width: sizes[2] }
}

/// The name of `$forward`, and a closure that calls it and `$backward`.
macro_rules! calls {
    (|$b:ident| $forward:ident($($before:expr),*) $backward:ident($($after:expr),*)) => {{
        let calls: Calls = Box::new(move |given, g, $b| {
            $forward(&given[0], &mut $b.output, $($before),*)?;
            $backward(&given[0], g, &mut $b.grad_input, $($after),*)
        });
        (stringify!($forward), calls)
    }};
    ($forward:ident $backward:ident $accumulate:ident($($argument:expr),*)) => {{
        let calls: Calls = Box::new(move |given, g, b| {
            $forward(&given[0], &mut b.output, &given[1], given.get(2), $($argument),*)?;
            $backward(&given[0], g, &mut b.grad_input, &given[1], $($argument),*)?;
            $accumulate(&given[0], g, &mut b.grad_weight, b.grad_bias.as_mut(), $($argument,)* SCALE)
        });
        (stringify!($forward), calls)
    }};
}

fn windowed(op: &str, first: isize, rows: &[[isize; 7]]) -> Option<(&'static str, Calls)> {
    let [kernel, stride, padding, after, dilation, ceil, extra] =
        std::array::from_fn(|field| sizes(&rows.iter().map(|row| row[field]).collect::<Vec<_>>()));
    let (dilated, ceil, count_pad) =
        (dilation.iter().any(|&step| step > 1), ceil[0] == 1, first == 0);
    let has_options = match op {
        "max_pool" => false,
        "avg_pool" => dilated || first > 0,
        _ => dilated || first > 1,
    };
    if has_options || padding != after || rows.iter().any(|row| row[2] < 0) {
        return None;
    }
    let all = [&kernel, &stride, &padding, &dilation, &extra];
    Some(match rows.len() {
        1 => match (op, all.map(|sizes| sizes[0])) {
            ("max_pool", [k, s, 0, 1, _]) if !ceil => {
                calls!(|b| temporal_max_pooling_update_output(&mut b.indices, k, s) temporal_max_pooling_update_grad_input(&b.indices, k, s))
            }
            ("conv", [k, s, 0, ..]) => {
                calls!(temporal_convolution_update_output temporal_convolution_update_grad_input temporal_convolution_acc_grad_parameters(k, s))
            }
            ("conv_transpose", [k, s, p, _, e]) => {
                calls!(temporal_full_convolution_update_output temporal_full_convolution_update_grad_input temporal_full_convolution_acc_grad_parameters(k, s, p, e))
            }
            _ => return None,
        },
        2 => match (op, all.map(|sizes| spatial(sizes))) {
            ("max_pool", [k, s, p, d, _]) if dilated => {
                calls!(|b| spatial_dilated_max_pooling_update_output(&mut b.indices, k, s, p, d, ceil) spatial_dilated_max_pooling_update_grad_input(&b.indices, k, s, p, d, ceil))
            }
            ("max_pool", [k, s, p, ..]) => {
                calls!(|b| spatial_max_pooling_update_output(&mut b.indices, k, s, p, ceil) spatial_max_pooling_update_grad_input(&b.indices, k, s, p, ceil))
            }
            ("avg_pool", [k, s, p, ..]) => {
                calls!(|b| spatial_average_pooling_update_output(k, s, p, ceil, count_pad) spatial_average_pooling_update_grad_input(k, s, p, ceil, count_pad))
            }
            ("conv", [k, s, p, ..]) => {
                calls!(spatial_convolution_update_output spatial_convolution_update_grad_input spatial_convolution_acc_grad_parameters(k, s, p))
            }
            (_, [k, s, p, _, e]) => {
                calls!(spatial_full_convolution_update_output spatial_full_convolution_update_grad_input spatial_full_convolution_acc_grad_parameters(k, s, p, e))
            }
        },
        _ => match (op, all.map(|sizes| volumetric(sizes))) {
            ("max_pool", [k, s, p, d, _]) if dilated => {
                calls!(|b| volumetric_dilated_max_pooling_update_output(&mut b.indices, k, s, p, d, ceil) volumetric_dilated_max_pooling_update_grad_input(&b.indices, k, s, p, d, ceil))
            }
            ("max_pool", [k, s, p, ..]) => {
                calls!(|b| volumetric_max_pooling_update_output(&mut b.indices, k, s, p, ceil) volumetric_max_pooling_update_grad_input(&b.indices, k, s, p, ceil))
            }
            ("avg_pool", [k, s, p, ..]) => {
                calls!(|b| volumetric_average_pooling_update_output(k, s, p, ceil, count_pad) volumetric_average_pooling_update_grad_input(k, s, p, ceil, count_pad))
            }
            ("conv", [k, s, p, ..]) => {
                calls!(volumetric_convolution_update_output volumetric_convolution_update_grad_input volumetric_convolution_acc_grad_parameters(k, s, p))
            }
            (_, [k, s, p, _, e]) => {
                calls!(volumetric_full_convolution_update_output volumetric_full_convolution_update_grad_input volumetric_full_convolution_acc_grad_parameters(k, s, p, e))
            }
        },
    })
}

fn calls_for(case: &Case) -> Option<(&'static str, Calls)> {
    let (op, options, output) = (case.op(), &case.options, case.upstream.sizes());
    let first = options.first().copied().unwrap_or(0);
    let (plane, volume) =
        (|| spatial(&output[output.len() - 2..]), || volumetric(&output[output.len() - 3..]));
    Some(match (op, if op.starts_with("adaptive") { options.len() as isize } else { first }) {
        ("linear", _) => {
            calls!(linear_update_output linear_update_grad_input linear_acc_grad_parameters())
        }
        ("max_pool", _) => return windowed(op, 0, rows(options)),
        ("avg_pool" | "conv" | "conv_transpose", _) => {
            return windowed(op, first, rows(&options[1..]));
        }
        ("feature_lp_pool", _) => {
            let (p, batch, [width, stride]) =
                (power(first), options[1] == 1, [2, 3].map(|at| options[at] as usize));
            calls!(|b| feature_lp_pooling_update_output(p, width, stride, batch) feature_lp_pooling_update_grad_input(&b.output, p, width, stride, batch))
        }
        (_, 2) => {
            let to = plane();
            match op {
                "adaptive_avg_pool" => {
                    calls!(|b| spatial_adaptive_average_pooling_update_output(to) spatial_adaptive_average_pooling_update_grad_input())
                }
                "adaptive_max_pool" => {
                    calls!(|b| spatial_adaptive_max_pooling_update_output(&mut b.indices, to) spatial_adaptive_max_pooling_update_grad_input(&b.indices))
                }
                "fractional_max_pool" => {
                    let (k, samples) = (spatial(&sizes(&options[1..])), samples(options));
                    calls!(|b| spatial_fractional_max_pooling_update_output(to, k, &mut b.indices, &samples) spatial_fractional_max_pooling_update_grad_input(to, k, &b.indices))
                }
                "max_unpool" => {
                    let at = indices(options, case.inputs[0].sizes());
                    calls!(|b| spatial_max_unpooling_update_output(&at, to) spatial_max_unpooling_update_grad_input(&at, to))
                }
                _ => return None,
            }
        }
        (_, 3) if output.len() > 3 => {
            let to = volume();
            match op {
                "adaptive_avg_pool" => {
                    calls!(|b| volumetric_adaptive_average_pooling_update_output(to) volumetric_adaptive_average_pooling_update_grad_input())
                }
                "adaptive_max_pool" => {
                    calls!(|b| volumetric_adaptive_max_pooling_update_output(&mut b.indices, to) volumetric_adaptive_max_pooling_update_grad_input(&b.indices))
                }
                "fractional_max_pool" => {
                    // THNN has the time last in this pool alone, and its samples from the last axis to the first.
                    let named = |Volumetric { time, height, width }| Volumetric {
                        time: width,
                        height: time,
                        width: height,
                    };
                    let (to, k) = (named(to), named(volumetric(&sizes(&options[1..]))));
                    let samples = samples(options).flip(-1).unwrap();
                    calls!(|b| volumetric_fractional_max_pooling_update_output(to, k, &mut b.indices, &samples) volumetric_fractional_max_pooling_update_grad_input(to, k, &b.indices))
                }
                "max_unpool" => {
                    let (at, [s, p]) =
                        (indices(options, case.inputs[0].sizes()), [2, 0].map(Volumetric::all));
                    calls!(|b| volumetric_max_unpooling_update_output(&at, to, s, p) volumetric_max_unpooling_update_grad_input(&at, to, s, p))
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// PyTorch's input, weight or bias, by its `place`, as the call `name` has it.
fn as_in_thnn(name: &str, place: usize, tensor: &DynTensor<f64>) -> Result<DynTensor<f64>> {
    match place {
        0 if name.starts_with("temporal") => tensor.transpose(-1, -2),
        1 if name.starts_with("temporal") => tensor.transpose(-1, -2)?.flatten_from(1),
        // Half of the weights, as the matrices that THNN also takes.
        1 if name.starts_with("spatial") && tensor.len().is_multiple_of(4) => {
            tensor.flatten_from(1)
        }
        _ => Ok(tensor.clone()),
    }
}

/// Whether THNN's formula, in ceil mode and with no padding, gives a larger output than PyTorch's.
fn thnn_keeps_another_window(case: &Case) -> bool {
    let rows = match case.op() {
        "max_pool" => rows(&case.options),
        "avg_pool" => rows(&case.options[1..]),
        _ => return false,
    };
    let mut axes = rows
        .iter()
        .rev()
        .zip(case.inputs[0].sizes().iter().rev().zip(case.upstream.sizes().iter().rev()));
    rows.iter().all(|row| row[2] == 0 && row[5] == 1)
        && axes.any(|(&[kernel, stride, _, _, dilation, ..], (&input, &output))| {
            ((input as isize - dilation * (kernel - 1) - 1) as f64 / stride as f64).ceil() + 1.0
                > output as f64
        })
}

fn check(what: &str, actual: &DynTensor<impl shapewise::Element>, expected: &DynTensor<f64>) {
    assert_eq!(actual.sizes(), expected.sizes(), "{what}");
    assert_close(what, &widen(actual), &expected.to_vec(), 1e-5);
}

#[test]
fn every_call_matches_pytorch_and_runs_again_with_no_allocation() -> Result<()> {
    let linear = load("ops.safetensors").into_iter().filter(|case| case.op() == "linear");
    let cases: Vec<_> = load("windows.safetensors").into_iter().chain(linear).collect();
    let (mut b, mut counts, mut refused) = (Buffers::default(), BTreeMap::new(), 0);
    for (case, layout) in cases.iter().flat_map(|case| (0..4).map(move |layout| (case, layout))) {
        let Some((name, calls)) = calls_for(case) else { continue };
        let what = format!("{} through {name} in layout {layout}", case.name);
        let given = |(place, tensor)| stored::<f32>(&as_in_thnn(name, place, tensor)?, layout);
        let inputs = case.inputs.iter().enumerate().map(given).collect::<Result<Vec<_>>>()?;
        let g = given((0, &case.upstream))?;
        let ones =
            |place: usize| inputs.get(place).map(|like| DynTensor::ones(like.sizes()).unwrap());
        (b.grad_weight, b.grad_bias) = (ones(1).unwrap_or_default(), ones(2));

        let outcome = calls(&inputs, &g, &mut b);
        if thnn_keeps_another_window(case) {
            assert_error(outcome, "would start past the input");
            refused += 1;
            continue;
        }
        outcome.expect(&what);
        assert_eq!(allocator_calls(|| assert!(calls(&inputs, &g, &mut b).is_ok())), 0, "{what}");

        check(&what, &b.output, &as_in_thnn(name, 0, &case.results[0])?);
        check(&what, &b.grad_input, &as_in_thnn(name, 0, &case.results[1])?);
        for (place, sum) in [(1, Some(&b.grad_weight)), (2, b.grad_bias.as_ref())] {
            if let Some(gradient) = case.results.get(place + 1) {
                check(
                    &what,
                    sum.unwrap(),
                    &((as_in_thnn(name, place, gradient)? * (2.0 * SCALE))? + 1.0)?,
                );
            }
        }
        let twin = case.name.replacen(':', "_indices:", 1);
        if let Some(twin) =
            cases.iter().find(|other| case.op().ends_with("max_pool") && other.name == twin)
        {
            check(&what, &b.indices, &as_in_thnn(name, 0, &twin.results[0])?);
        }
        *counts.entry(name).or_insert(0) += usize::from(layout == 0);
    }
    assert!(refused > 0);
    // The 16 pools, the 6 convolutions and the linear layer.
    assert!(counts.len() == 23 && counts.values().all(|&count| count >= 2), "{counts:?}");
    Ok(())
}
