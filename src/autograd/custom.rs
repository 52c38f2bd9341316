//! Ops that users define.

use std::fmt::{self, Debug};

use super::bundle::sealed::FromRaw;
use super::{AnyTensor, Bundle};
use crate::error::or_panic;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, is_recording, with_recording,
};
use crate::{Error, Result};

/// An op of your own, from the tensors `X` to one tensor, with a gradient that you give.
///
/// In a plan it is a step that runs eagerly, and so cannot be emitted.
///
/// ```
/// use shapewise::prelude::*;
/// use shapewise::{CustomOp, Tolerance, check_gradients};
///
/// struct Cube;
///
/// impl<S: Shape> CustomOp<Tensor<S, f64>> for Cube {
///     type Output = Tensor<S, f64>;
///     const NAME: &'static str = "cube";
///
///     fn forward(&self, x: Tensor<S, f64>) -> Self::Output {
///         let values = x.to_vec();
///         Tensor::from_fn_shaped(x.shape(), |at| values[at].powi(3))
///     }
///
///     fn backward(&self, upstream: Self::Output, x: Tensor<S, f64>, _: Self::Output) -> Tensor<S, f64> {
///         upstream * x.square() * 3.0
///     }
/// }
///
/// check_gradients(|x| Cube.apply(x), Tensor::from([1.0, -2.0]), Tolerance::default())?;
/// # Ok::<(), shapewise::Error>(())
/// ```
#[doc(alias = "Function")]
pub trait CustomOp<X: Bundle<Owned = X> + Send + Sync + 'static>:
    Send + Sync + Sized + 'static
{
    /// The tensor that it returns.
    type Output: AnyTensor;

    /// Its name in errors and in a plan's summary.
    const NAME: &'static str;

    /// Set this if [`backward`](Self::backward) uses only ops on tensors, and reads no values. If it
    /// is not set, asking for a gradient of the gradient is an error.
    const HAS_HIGHER_GRADIENTS: bool = false;

    /// Computes the output. Every tensor that needs a gradient must be in `input`.
    fn forward(&self, input: X) -> Self::Output;

    /// The gradient of each input, given that of the output. Those for integers are ignored.
    fn backward(&self, upstream: Self::Output, input: X, output: Self::Output) -> X;

    /// Runs the op, so that gradients flow through it.
    ///
    /// # Panics
    /// If [`forward`](Self::forward) uses a parameter or tracked tensor that is not in `input`.
    #[track_caller]
    fn apply(self, input: X) -> Self::Output {
        let leaves = input.leaves();
        let form = input.refill(&mut leaves.iter().map(|leaf| leaf.array.clone().into()));
        Self::Output::wrap(or_panic(RawTensor::apply(
            Custom { op: self, form, records: is_recording() },
            leaves,
        )))
    }
}

struct Custom<O, X> {
    op: O,
    /// The input without its history, for the lengths of its lists.
    form: X,
    records: bool,
}

impl<O, X> Debug for Custom<O, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<O>())
    }
}

impl<O: CustomOp<X>, X: Bundle<Owned = X> + Send + Sync + 'static> Function for Custom<O, X> {
    fn name(&self) -> &'static str {
        O::NAME
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Eager
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let input = self.form.refill(&mut inputs.into_iter().map(RawTensor::from));
        let output = self.op.forward(input).unwrap_raw();
        if self.records && output.is_tracked() {
            let reason = "its `forward` uses a tracked tensor that is not among its inputs, whose gradient would be lost";
            return Err(Error::op(O::NAME, &[], reason));
        }
        Ok(output.read(O::NAME).clone())
    }

    fn keeps(&self) -> Keeps {
        Keeps::Both
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let inputs: Vec<_> = (0..pass.input_count()).map(|index| pass.input(index)).collect();
        let gradients = with_recording(is_recording() && O::HAS_HIGHER_GRADIENTS, || {
            let input = self.form.refill(&mut inputs.iter().cloned());
            self.op
                .backward(O::Output::wrap(g.clone()), input, O::Output::wrap(pass.output()))
                .leaves()
        });
        deliver(O::NAME, O::HAS_HIGHER_GRADIENTS, gradients, [inputs, vec![g]].concat(), pass)
    }
}

/// Checks and passes on the `gradients` that the op `name` computed from `sources`.
fn deliver(
    name: &'static str,
    has_higher_gradients: bool,
    gradients: Vec<RawTensor>,
    sources: Vec<RawTensor>,
    pass: &mut Backward<'_>,
) -> Result<()> {
    if gradients.len() != pass.input_count() {
        let reason = format!(
            "its `backward` gave {} gradients for {} inputs",
            gradients.len(),
            pass.input_count()
        );
        return Err(Error::op(name, &[], reason));
    }
    for (index, gradient) in gradients.into_iter().enumerate() {
        pass.give(index, |pass| {
            if gradient.sizes() != pass.sizes(index) {
                let reason = format!(
                    "its `backward` gave input {index} a gradient of shape {:?}",
                    gradient.sizes()
                );
                return Err(Error::op(name, &[&pass.sizes(index)], reason));
            }
            match has_higher_gradients {
                true => Ok(gradient),
                false => RawTensor::apply(
                    LastGradient(name),
                    [gradient].into_iter().chain(sources.clone()),
                ),
            }
        })?;
    }
    Ok(())
}

/// Its first input, a gradient that was computed from the others in a way that was not recorded.
#[derive(Debug)]
struct LastGradient(&'static str);

impl Function for LastGradient {
    fn name(&self) -> &'static str {
        self.0
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Identity
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        Ok(call.inputs.swap_remove(0))
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        Err(Error::op(
            self.0,
            &[],
            "its gradient has no gradient; see `CustomOp::HAS_HIGHER_GRADIENTS`",
        ))
    }
}
