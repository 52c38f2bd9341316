//! Scaled dot-product attention.

use crate::graph::Op;
use crate::graph::ir::TrainingOp;
use crate::kernels::attention::gradient_scratch_len;
use crate::kernels::elementwise::plain::Comparison;
use crate::kernels::reduce::Reduction;
use crate::ops::matmul::gemm;
use crate::runtime::{Attention, Stack};
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, Layout, RawTensor, Traced, threads, with_float,
};
use crate::{DynTensor, Element, Result};

/// Its inputs are equal batches of queries, keys and values and, if there is one, of a bias for the scores.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScaledDotProduct {
    pub scale: f64,
    pub causal: bool,
}

/// The last two axes of `layout` as matrices.
pub(crate) fn stack(layout: &Layout) -> Stack {
    let (row, column) = (layout.sizes.len() - 2, layout.sizes.len() - 1);
    Stack {
        starts: layout.strided_index(&Axes::in_order(row)),
        rows: layout.sizes[row],
        columns: layout.sizes[column],
        row_step: layout.strides[row],
        column_step: layout.strides[column],
    }
}

fn data<E: Element>(inputs: &[Array]) -> [&[E]; 4] {
    std::array::from_fn(|index| inputs.get(index).map_or(&[][..], Array::strided))
}

impl ScaledDotProduct {
    pub fn step(&self, layouts: &[Layout]) -> Attention {
        Attention {
            stacks: std::array::from_fn(|index| stack(layouts.get(index).unwrap_or(&layouts[0]))),
            causal: self.causal,
        }
    }

    fn step_for(&self, inputs: &[Array]) -> (Attention, usize) {
        let step = self.step(&inputs.iter().map(|input| input.layout).collect::<Vec<_>>());
        let [queries, keys, values, _] = step.stacks;
        (
            step,
            gemm::cost(
                queries.starts.len() * queries.rows,
                keys.columns + values.columns + 32,
                keys.rows,
            ),
        )
    }

    /// The weights, from ordinary ops.
    pub fn weights(&self, inputs: &[RawTensor]) -> Result<RawTensor> {
        let scores =
            inputs[0].clone().matmul(inputs[1].clone().transpose(-1, -2)?)?.scale(self.scale)?;
        let mut scores = inputs[3..].iter().cloned().try_fold(scores, RawTensor::add)?;
        let (sizes, last) = (scores.sizes(), scores.rank() - 1);
        if self.causal {
            let later = DynTensor::<bool>::ones(&sizes[last - 1..])?
                .triu(sizes[last] as isize - sizes[last - 1] as isize + 1)?;
            scores = scores.fill_where(later.raw.broadcast(&sizes)?, f64::NEG_INFINITY)?;
        }
        let all_see_a_key = inputs.len() == 3 && !(self.causal && sizes[last - 1] > sizes[last]);
        if all_see_a_key || sizes[last] == 0 {
            return scores.softmax(false, -1);
        }
        let largest = scores.clone().detach().extreme_keep(
            "attention",
            Reduction::Max,
            Axes::from_iter([last]),
        )?;
        let is_blind =
            largest.compare_with(Comparison::Eq, f64::NEG_INFINITY)?.broadcast(&sizes)?;
        scores.fill_where(is_blind.clone(), 0.0)?.softmax(false, -1)?.fill_where(is_blind, 0.0)
    }

    fn composed(&self, inputs: &[RawTensor]) -> Result<RawTensor> {
        self.weights(inputs)?.matmul(inputs[2].clone())
    }

    fn planned_backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let (last, op) = (
            g.rank() - 2,
            TrainingOp::AttentionGradient { scale: self.scale, causal: self.causal },
        );
        let lens = [0, 1, 2].map(|index| pass.sizes(index)[last..].iter().product::<usize>());
        let sizes = g.sizes()[..last].iter().copied().chain([lens.iter().sum()]).collect();
        let inputs = [g].into_iter().chain((0..pass.input_count()).map(|index| pass.input(index)));
        let all = RawTensor::planned("attention's gradient", op, sizes, inputs)?;
        (0..3).try_for_each(|index| {
            let part = all.clone().narrow("", -1, lens[..index].iter().sum(), lens[index])?;
            pass.give(index, |pass| part.reshape(&pass.sizes(index)))
        })
    }

    pub fn apply(self, inputs: Vec<RawTensor>) -> Result<RawTensor> {
        match inputs.iter().any(|input| input.array.len() == 0) {
            true => self.composed(&inputs),
            false => RawTensor::apply(self, inputs),
        }
    }
}

impl Function for ScaledDotProduct {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Attention { scale: self.scale, causal: self.causal })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let ((step, cost), sizes) = (self.step_for(&inputs), inputs[0].sizes());
        let mut out =
            Array::row_major(inputs[0].dtype(), &sizes.ending_in(&[step.stacks[2].columns]))?;
        let [result, scratch] = step.lens();
        with_float!(out.dtype(), |E| threads::try_for_each(
            out.dense_mut::<E>().chunks_mut(result).enumerate(),
            cost,
            |(index, out)| {
                let mut scratch = Array::row_major(E::DTYPE, &[scratch])?;
                step.head(data(&inputs), self.scale as E, index).attend(
                    level(),
                    scratch.dense_mut(),
                    out,
                );
                Ok(())
            }
        ))?;
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        if pass.can_plan() && !pass.needs(3) {
            return self.planned_backward(g, pass);
        }
        if pass.must_compose(&g) || pass.needs(3) {
            return pass.through(g, &|inputs| self.composed(inputs));
        }
        let inputs: Vec<_> = (0..pass.input_count()).map(|index| pass.input(index).array).collect();
        let ((step, cost), upstream) = (self.step_for(&inputs), stack(&g.array.layout));
        let room = |index| Array::row_major(g.dtype(), &pass.sizes(index));
        let (mut found, heads) = ([room(0)?, room(1)?, room(2)?], upstream.starts.len());
        with_float!(g.dtype(), |E| {
            let [queries, keys, values] = found.each_mut().map(|all| {
                let len = all.len() / heads;
                all.dense_mut::<E>().chunks_mut(len)
            });
            threads::try_for_each(
                queries.zip(keys).zip(values).enumerate(),
                3 * cost,
                |(index, ((queries, keys), values))| {
                    let head = step.head(data(&inputs), self.scale as E, index);
                    let len = gradient_scratch_len(
                        [head.queries.rows, head.keys.rows],
                        [head.keys.columns, head.values.columns],
                    );
                    let (mut scratch, upstream) = (
                        Array::row_major(E::DTYPE, &[len])?,
                        upstream.matrix(g.array.strided(), index),
                    );
                    head.gradients(level(), upstream, scratch.dense_mut(), [queries, keys, values]);
                    Ok(())
                },
            )
        })?;
        found
            .into_iter()
            .enumerate()
            .try_for_each(|(index, gradient)| pass.give(index, |_| Ok(gradient.into())))
    }
}
