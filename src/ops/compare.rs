//! Elementwise comparisons.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::Operand;
use crate::shape::Shape;
use crate::tensor::{Array, Backward, Call, Op, RawTensor, with_element};
use crate::{DType, DynTensor, Element, Result, Tensor};

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $method:ident: $outcomes:pat,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Compare {
            $($name,)*
        }

        impl Compare {
            fn holds(self, outcome: Option<Ordering>) -> bool {
                match self {
                    $(Self::$name => matches!(outcome, $outcomes),)*
                }
            }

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
                self.raw.clone().compare(Compare::$name, other.into_operand()).map(DynTensor::from_raw)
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
                Tensor::from_op(self.raw().clone().compare(Compare::$name, other.into_operand()))
            }
        )*}
    };
}

comparisons! {
    /// Whether each element equals `other`'s. NaN equals nothing.
    Eq eq: Some(Equal),
    /// Whether each element differs from `other`'s. NaN differs from everything.
    Ne ne: None | Some(Less | Greater),
    /// Whether each element is less than `other`'s.
    Lt lt: Some(Less),
    /// Whether each element is at most `other`'s.
    Le le: Some(Less | Equal),
    /// Whether each element is greater than `other`'s.
    Gt gt: Some(Greater),
    /// Whether each element is at least `other`'s.
    Ge ge: Some(Greater | Equal),
}

impl Op for Compare {
    fn name(&self) -> &'static str {
        self.method()
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let (a, b) = (inputs[0].arranged(&order)?, inputs[1].arranged(&order)?);
        let mut out = Array::unwritten(DType::Bool, a.sizes(), &order)?;
        with_element!(a.dtype(), T => for ((out, a), b) in out.dense_mut().iter_mut().zip(a.dense::<T>()).zip(b.dense()) {
            *out = self.holds(a.partial_cmp(b));
        });
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("truth values have no gradient")
    }
}

impl RawTensor {
    pub(super) fn compare(self, comparison: Compare, other: Self) -> Result<Self> {
        Self::apply(comparison, self.paired(other, comparison.method())?)
    }
}
