//! A product with filters that each cover one band, and its logarithm.

use super::output_type;
use crate::graph::Op;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};
use crate::{Result, runtime};

/// Its inputs and its `log` are those of the graph's op.
#[derive(Debug)]
pub(crate) struct FilterBank {
    pub log: Option<[f64; 2]>,
}

impl Function for FilterBank {
    fn name(&self) -> &'static str {
        "filter_bank"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::FilterBank { log: self.log })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (ty, x, filters) =
            (output_type(self, &inputs)?, inputs[0].contiguous()?, inputs[1].contiguous()?);
        let (mut out, step) = (
            Array::row_major(ty.dtype, &ty.sizes)?,
            runtime::FilterBank { filters: filters.sizes()[0], bins: filters.sizes()[1] },
        );
        with_float!(ty.dtype, |E| {
            let ((bands, weights), log) = (
                step.bands::<E>(filters.dense()),
                Vec::from_iter(self.log.into_iter().flatten().map(|own| own as E)),
            );
            threads::for_each_chunk(
                out.dense_mut::<E>(),
                step.filters,
                2 * weights.len() + 16 * step.filters,
                |rows, out| {
                    step.apply(&x.dense()[rows.start * step.bins..], &bands, &weights, &log, out);
                },
            );
        });
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.through(g, &|inputs| {
            let sums = inputs[0].clone().linear(inputs[1].clone(), None)?;
            let Some([floor, offset]) = self.log else { return Ok(sums) };
            let is_under = sums.clone().compare_with(runtime::Comparison::Lt, floor)?;
            sums.fill_where(is_under, floor)?.shift(offset)?.ln()
        })
    }
}
