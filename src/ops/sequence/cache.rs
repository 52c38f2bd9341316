//! Writing to a cache in place, and attending to as much of it as is filled.

use crate::graph::Op;
use crate::ops::sequence::attention::ScaledDotProduct;
use crate::ops::signal::output_type;
use crate::runtime::{self, Context, Operand};
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Layout, RawTensor, Traced, threads, with_element,
    with_float,
};
use crate::{Error, Result};

/// Its inputs are those of the graph's op, as are the next one's.
#[derive(Debug)]
pub(crate) struct Append {
    pub axis: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PartialAttention {
    pub scale: f64,
    pub causal: bool,
}

fn no_gradient() -> Error {
    Error::op(
        "backward",
        &[],
        "a gradient would have to flow through a `KvCache`, which keeps no history; train on whole sequences",
    )
}

impl Function for Append {
    fn name(&self) -> &'static str {
        "append"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Append { axis: self.axis })
    }

    fn forward(&self, Call { mut inputs, .. }: Call<'_>) -> Result<Array> {
        let ty = output_type(self, &inputs)?;
        let (mut cache, order, [_, size, inner]) =
            (inputs.remove(0), Axes::in_order(ty.sizes.len()), ty.sizes.around(self.axis));
        if !cache.layout.is_dense_in(&order) || !cache.is_unshared() {
            cache = cache.copied(&order)?;
        }
        let (new, step) = (
            inputs[0].contiguous()?,
            runtime::Append { size, new: inputs[0].sizes()[self.axis], inner },
        );
        let (filled, count) = (inputs[1].strided(), inputs[2].strided());
        with_element!(ty.dtype, |T| step.run::<T>(
            Context::detect(),
            Operand::Output,
            new.dense(),
            filled,
            count,
            cache.dense_mut()
        ))?;
        Ok(cache)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        Err(no_gradient())
    }
}

impl PartialAttention {
    /// The `layouts` are those of the queries, the keys, the values and any bias.
    pub fn step(&self, layouts: &[Layout]) -> runtime::PartialAttention {
        let whole = ScaledDotProduct { scale: self.scale, causal: self.causal }.step(layouts);
        runtime::PartialAttention {
            whole,
            group: whole.stacks[0].starts.len() / whole.stacks[1].starts.len(),
        }
    }
}

impl Function for PartialAttention {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::PartialAttention { scale: self.scale, causal: self.causal })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (ty, floats) =
            (output_type(self, &inputs)?, Vec::from_iter(inputs[..3].iter().chain(inputs.get(5))));
        let (step, counts) = (
            self.step(&Vec::from_iter(floats.iter().map(|own| own.layout))),
            [3, 4].map(|at| inputs[at].strided::<i64>()),
        );
        let (mut out, [result, scratch]) =
            (Array::row_major(ty.dtype, &ty.sizes)?.zeroed(), step.whole.lens());
        let cost = ty.len().saturating_mul(counts[1][0].unsigned_abs() as usize) / 3;
        with_float!(ty.dtype, |E| threads::try_for_each(
            out.dense_mut::<E>().chunks_mut(result).enumerate(),
            cost,
            |(index, out)| {
                let (mut scratch, data) = (
                    Array::row_major(ty.dtype, &[scratch])?,
                    std::array::from_fn(|at| floats.get(at).map_or(&[][..], |own| own.strided())),
                );
                step.attend(
                    level(),
                    data,
                    self.scale as E,
                    counts,
                    index,
                    scratch.dense_mut(),
                    out,
                );
                Ok(())
            }
        ))?;
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        Err(no_gradient())
    }
}
