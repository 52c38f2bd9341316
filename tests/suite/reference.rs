//! Every op against PyTorch, and its first and second derivatives against finite differences.

use shapewise::io::StateDict;
use shapewise::prelude::*;
use shapewise::shape::WindowSizes;
use shapewise::{Element, Result};

use crate::common::{assert_close, fixture, rng, widen};

/// Kernels, strides, paddings and dilations, one of each per axis.
fn windows(options: &[isize]) -> Vec<WindowSizes> {
    let axes = options.len() / 4;
    let window = |axis: usize| {
        let [kernel, stride, padding, dilation] =
            [0, 1, 2, 3].map(|row| options[row * axes + axis] as usize);
        WindowSizes::new(kernel).with_stride(stride).with_padding(padding).with_dilation(dilation)
    };
    (0..axes).map(window).collect()
}

fn numbers<E: Float, T: Element>(tensor: Result<DynTensor<T>>) -> Result<DynTensor<E>> {
    tensor?.cast()
}

/// The output of the op `name`. A layer adds the tensors that stand for its parameters to `inputs`.
fn apply<E: Float>(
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
        "conv" => x.conv(&y, inputs.get(2), &windows(&options[1..]), options[0] as usize),
        "max_pool" => x.max_pool(&windows(options)),
        "avg_pool" => x.avg_pool(&windows(options)),

        "linear" => {
            let layer =
                Linear::<5, 4, E> { weight: param(&mut inputs[1])?, bias: param(&mut inputs[2])? };
            Ok(match x.rank() {
                1 => layer.forward(x.typed::<s![5]>()?).into_dyn(),
                _ => layer.forward(x.typed::<s![Dyn, Dyn, 5]>()?).into_dyn(),
            })
        }
        "batch_norm_train" | "batch_norm_eval" => {
            let mut layer = BatchNorm2d::<3, E>::init(&mut rng()).with_eps(1e-3);
            (layer.weight, layer.bias) = (param(&mut inputs[1])?, param(&mut inputs[2])?);
            layer.running_mean.set(Tensor::from([0.5, -1.0, 0.0].map(number)));
            layer.running_var.set(Tensor::from([0.25, 2.0, 1.0].map(number)));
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

struct Case {
    name: String,
    options: Vec<isize>,
    inputs: Vec<DynTensor<f64>>,
    upstream: DynTensor<f64>,
    /// The output and then, if it has them, each input's gradient.
    results: Vec<DynTensor<f64>>,
}

/// Unpacks the layout that `op_cases.py` describes.
fn cases() -> Vec<Case> {
    let file = StateDict::load(fixture("ops.safetensors")).unwrap();
    let case = |name: &str| {
        let numbers = file.get::<i64>(&format!("{name}/sizes")).unwrap().to_vec();
        let (mut numbers, mut lists) = (numbers.into_iter(), Vec::<Vec<isize>>::new());
        while let Some(len) = numbers.next() {
            lists.push(numbers.by_ref().take(len as usize).map(|number| number as isize).collect());
        }
        let options = lists.remove(0);
        let unpack = |part: &str, shapes: &[Vec<isize>]| {
            let mut values =
                file.get::<f64>(&format!("{name}/{part}")).unwrap().to_vec().into_iter();
            let tensor = |shape: &Vec<isize>| {
                let sizes: Vec<_> = shape.iter().map(|&size| size as usize).collect();
                DynTensor::from_vec(&sizes, values.by_ref().take(sizes.iter().product()).collect())
                    .ok()
            };
            shapes.iter().map_while(tensor).collect::<Vec<_>>()
        };
        let mut inputs = unpack("inputs", &lists);
        lists.rotate_right(1);
        Case {
            name: name.to_owned(),
            options,
            upstream: inputs.pop().unwrap(),
            inputs,
            results: unpack("results", &lists),
        }
    };
    let cases: Vec<_> =
        file.keys().filter_map(|key| key.strip_suffix("/sizes")).map(case).collect();
    assert!(cases.len() > 150);
    cases
}

type Run<E> = (Vec<DynTensor<E>>, [DynTensor<E>; 2]);

impl Case {
    fn op(&self) -> &str {
        self.name.split(':').next().unwrap()
    }

    /// The tracked inputs, the output, and the loss whose gradient at the output is `upstream`.
    fn run<E: Float>(&self, inputs: &[DynTensor<E>], upstream: &DynTensor<E>) -> Result<Run<E>> {
        let mut inputs: Vec<_> = inputs.iter().map(|input| input.detach().tracked()).collect();
        let output = apply(self.op(), &self.options, &mut inputs)?;
        let loss = (&output * upstream)?.sum()?;
        Ok((inputs, [output, loss]))
    }
}

/// The same values: as they are, with the axes reversed in memory, or with gaps everywhere.
fn stored<E: Float>(x: &DynTensor<f64>, layout: usize) -> Result<DynTensor<E>> {
    let (x, reversed) = (x.cast::<E>()?, (0..x.rank() as isize).rev().collect::<Vec<_>>());
    match layout {
        0 => Ok(x),
        1 => x.permute(&reversed)?.contiguous()?.permute(&reversed),
        _ => {
            let column = x.unsqueeze(-1)?;
            DynTensor::concat([&(&column * E::nan())?, &column], -1)?.contiguous()?.select(-1, 1)
        }
    }
}

fn match_pytorch<E: Float>(tolerance: f64) -> Result<()> {
    for case in cases() {
        for layout in 0..3 {
            let what = format!("{} in layout {layout}", case.name);
            let inputs = case
                .inputs
                .iter()
                .map(|input| stored::<E>(input, layout))
                .collect::<Result<Vec<_>>>()?;
            let (inputs, [output, loss]) = case.run(&inputs, &stored(&case.upstream, layout)?)?;
            assert_eq!(output.is_tracked(), case.results.len() > 1, "{what}");
            let mut results = vec![output];
            if loss.is_tracked() {
                let gradients = loss.backward()?;
                results.extend(inputs.iter().map(|input| gradients.get_dyn(input).unwrap()));
            }
            assert_eq!(results.len(), case.results.len(), "{what}");
            for (index, (actual, expected)) in results.iter().zip(&case.results).enumerate() {
                assert_eq!(actual.sizes(), expected.sizes(), "result {index} of {what}");
                assert_close(
                    &format!("result {index} of {what}"),
                    &widen(actual),
                    &widen(expected),
                    tolerance,
                );
            }
        }
    }
    Ok(())
}

#[test]
fn values_and_gradients_match_pytorch_in_f32() -> Result<()> {
    match_pytorch::<f32>(1e-5)
}

#[test]
fn values_and_gradients_match_pytorch_in_f64() -> Result<()> {
    match_pytorch::<f64>(1e-12)
}

/// Checks the gradient that `function` returns beside its value against central differences.
fn check_numerically(
    what: &str,
    inputs: &[DynTensor<f64>],
    function: impl Fn(&[DynTensor<f64>]) -> Result<(Vec<DynTensor<f64>>, DynTensor<f64>)>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    let (tracked, value) = function(inputs)?;
    let gradients = if value.is_tracked() { value.backward()? } else { Gradients::default() };
    for (index, input) in inputs.iter().enumerate() {
        let moved = |position: usize, step: f64| {
            let (mut inputs, mut values) = (inputs.to_vec(), input.to_vec());
            values[position] += step;
            inputs[index] = DynTensor::from_vec(input.sizes(), values)?;
            function(&inputs)?.1.item()
        };
        let slope =
            |position| Ok((moved(position, STEP)? - moved(position, -STEP)?) / (2.0 * STEP));
        let slopes = (0..input.len()).map(slope).collect::<Result<Vec<_>>>()?;
        let gradient =
            gradients.get_dyn(&tracked[index]).map_or(vec![0.0; input.len()], |x| x.to_vec());
        assert_close(&format!("{what}, input {index}"), &gradient, &slopes, 1e-6);
    }
    Ok(())
}

/// Differences mean nothing at a tie or a non-number, and `detach` is meant to disagree with them.
fn smooth_cases() -> impl Iterator<Item = Case> {
    cases().into_iter().filter(|case| {
        case.results.len() > 1 && !case.name.ends_with(":special") && case.name != "detach"
    })
}

#[test]
fn gradients_match_finite_differences() -> Result<()> {
    smooth_cases().try_for_each(|case| {
        check_numerically(&case.name, &case.inputs, |inputs| {
            let (inputs, [_, loss]) = case.run(inputs, &case.upstream)?;
            Ok((inputs, loss))
        })
    })
}

#[test]
fn gradients_of_gradients_match_finite_differences() -> Result<()> {
    smooth_cases().try_for_each(|case| {
        check_numerically(&case.name, &case.inputs, |inputs| {
            // The sigmoid makes the gradient at the output depend on the inputs too.
            let (inputs, [output, _]) = case.run(inputs, &case.upstream)?;
            let gradients = (output.sigmoid()? * &case.upstream)?.sum()?.backward_tracked()?;
            let mut total = DynTensor::zeros(&[])?;
            for input in &inputs {
                let weights =
                    DynTensor::from_fn(input.sizes(), |position| (position as f64 + 1.0).sin())?;
                total = (total + (gradients.get_dyn(input).unwrap() * weights)?.sum()?)?;
            }
            Ok((inputs, total))
        })
    })
}
