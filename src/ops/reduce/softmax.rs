//! Softmax and its logarithm.

use crate::graph::Op;
use crate::kernels::reduce::softmax::{softmax, softmax_of_columns};
use crate::shape::{HasAxis, Shape};
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};
use crate::{DynTensor, Float, Result, Tensor};

#[derive(Debug)]
pub(crate) struct Softmax {
    pub log: bool,
    pub axis: usize,
}

impl Softmax {
    /// The result with no transposing, if the axis is short and many numbers lie inside it.
    fn down_columns(&self, x: &Array) -> Result<Option<Array>> {
        let (len, inner) = (x.sizes()[self.axis], x.layout.strides[self.axis]);
        // One matrix is one thread's, so a large one is transposed.
        let (Some(order), 2..=64, 8.., 1..=65_536) =
            (x.layout.dense_order(), len, inner, x.len().min(len * inner))
        else {
            return Ok(None);
        };
        let mut out = Array::unwritten(x.dtype(), x.sizes(), &order)?;
        with_float!(x.dtype(), |E| threads::for_each_chunk(
            out.dense_mut::<E>(),
            len * inner,
            6 * len * inner,
            |items, out| {
                softmax_of_columns(
                    level(),
                    self.log,
                    [len, inner],
                    &x.dense()[items.start * len * inner..],
                    out,
                );
            }
        ));
        Ok(Some(out))
    }
}

impl Function for Softmax {
    fn name(&self) -> &'static str {
        if self.log { "log_softmax" } else { "softmax" }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Softmax { log: self.log, axis: self.axis })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        if let Some(out) = self.down_columns(&inputs[0])? {
            return Ok(out);
        }
        let order = inputs[0].layout.order_along(self.axis);
        let x = inputs[0].arranged(&order)?;
        let (mut out, len) =
            (Array::unwritten(x.dtype(), x.sizes(), &order)?, x.sizes()[self.axis]);
        with_float!(x.dtype(), |E| threads::for_each_chunk(
            out.dense_mut::<E>(),
            len,
            6 * len + 100,
            |rows, out| {
                softmax(level(), self.log, len, &x.dense()[rows.start * len..], out);
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Output
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let sizes = g.sizes();
        let total = |x: RawTensor| x.sum_keep([self.axis].into_iter().collect())?.broadcast(&sizes);
        pass.give(0, |pass| match (self.log, pass.output()) {
            (true, y) => g.clone().sub(y.exp()?.mul(total(g)?)?),
            (false, y) => g.clone().sub(total(g.mul(y.clone())?)?)?.mul(y),
        })
    }
}

impl RawTensor {
    pub(crate) fn softmax(self, log: bool, axis: isize) -> Result<Self> {
        let axis = self.axis(Softmax { log, axis: 0 }.name(), axis)?;
        Self::apply(Softmax { log, axis }, [self])
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident $log:literal;)*) => {
        impl<E: Float> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If there is no such axis.
            pub fn $method(&self, axis: isize) -> Result<Self> {
                self.raw.clone().softmax($log, axis).map(Self::from_raw)
            }
        )*}

        impl<S: Shape, E: Float> Tensor<S, E> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method<const AXIS: isize>(&self) -> Self
            where
                S: HasAxis<AXIS>,
            {
                Self::from_op(self.raw().clone().softmax($log, AXIS))
            }
        )*}
    };
}

methods! {
    /// Turns the scores along an axis into probabilities: `exp(x)` over the sum of all `exp(x)`.
    softmax false;
    /// The logarithm of [`softmax`](Self::softmax), exact even where that would round to 0.
    log_softmax true;
}
