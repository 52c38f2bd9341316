//! Measuring each row of a matrix against each row of another, with no tensor of all their terms.

use crate::Result;
use crate::graph::Op;
use crate::kernels::elementwise::plain::Comparison;
use crate::kernels::reduce::pairwise::{Metric, distances};
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};

/// From `[batch, rows, depth]` and `[batch, others, depth]` to `[batch, rows, others]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PairwiseDistance {
    pub metric: Metric,
    pub power: f64,
}

impl PairwiseDistance {
    /// The slope of `result` for each term of `a`. All have the shape `[batch, rows, others, depth]`.
    fn slope(self, a: RawTensor, b: RawTensor, result: RawTensor) -> Result<RawTensor> {
        if self.metric == Metric::LogSumExp {
            // A sum of nothing but zeros has no term to blame.
            let is_empty = result.clone().compare_with(Comparison::Eq, f64::NEG_INFINITY)?;
            return a.add(b)?.sub(result.fill_where(is_empty, 0.0)?)?.exp();
        }
        let gap = a.sub(b)?;
        match self.metric {
            Metric::Euclidean => gap.div(result.one_if_zero()?),
            Metric::Power => {
                let share = gap.clone().abs()?.one_if_zero()?.div(result.one_if_zero()?)?;
                share.raise(self.power - 1.0)?.mul(gap.sign()?)
            }
            Metric::Largest => gap.clone().sign()?.only_where(gap.abs()?, Comparison::Eq, result),
            Metric::Manhattan => gap.sign(),
            _ => gap.zeros_like(),
        }
    }
}

impl Function for PairwiseDistance {
    fn name(&self) -> &'static str {
        if self.metric == Metric::LogSumExp { "log_matmul_exp" } else { "cdist" }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::PairwiseDistance { metric: self.metric, power: self.power })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (a, b) = (inputs[0].contiguous()?, inputs[1].contiguous()?);
        let ([batch, rows, depth], others) = (a.sizes().around(1), b.sizes()[1]);
        let mut out = Array::row_major(a.dtype(), &[batch, rows, others])?;
        let cost = others.saturating_mul(depth / 4 + 8);
        with_float!(a.dtype(), |E| threads::for_each_item(
            out.dense_mut::<E>(),
            others,
            cost,
            |row, out| {
                let (a, b) =
                    (&a.dense()[row * depth..][..depth], &b.dense()[row / rows * others * depth..]);
                distances(level(), self.metric, self.power as E, a, b, out);
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Both
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        /// Terms at a time, unless one row has more.
        const BLOCK: usize = 1 << 16;
        let ([batch, rows, depth], others) = (pass.sizes(0).around(1), pass.sizes(1)[1]);
        let share = (BLOCK / (batch * others * depth).max(1)).max(1);
        let (mut of_rows, mut of_others) = (Vec::new(), pass.input(1).zeros_like()?);
        for start in (0..rows.max(1)).step_by(share) {
            let sizes: Axes = [batch, share.min(rows - start), others, depth].into_iter().collect();
            let spread = |x: RawTensor, axis| {
                x.narrow(self.name(), 1, start, sizes[1])?.unsqueeze(axis)?.broadcast(&sizes)
            };
            let b = pass.input(1).unsqueeze(1)?.broadcast(&sizes)?;
            let terms = self
                .slope(spread(pass.input(0), 2)?, b, spread(pass.output(), 3)?)?
                .mul(spread(g.clone(), 3)?)?;
            let total = |axis: usize| {
                terms.clone().sum_keep([axis].into_iter().collect())?.squeeze(axis as isize)
            };
            of_rows.push(total(2)?);
            of_others = of_others.add(total(1)?)?;
        }
        pass.give(0, |_| RawTensor::concat(of_rows, 1))?;
        pass.give(1, |_| {
            if self.metric == Metric::LogSumExp { Ok(of_others) } else { of_others.negate() }
        })
    }
}

impl RawTensor {
    /// Both tensors are matrices, or batches of them that broadcast.
    pub(crate) fn pairwise_distances(self, other: Self, op: PairwiseDistance) -> Result<Self> {
        let (&[.., rows, depth], &[.., others, other_depth]) = (&*self.sizes(), &*other.sizes())
        else {
            return self.refuse_with(&other, op.name(), "both must have at least two axes");
        };
        if depth != other_depth {
            let reason = format!("cannot compare {depth} numbers with {other_depth}");
            return self.refuse_with(&other, op.name(), reason);
        }
        let batch = self.common_batch(&other, op.name())?;
        let flat = |x: Self, rows: usize| {
            let x = x.broadcast(&batch.followed_by(&[rows, depth]))?;
            x.reshape(&[batch.iter().product(), rows, depth])
        };
        Self::apply(op, [flat(self, rows)?, flat(other, others)?])?
            .reshape(&batch.followed_by(&[rows, others]))
    }
}
