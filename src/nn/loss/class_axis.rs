//! Which axis holds the classes: naming it, and noticing when it is another than a loss reads.

use crate::tensor::{Axes, RawTensor};
use crate::{Error, Result};

/// A loss whose classes are on `AXIS`, from its `with_class_axis`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let (scores, labels) = (Tensor::<s![8, 4, 4]>::zeros(), Tensor::<s![8, 4], i64>::zeros());
/// let losses = loss::CrossEntropy::new().with_class_axis::<-1>().of(&scores, &labels);
/// assert!((losses.mean().item() - 4.0_f32.ln()).abs() < 1e-6);
/// ```
#[derive(Clone, Debug)]
pub struct ClassAxis<L, const AXIS: isize>(pub(super) L);

/// Refuses labels that fit the scores whether their classes are on axis 1 or on the last.
pub(super) fn check_sizes(op: &'static str, scores: &[usize], labels: &[usize]) -> Result<()> {
    match scores {
        [_, classes, rest @ ..]
            if *classes > 1 && !rest.is_empty() && rest.iter().all(|size| size == classes) =>
        {
            let reason = "the classes could be on axis 1 or on the last; name their axis, with `with_class_axis` or `cross_entropy_axis`";
            Err(Error::op(op, &[scores, labels], reason))
        }
        _ => Ok(()),
    }
}

/// Refuses probabilities, or their logarithms, that sum to 1 along another axis and not along `axis`.
///
/// Other numbers pass, as they need not come from a softmax. In a plan, those of its example are judged.
pub(super) fn check_sums(
    op: &'static str,
    values: &RawTensor,
    are_logs: bool,
    axis: usize,
) -> Result<()> {
    let (sizes, values) = (values.sizes(), RawTensor::from(values.array.clone()));
    let all_sum_to_one = |values: RawTensor, axis| {
        let probabilities = if are_logs { values.exp()? } else { values };
        probabilities.sum_keep(Axes::from_iter([axis]))?.array.lies_within(0.999..=1.001)
    };
    // The first line along an axis settles nearly every case, at nearly no cost.
    let first_line = |axis| {
        let mut others = (0..sizes.len()).filter(|&other| other != axis);
        others.try_fold(values.clone(), |values, other| values.narrow(op, other as isize, 0, 1))
    };
    // Across a batch of one, or by chance across a small one, any numbers may sum to 1.
    for other in (1..sizes.len()).filter(|&other| other != axis && !sizes.contains(&0)) {
        if all_sum_to_one(first_line(other)?, other)?
            && all_sum_to_one(values.clone(), other)?
            && !all_sum_to_one(values.clone(), axis)?
        {
            let reason = format!(
                "the classes are read on axis {axis}, but the probabilities sum to 1 along axis {other}; take the softmax along the classes, or name their axis"
            );
            return Err(Error::op(op, &[&sizes], reason));
        }
    }
    Ok(())
}
