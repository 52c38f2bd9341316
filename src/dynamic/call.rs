//! What every call does: it reads its arguments, computes, and only then writes its outputs.

use crate::tensor::{Array, RawTensor, is_recording, with_own_buffers};
use crate::{DynTensor, Error, Result};

/// An error about an argument. [`Call::fill`] adds the call's name and its input's shape.
pub fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::op("", &[], reason))
}

/// The values of the argument `name`, with no history.
pub fn read<E>(name: &str, tensor: &DynTensor<E>) -> Result<RawTensor> {
    if tensor.raw.is_tracked() && is_recording() {
        return refuse(format!(
            "`{name}` is tracked, but this call is not recorded; detach it, or use `no_grad`"
        ));
    }
    Ok(tensor.raw.read("a call of `dynamic`").clone().into())
}

/// [`read`] for an argument that must have these sizes.
pub fn read_sized<E>(name: &str, tensor: &DynTensor<E>, sizes: &[usize]) -> Result<RawTensor> {
    if *tensor.raw.sizes() != *sizes {
        return refuse(format!("`{name}` must be {sizes:?}, not {:?}", tensor.raw.sizes()));
    }
    read(name, tensor)
}

/// Swaps the axes of `[batch,] frames, features`, which makes them 1d images, or swaps them back.
pub fn frames_last(tensor: RawTensor) -> Result<RawTensor> {
    match tensor.rank() {
        2 | 3 => tensor.transpose(-1, -2),
        _ => refuse("the input must be [batch, frames, features], with or without the batch"),
    }
}

/// Defines a public call from its arguments after `input`, its outputs, and what makes those of `x`.
macro_rules! call {
    (
        $(#[$doc:meta])*
        $name:ident($($argument:ident: $type:ty),* $(,)?) sized by $sized_by:literal
        fills $($output:ident),+ = |$x:ident| $compute:expr
    ) => {
        $(#[$doc])*
        ///
        /// # Errors
        /// If an argument is [bad](super#errors).
        pub fn $name<E: Float>(input: &DynTensor<E>, $($argument: $type),*) -> Result<()> {
            let call = Call { name: stringify!($name), sized_by: $sized_by };
            call.fill(input, [$(&mut $output.raw),+], |$x| $compute)
        }
    };
    (backward of $forward:ident: $($rest:tt)*) => {
        call! {
            #[doc = concat!("Writes the input's gradient for [`", stringify!($forward), "`].")]
            $($rest)*
        }
    };
}
pub(super) use call;

pub struct Call {
    pub name: &'static str,
    /// The arguments that can make a result too large.
    pub sized_by: &'static str,
}

impl Call {
    /// Writes what `compute` makes of `input` to all of `outputs`, or on an error to none.
    pub fn fill<E, const N: usize>(
        self,
        input: &DynTensor<E>,
        outputs: [&mut RawTensor; N],
        compute: impl FnOnce(RawTensor) -> Result<[RawTensor; N]>,
    ) -> Result<()> {
        self.finish(input, || deliver(compute(read("input", input)?)?, outputs))
    }

    /// [`fill`](Self::fill) for `work` that calls [`deliver`] itself.
    pub fn finish<E>(self, input: &DynTensor<E>, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let shapes = [&*input.raw.array.layout.sizes];
        with_own_buffers(true, work).map_err(|error| match error {
            Error::TooLarge { .. } => {
                Error::op(self.name, &shapes, format!("with this {}, {error}", self.sized_by))
            }
            other => other.of_op(self.name, &shapes),
        })
    }
}

/// Copies each result to its output. Whatever can fail is done before the first is touched.
pub fn deliver<const N: usize>(
    mut results: [RawTensor; N],
    mut outputs: [&mut RawTensor; N],
) -> Result<()> {
    let mut fresh: [Option<Array>; N] = std::array::from_fn(|_| None);
    for ((result, output), fresh) in results.iter_mut().zip(&mut outputs).zip(&mut fresh) {
        let order = result.array.layout.order();
        if output.node.is_none() && output.array.can_hold(result.array.len()) {
            result.array = result.array.arranged(&order)?;
        } else {
            // The thread's own buffers must stay with it, for the next call.
            *fresh = Some(with_own_buffers(false, || result.array.copied(&order))?);
        }
    }
    for ((result, output), fresh) in results.iter().zip(outputs).zip(fresh) {
        match fresh {
            Some(array) => with_own_buffers(false, || *output = array.into()),
            None => output.array.overwrite(&result.array),
        }
    }
    Ok(())
}

/// Adds `scale` times the `gradients` of a weight and of a bias to their sums.
pub fn accumulate<E>(
    (grad_weight, grad_bias): (&mut DynTensor<E>, Option<&mut DynTensor<E>>),
    (of_weight, of_bias): (RawTensor, impl FnOnce() -> Result<RawTensor>),
    scale: f64,
) -> Result<()> {
    let add = |name: &str, sum: &DynTensor<E>, gradient: RawTensor| {
        read_sized(name, sum, &gradient.sizes())?.add(gradient.scale(scale)?)
    };
    let weight = add("grad_weight", grad_weight, of_weight)?;
    match grad_bias {
        Some(grad_bias) => {
            let bias = add("grad_bias", grad_bias, of_bias()?)?;
            deliver([weight, bias], [&mut grad_weight.raw, &mut grad_bias.raw])
        }
        None => deliver([weight], [&mut grad_weight.raw]),
    }
}
