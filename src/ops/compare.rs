//! Elementwise comparisons.

use super::Operand;
use crate::kernel::plain::{Comparison, compare};
use crate::shape::Shape;
use crate::simd::Operand::Slice;
use crate::tensor::{Array, Backward, Call, Op, RawTensor, with_element};
use crate::{DType, DynTensor, Element, Result, Tensor};

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $method:ident,)*) => {
        impl Comparison {
            fn method(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($method),)*
                }
            }
        }

        impl<E: Element> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the shapes differ and neither is a scalar.
            pub fn $method(&self, other: impl Operand<Self>) -> Result<DynTensor<bool>> {
                self.raw.clone().compare(Comparison::$name, other.into_operand()).map(DynTensor::from_raw)
            }
        )*}

        impl<S: Shape, E: Element> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// # Panics
            /// If `Dyn` sizes differ.
            #[track_caller]
            pub fn $method<R: Operand<Self>>(&self, other: R) -> Tensor<R::Shape, bool> {
                let () = R::CHECK;
                Tensor::from_op(self.raw().clone().compare(Comparison::$name, other.into_operand()))
            }
        )*}
    };
}

comparisons! {
    /// Whether each element equals `other`'s. NaN equals nothing.
    Eq eq,
    /// Whether each element differs from `other`'s. NaN differs from everything.
    Ne ne,
    /// Whether each element is less than `other`'s.
    Lt lt,
    /// Whether each element is at most `other`'s.
    Le le,
    /// Whether each element is greater than `other`'s.
    Gt gt,
    /// Whether each element is at least `other`'s.
    Ge ge,
}

impl Op for Comparison {
    fn name(&self) -> &'static str {
        self.method()
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let (a, b) = (inputs[0].arranged(&order)?, inputs[1].arranged(&order)?);
        let mut out = Array::unwritten(DType::Bool, a.sizes(), &order)?;
        with_element!(a.dtype(), |T| compare::<T, bool>(
            *self,
            [Slice(a.dense()), Slice(b.dense())],
            out.dense_mut()
        ));
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("truth values have no gradient")
    }
}

impl RawTensor {
    pub(super) fn compare(self, comparison: Comparison, other: Self) -> Result<Self> {
        Self::apply(comparison, self.paired(other, comparison.method())?)
    }
}
