//! Every op, layer and loss against PyTorch, and its first and second derivatives against finite differences.

mod activations;
mod arrangement;
mod basic;
mod case;
mod functions;
mod layers;
mod losses;
mod numeric;
mod planned;
mod sequences;
mod signal;
mod thnn;
mod windows;

use std::panic::{AssertUnwindSafe, catch_unwind};

use case::{Case, load, stored};
use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_close, widen};

fn cases() -> Vec<Case> {
    let files =
        ["ops", "windows", "functions", "arrangement", "numeric", "layers", "losses", "signal"]
            .into_iter()
            .chain(cfg!(feature = "linalg").then_some("linalg"));
    let cases: Vec<_> = files.flat_map(|name| load(&format!("{name}.safetensors"))).collect();
    assert!(cases.len() > 1200);
    cases
}

type Run<E> = (Vec<DynTensor<E>>, [DynTensor<E>; 2]);

impl Case {
    fn output<E: Float>(&self, inputs: &mut [DynTensor<E>]) -> Result<DynTensor<E>> {
        let (op, options) = (self.op(), &self.options);
        let (given, parameters) = inputs.split_at_mut(self.given_count());
        if let Some(layer) = layers::build(self, parameters) {
            return layer(given);
        }
        windows::apply(op, options, inputs)
            .or_else(|| activations::apply(op, inputs).transpose())
            .or_else(|| losses::apply(op, inputs).transpose())
            .or_else(|| functions::apply(op, options, inputs))
            .or_else(|| arrangement::apply(op, options, inputs).transpose())
            .or_else(|| numeric::apply(op, options, inputs).transpose())
            .or_else(|| signal::apply(op, options, inputs).transpose())
            .unwrap_or_else(|| basic::apply(op, options, inputs))
    }

    /// The tracked inputs, the output, and the loss whose gradient at the output is `upstream`.
    fn run<E: Float>(&self, inputs: &[DynTensor<E>], upstream: &DynTensor<E>) -> Result<Run<E>> {
        let mut inputs: Vec<_> = inputs.iter().map(|input| input.detach().tracked()).collect();
        let output = self.output(&mut inputs)?;
        let loss = (&output * upstream)?.sum()?;
        Ok((inputs, [output, loss]))
    }
}

/// Zeros for an input that is used only as indices or as a mask.
fn gradient_of<E: Float>(input: &DynTensor<E>, gradients: &Gradients) -> DynTensor<E> {
    gradients.get_dyn(input).unwrap_or_else(|| input.zeros_like().unwrap())
}

fn match_pytorch<E: Float>(case: &Case, tolerance: f64) -> Result<()> {
    for layout in 0..4 {
        let what = format!("{} in layout {layout}", case.name);
        let inputs = case
            .inputs
            .iter()
            .map(|input| stored::<E>(input, layout))
            .collect::<Result<Vec<_>>>()?;
        let (inputs, [output, loss]) =
            case.run(&inputs, &stored(&case.upstream, layout)?).expect(&what);
        let mut results = vec![output];
        if loss.is_tracked() && !case.name.ends_with(":value") {
            let gradients = loss.backward()?;
            results.extend(inputs.iter().map(|input| gradient_of(input, &gradients)));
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
    Ok(())
}

/// Goes on after a case that fails, so that one run shows them all.
fn check_all(cases: impl IntoIterator<Item = Case>, check: impl Fn(&Case) -> Result<()>) {
    let fails = |case: &Case| catch_unwind(AssertUnwindSafe(|| check(case).unwrap())).is_err();
    let failed: Vec<_> = cases.into_iter().filter(fails).map(|case| case.name).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn values_and_gradients_match_pytorch_in_f32() {
    check_all(cases(), |case| match_pytorch::<f32>(case, 1e-5));
}

#[test]
fn values_and_gradients_match_pytorch_in_f64() {
    check_all(cases(), |case| match_pytorch::<f64>(case, 1e-12));
}

/// Checks the gradient that `function` returns beside its value against central differences.
///
/// A large input is moved in a few directions, in one of which each of its elements has a weight of its own.
fn check_numerically(
    what: &str,
    inputs: &[DynTensor<f64>],
    function: impl Fn(&[DynTensor<f64>]) -> Result<(Vec<DynTensor<f64>>, DynTensor<f64>)>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    const DIRECTIONS: usize = 8;
    let (tracked, value) = function(inputs)?;
    let gradients = if value.is_tracked() { value.backward()? } else { Gradients::default() };
    for (index, input) in inputs.iter().enumerate() {
        let gradient = gradient_of(&tracked[index], &gradients).to_vec();
        for first in 0..DIRECTIONS.min(input.len()) {
            let direction = || {
                (first..input.len())
                    .step_by(DIRECTIONS)
                    .map(|at| (at, 1.5 + 0.5 * (at as f64).sin()))
            };
            let moved = |step: f64| {
                let (mut inputs, mut values) = (inputs.to_vec(), input.to_vec());
                direction().for_each(|(at, weight)| values[at] += step * weight);
                inputs[index] = DynTensor::from_vec(input.sizes(), values)?;
                function(&inputs)?.1.item()
            };
            let (derivative, difference) = (
                direction().map(|(at, weight)| gradient[at] * weight).sum(),
                (moved(STEP)? - moved(-STEP)?) / (2.0 * STEP),
            );
            assert_close(
                &format!("{what}, input {index}, direction {first}"),
                &[derivative],
                &[difference],
                1e-6,
            );
        }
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
fn gradients_match_finite_differences() {
    check_all(smooth_cases(), |case| {
        check_numerically(&case.name, &case.inputs, |inputs| {
            let (inputs, [_, loss]) = case.run(inputs, &case.upstream)?;
            Ok((inputs, loss))
        })
    })
}

#[test]
fn gradients_of_gradients_match_finite_differences() {
    check_all(smooth_cases(), |case| {
        check_numerically(&case.name, &case.inputs, |inputs| {
            // The sigmoid makes the gradient at the output depend on the inputs too.
            let (inputs, [output, _]) = case.run(inputs, &case.upstream)?;
            let gradients = (output.sigmoid()? * &case.upstream)?.sum()?.backward_tracked()?;
            let mut total = DynTensor::zeros(&[])?;
            for input in &inputs {
                let weights =
                    DynTensor::from_fn(input.sizes(), |position| (position as f64 + 1.0).sin())?;
                total = (total + (gradient_of(input, &gradients) * weights)?.sum()?)?;
            }
            Ok((inputs, total))
        })
    })
}
