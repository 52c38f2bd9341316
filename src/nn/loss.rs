//! Losses.

use crate::shape::{Labelled, Shape};
use crate::{Float, Tensor};

/// The mean cross entropy of raw class scores, `[batch, classes]`, against class numbers.
///
/// It applies the softmax itself. As in PyTorch, a sample whose label is -100 does not count.
///
/// ```
/// use shapewise::prelude::*;
///
/// let loss = cross_entropy(&Tensor::<s![2, 4]>::zeros(), &Tensor::from([3, 0]));
/// assert!((loss.item() - 4.0_f32.ln()).abs() < 1e-6);
/// ```
///
/// # Panics
/// If a label is out of range, or `Dyn` batch sizes differ.
#[track_caller]
pub fn cross_entropy<S: Labelled<L>, L: Shape, E: Float>(
    scores: &Tensor<S, E>,
    labels: &Tensor<L, i64>,
) -> Tensor<(), E> {
    let () = S::CHECK;
    Tensor::from_op(scores.raw().clone().cross_entropy(labels.raw().clone()))
}
