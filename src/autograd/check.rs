//! Gradients against finite differences.

use std::collections::BTreeSet;

use super::{AnyTensor, Bundle};
use crate::tensor::{RawTensor, with_recording};
use crate::{DType, DynTensor, Error, Result, Tolerance};

const OP: &str = "check_gradients";
const STEP: f64 = 1e-6;

/// Checks the slope of each element of `function`'s output for each element of `input` against a
/// central difference, with a step of 1e-6.
///
/// Tensors of `f64` and `Complex<f64>` are varied; integers and truth values are left as they are.
/// To check a second derivative, return a [`grad_tracked`](crate::Tensor::grad_tracked).
///
/// ```
/// use shapewise::prelude::*;
/// use shapewise::{Tolerance, check_gradients};
///
/// let (a, b) = (Tensor::from([1.0_f64, 2.0]), Tensor::from([0.5, -1.0]));
/// check_gradients(|(a, b)| (a * b).sin(), (&a, &b), Tolerance::default())?;
/// assert!(check_gradients(|a| a.detach() * a, &a, Tolerance::default()).is_err());
/// # Ok::<(), shapewise::Error>(())
/// ```
///
/// # Errors
/// At the first slope that is not within `tolerance`, and if a tensor has narrower floats than
/// `f64`, in which differences are mostly rounding.
#[doc(alias = "gradcheck")]
pub fn check_gradients<X: Bundle, Y: AnyTensor>(
    function: impl Fn(X::Owned) -> Y,
    input: X,
    tolerance: Tolerance,
) -> Result<()> {
    let on_leaves =
        |leaves: Vec<RawTensor>| function(input.refill(&mut leaves.into_iter())).unwrap_raw();
    with_recording(true, || check(&on_leaves, &input.leaves(), tolerance))
}

/// The numbers of `x` in one vector: real parts, and then any imaginary ones.
fn numbers(x: RawTensor) -> Result<DynTensor<f64>> {
    if x.dtype().part() != DType::F64 {
        return x.refuse(OP, format!("it needs f64, not {}; `cast` the tensor", x.dtype()));
    }
    let flat = x.clone().reshape(&[x.array.len()])?;
    match x.dtype().is_complex() {
        true => RawTensor::concat(vec![flat.clone().real()?, flat.imag()?], 0),
        false => Ok(flat),
    }
    .map(DynTensor::from_raw)
}

/// A tensor like `x`, from its [`numbers`].
fn like(x: &RawTensor, numbers: &DynTensor<f64>) -> Result<RawTensor> {
    let part = |start| numbers.raw.clone().narrow(OP, 0, start, x.array.len())?.reshape(&x.sizes());
    if x.dtype().is_complex() {
        RawTensor::from_parts(part(0)?, part(x.array.len())?)
    } else {
        part(0)
    }
}

fn check(
    function: &dyn Fn(Vec<RawTensor>) -> RawTensor,
    leaves: &[RawTensor],
    tolerance: Tolerance,
) -> Result<()> {
    let varied: Vec<_> =
        (0..leaves.len()).filter(|&index| leaves[index].dtype().part().is_float()).collect();
    if varied.is_empty() {
        return Err(Error::op(OP, &[], "there is no tensor of f64 to vary"));
    }
    // All are tracked in every call, since the function may take a gradient itself.
    let start = varied
        .iter()
        .map(|&index| Ok(numbers(leaves[index].clone().detach())?.tracked()))
        .collect::<Result<Vec<_>>>()?;
    let call = |point: &[DynTensor<f64>]| {
        let mut leaves = leaves.to_vec();
        for (&index, numbers) in varied.iter().zip(point) {
            leaves[index] = like(&leaves[index], numbers)?.into_leaf();
        }
        numbers(function(leaves))
    };

    let (output, mut computed) = (call(&start)?, Vec::new());
    let targets: BTreeSet<_> = start.iter().filter_map(|x| x.raw.leaf_id()).collect();
    for place in 0..if output.is_tracked() { output.len() } else { 0 } {
        let upstream = DynTensor::from_fn(output.sizes(), |at| f64::from(at == place))?;
        computed.push(output.raw.clone().pull_back(OP, upstream.raw, Some(&targets), false)?);
    }

    for (which, x) in start.iter().enumerate() {
        for at in 0..x.len() {
            let moved = |step: f64| {
                let (mut point, mut values) = (start.clone(), x.to_vec());
                values[at] += step;
                point[which] = DynTensor::from_vec(x.sizes(), values)?.tracked();
                Ok::<_, Error>(call(&point)?.detach())
            };
            let expected = ((moved(STEP)? - moved(-STEP)?)? / (2.0 * STEP))?;
            let slope = |place: usize| computed.get(place)?.get(&x.raw.leaf_id()?);
            let found = DynTensor::from_fn(output.sizes(), |place| {
                slope(place).map_or(0.0, |row| row.array.scalar(&[at]).as_f64())
            })?;
            if let Some(place) = found
                .is_close(&expected, tolerance)?
                .to_vec()
                .iter()
                .position(|&is_close| !is_close)
            {
                let (index, found, expected) =
                    (varied[which], found.get(&[place])?, expected.get(&[place])?);
                let reason = format!(
                    "the slope of output element {place} for element {at} of input {index} is {found}, but the difference gives {expected}"
                );
                return leaves[index].refuse(OP, reason);
            }
        }
    }
    Ok(())
}
