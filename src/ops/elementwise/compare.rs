//! Elementwise comparisons.

use super::binary::{Aligned, common_order};
use crate::graph::Op;
use crate::kernels::elementwise::plain::{Comparison, compare};
use crate::ops::Operand;
use crate::shape::Shape;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Traced, threads, with_element,
};
use crate::{DType, DynTensor, Element, Result, Tensor};

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $method:ident: $bound:ident $example:tt,)*) => {
        fn method(comparison: Comparison) -> &'static str {
            match comparison {
                $(Comparison::$name => stringify!($method),)*
            }
        }

        impl<E: Element> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the shapes differ and neither is a scalar.
            pub fn $method(&self, other: impl Operand<Self>) -> Result<DynTensor<bool>> where E: $bound {
                self.raw.clone().compare(Comparison::$name, other.into_operand()).map(DynTensor::from_raw)
            }
        )*}

        impl<S: Shape, E: Element> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let y = shapewise::Tensor::from([1_i64, 2, 3]).", stringify!($method), "(2);")]
            #[doc = concat!("assert_eq!(y.to_vec(), ", stringify!($example), ");")]
            /// ```
            ///
            /// # Panics
            /// If `Dyn` sizes differ.
            #[track_caller]
            pub fn $method<R: Operand<Self>>(&self, other: R) -> Tensor<R::Shape, bool> where E: $bound {
                let () = R::CHECK;
                Tensor::from_op(self.raw().clone().compare(Comparison::$name, other.into_operand()))
            }
        )*}
    };
}

comparisons! {
    /// Whether each element equals `other`'s. NaN equals nothing.
    Eq eq: PartialEq [false, true, false],
    /// Whether each element differs from `other`'s. NaN differs from everything.
    Ne ne: PartialEq [true, false, true],
    /// Whether each element is less than `other`'s.
    Lt lt: PartialOrd [true, false, false],
    /// Whether each element is at most `other`'s.
    Le le: PartialOrd [true, true, false],
    /// Whether each element is greater than `other`'s.
    Gt gt: PartialOrd [false, false, true],
    /// Whether each element is at least `other`'s.
    Ge ge: PartialOrd [false, true, true],
}

impl Function for Comparison {
    fn name(&self) -> &'static str {
        method(*self)
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Compare { comparison: *self })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = common_order(&inputs);
        let (a, b) = (Aligned::new(&inputs[0], &order)?, Aligned::new(&inputs[1], &order)?);
        let mut out = Array::unwritten(DType::Bool, inputs[0].sizes(), &order)?;
        with_element!(
            inputs[0].dtype(),
            [(F32, f32), (F64, f64), (I64, i64), (U8, u8), (Bool, bool)],
            |T| threads::for_each_chunk(out.dense_mut::<bool>(), 1, 1, |range, out| {
                compare::<T, _>(*self, [a.operand(range.clone()), b.operand(range)], out);
            })
        );
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("truth values have no gradient")
    }
}

impl RawTensor {
    pub(crate) fn compare(self, comparison: Comparison, other: Self) -> Result<Self> {
        let [a, b] = self.paired(other, method(comparison))?;
        let wide = match a.dtype() {
            DType::F16 | DType::BF16 => DType::F32,
            DType::I8 | DType::I16 | DType::I32 => DType::I64,
            complex if complex.is_complex() => {
                let real = a.clone().real()?.compare(comparison, b.clone().real()?)?;
                let imaginary = a.imag()?.compare(comparison, b.imag()?)?;
                return if comparison == Comparison::Eq {
                    real.bitand(imaginary)
                } else {
                    real.bitor(imaginary)
                };
            }
            own => own,
        };
        Self::apply(comparison, [a.cast(wide)?, b.cast(wide)?])
    }
}
