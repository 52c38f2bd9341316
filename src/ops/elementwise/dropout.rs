//! Dropout.

use crate::Result;
use crate::kernels::elementwise::dropout::dropout;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Traced, threads, with_float,
};

/// Multiplies by a mask that `key` decides. The gradient is the same op with the same key.
#[derive(Clone, Debug)]
struct Dropout {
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
        Traced::Eager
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
        pass.give(0, |_| RawTensor::apply(self.clone(), [g]))
    }
}

impl RawTensor {
    pub(crate) fn dropout(self, key: u64, rate: f64) -> Result<Self> {
        Self::apply(Dropout { key, rate, order: self.array.layout.order() }, [self])
    }
}
