//! Connectionist temporal classification.

use super::Losses;
use super::class_axis::check_sums;
use super::losses::Mean;
use crate::shape::{Dim, Meet};
use crate::{DynTensor, Float, PadMode, Result, Tensor};

/// The logarithm of an impossibility. With -∞ itself, gradients would be NaN.
const NEVER: f64 = -1e30;

loss! {
    /// Connectionist temporal classification: minus the logarithm of the probability of all the ways in which
    /// a sequence of steps can spell its target.
    ///
    /// In the [`mean`](Losses::mean), each loss is first divided by its target's length.
    #[doc(alias = "ctc_loss")]
    Ctc {
        /// Sets the class that spells nothing.
        with_blank(blank: i64 = 0);
        /// Sets whether the loss of a target that its steps cannot spell is 0 rather than infinite. It has no
        /// gradient either way.
        with_zero_infinity(zero_infinity: bool = false);
    }
}

impl Ctc {
    /// The loss of each sequence. `log_probabilities` is `[batch, steps, classes]`, where PyTorch has the steps
    /// first. `targets` is `[batch, longest]`, with any padding. The last two say how much of each counts.
    ///
    /// # Panics
    /// If a length, a label or the blank is out of range, or the softmax was taken along the steps.
    #[track_caller]
    pub fn of<B, T: Dim, C: Dim, N: Dim, L: Dim, X: Dim, Y: Dim, E: Float>(
        &self,
        log_probabilities: &Tensor<(B, T, C), E>,
        targets: &Tensor<(N, L), i64>,
        input_lengths: &Tensor<(X,), i64>,
        target_lengths: &Tensor<(Y,), i64>,
    ) -> Losses<(B,), E>
    where
        B: Dim + Meet<N> + Meet<X> + Meet<Y>,
    {
        let (logs, lengths) =
            (log_probabilities.as_dyn(), [input_lengths.as_dyn(), target_lengths.as_dyn()]);
        Losses::with_mean(logs.composing("ctc", &[targets.sizes()], || {
            Ok((
                self.each(logs, targets.as_dyn(), lengths)?,
                Mean::Per(lengths[1].cast::<E>()?.clamp_min(E::one())?),
            ))
        }))
    }

    fn each<E: Float>(
        &self,
        logs: &DynTensor<E>,
        targets: &DynTensor<i64>,
        [input_lengths, target_lengths]: [&DynTensor<i64>; 2],
    ) -> Result<DynTensor<E>> {
        let ([batch, steps, _], longest) = (logs.raw.sizes().around(1), targets.sizes()[1]);
        if [targets, input_lengths, target_lengths].iter().any(|given| given.sizes()[0] != batch) {
            return logs.raw.refuse("", "there must be a target and two lengths for each sequence");
        }
        check_sums("", &logs.raw, true, 2)?;
        // The states are the target's labels, with a blank before, between and after them.
        let (count, never) = (2 * longest + 1, E::from_f64(NEVER));
        let labels = target_lengths.length_to_mask(longest)?.choose(targets, self.blank)?;
        let blanks = DynTensor::full(&[batch, longest + 1], self.blank)?;
        let pairs = DynTensor::stack(
            [&blanks, &DynTensor::concat([&labels, &blanks.slice(1, ..1)?], 1)?],
            2,
        )?;
        let states = pairs.flatten_from(1)?.slice(1, ..count)?;
        let can_skip = states.ne(states.pad(&[(2, 0)], PadMode::ZEROS)?.slice(1, ..count)?)?;
        let counts = input_lengths.length_to_mask(steps)?.broadcast_axis(2, count)?;
        let emitted = counts
            .choose(logs.gather(2, &states.broadcast_axis(1, steps)?)?, E::zero())?
            .clamp_min(never)?;

        let before =
            |x: &DynTensor<E>| DynTensor::concat([&DynTensor::full(&[batch, 2], never)?, x], 1);
        let mut reached =
            DynTensor::from_fn(
                &[batch, count],
                |at| if at % count == 0 { E::zero() } else { never },
            )?;
        for (emitted, counts) in emitted.unbind(1)?.into_iter().zip(counts.unbind(1)?) {
            let earlier = before(&reached)?;
            let skipped = can_skip.choose(earlier.narrow(1, 0, count)?, never)?;
            let next =
                reached.clone().log_add_exp(earlier.narrow(1, 1, count)?)?.log_add_exp(skipped)?;
            reached = counts.choose((next + emitted)?, reached)?;
        }
        let (ends, last_label) = (before(&reached)?, ((target_lengths * 2)? + 1)?);
        let each = (-ends.pick(1, &last_label)?.log_add_exp(ends.pick(1, &(last_label + 1)?)?)?)?;
        each.masked_fill(
            each.gt(E::from_f64(-NEVER / 2.0))?,
            if self.zero_infinity { E::zero() } else { E::infinity() },
        )
    }
}
