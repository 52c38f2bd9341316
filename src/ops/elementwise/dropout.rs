//! Dropout.

use crate::Result;
use crate::graph::ir::TrainingOp;
use crate::kernels::elementwise::dropout::dropout;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};

/// What decides a mask.
pub(crate) enum Key {
    Fixed(u64),
    /// In a training plan: so many draws on from where this stream is when a step begins.
    Drawn(RawTensor, usize),
}

/// Multiplies by a mask that `key` decides. The gradient is the same op with the same key.
#[derive(Clone, Debug)]
struct Dropout {
    /// In a training plan, whose stream is the second input, the number of the draw.
    key: u64,
    rate: f64,
    /// The order of the axes in which the mask is laid over the elements.
    order: Axes,
}

impl Function for Dropout {
    fn name(&self) -> &'static str {
        "dropout"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Training(TrainingOp::Dropout {
            rate: self.rate,
            order: self.order,
            draw: self.key as usize,
        })
    }

    fn keeps(&self) -> Keeps {
        Keeps::Input(1)
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let x = inputs[0].arranged(&self.order)?;
        let mut out = Array::unwritten(x.dtype(), x.sizes(), &self.order)?;
        with_float!(x.dtype(), |E| threads::for_each_chunk(
            out.dense_mut::<E>(),
            1,
            8,
            |range, out| {
                dropout(level(), self.key, self.rate, range.start, &x.dense()[range], out);
            }
        ));
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let stream = (pass.input_count() > 1).then(|| pass.input(1));
        pass.give(0, |_| RawTensor::apply(self.clone(), [g].into_iter().chain(stream)))
    }
}

impl RawTensor {
    pub(crate) fn dropout(self, key: Key, rate: f64) -> Result<Self> {
        let (key, stream) = match key {
            Key::Fixed(key) => (key, None),
            Key::Drawn(stream, draw) => (draw as u64, Some(stream)),
        };
        Self::apply(
            Dropout { key, rate, order: self.array.layout.order() },
            [self].into_iter().chain(stream),
        )
    }
}
