//! The integer ops of TFLite Micro's audio front end.

use super::output_type;
use crate::Result;
use crate::graph::Op;
use crate::graph::ir::signal::roles;
use crate::runtime::{Context, Signal, TfliteSignal};
use crate::tensor::{Array, Axes, Backward, Call, Function, RawTensor, Traced, with_element};

/// It gives `len` elements for each frame.
#[derive(Debug)]
pub(crate) struct MicroOp {
    pub op: Signal,
    pub len: usize,
}

impl MicroOp {
    /// For a first input of these `sizes`.
    pub fn step(&self, sizes: Axes) -> TfliteSignal {
        let last = sizes[sizes.len() - 1];
        let (other, frames) = match self.op {
            Signal::ShiftLeft | Signal::SquareRoot => (1, 1),
            Signal::NoiseEstimate(_) => (last, sizes[sizes.len() - 2].max(1)),
            op => (roles(op)[0].map_or(0, |_| last), 1),
        };
        TfliteSignal { signal: self.op, lens: [last, other, self.len], frames }
    }
}

impl Function for MicroOp {
    fn name(&self) -> &'static str {
        "micro_frontend"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Signal { op: self.op, len: self.len })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (ty, inputs) = (
            output_type(self, &inputs)?,
            inputs.iter().map(Array::contiguous).collect::<Result<Vec<_>>>()?,
        );
        let (mut out, step, [other, table]) =
            (Array::row_major(ty.dtype, &ty.sizes)?, self.step(inputs[0].sizes()), roles(self.op));
        let (other, table) = (
            other.map_or(&[][..], |at| inputs[at].dense()),
            table.map_or(&[][..], |at| inputs[at].dense()),
        );
        with_element!(inputs[0].dtype(), [(I16, i16), (I32, i32), (I64, i64)], |T| with_element!(
            ty.dtype,
            [(I16, i16), (I32, i32), (I64, i64)],
            |U| {
                step.run::<T, U>(
                    Context::detect(),
                    inputs[0].dense(),
                    other,
                    table,
                    out.dense_mut(),
                );
            }
        ));
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("integers have no gradient")
    }
}
