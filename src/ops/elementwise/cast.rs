//! Converting between element types.

use crate::graph::Op;
use crate::kernels::elementwise::plain::Comparison;
use crate::shape::Shape;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Scalar, Stored, Traced, with_element,
};
use crate::{DType, DynTensor, Element, Error, Result, Tensor};

#[derive(Debug)]
pub(crate) struct Cast(pub DType);

impl Function for Cast {
    fn name(&self) -> &'static str {
        "cast"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Cast { to: self.0 })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        /// Going through a buffer of scalars takes two loops per type, not one per pair of types.
        const BLOCK: usize = 256;
        let order = inputs[0].layout.order();
        let x = inputs[0].arranged(&order)?;
        let mut out = Array::unwritten(self.0, x.sizes(), &order)?;
        if (x.dtype(), self.0) == (DType::I32, DType::I64) {
            let pairs = out.dense_mut::<i64>().iter_mut().zip(x.dense::<i32>());
            pairs.for_each(|(out, &x)| *out = x.into());
            return Ok(out);
        }
        let mut scalars = [Scalar::Int(0); BLOCK];
        for start in (0..x.len()).step_by(BLOCK) {
            with_element!(x.dtype(), |T| for (scalar, x) in
                scalars.iter_mut().zip(&x.dense::<T>()[start..])
            {
                *scalar = x.to_scalar();
            });
            with_element!(self.0, |T| for (out, &scalar) in
                out.dense_mut()[start..].iter_mut().zip(&scalars)
            {
                *out = T::from_scalar(scalar);
            });
        }
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| g.cast(pass.dtype(0)))
    }
}

impl Array {
    /// A cast that nobody asked for, as of what a file holds. It may round to a float, but fails if a value does not fit.
    pub(crate) fn converted(&self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype {
            return Ok(self.clone());
        }
        let new = RawTensor::from(self.clone()).cast(dtype)?.array;
        let widens = self.dtype().size() < dtype.size()
            && self.dtype().part().is_float() == dtype.part().is_float();
        if (widens && dtype != DType::Bool) || (dtype.is_float() && new.is_finite()?) {
            return Ok(new);
        }
        let is_finite = |value| match value {
            Scalar::Complex(parts) => parts.iter().all(|part| part.is_finite()),
            real => real.as_f64().is_finite(),
        };
        let fits = |old: Scalar, new: Scalar| match (old, new) {
            (Scalar::Int(old), Scalar::Int(new)) => old == new,
            (_, Scalar::Int(_)) => old.as_f64() == new.as_f64(),
            _ => is_finite(new) || !is_finite(old),
        };
        let at = |array: &Self, index: usize| {
            with_element!(array.dtype(), |T| array.strided::<T>()[index].to_scalar())
        };
        let (old, dense) = (self.contiguous()?, new.contiguous()?);
        match (0..old.len()).find(|&index| !fits(at(&old, index), at(&dense, index))) {
            None => Ok(new),
            Some(index) => {
                let value =
                    with_element!(old.dtype(), |T| format!("{:?}", old.strided::<T>()[index]));
                Err(Error::op("conversion", &[], format!("it holds {value}, which {dtype} cannot")))
            }
        }
    }
}

impl RawTensor {
    pub(crate) fn cast(self, dtype: DType) -> Result<Self> {
        match (self.dtype().is_complex(), dtype) {
            _ if self.dtype() == dtype => Ok(self),
            (true, DType::Bool) => self.compare_with(Comparison::Ne, 0.0),
            (true, _) if dtype.is_complex() => {
                Self::in_floats([self], &|[part]| part.cast(dtype.part()))
            }
            (true, _) => self.real()?.cast(dtype),
            (false, _) if dtype.is_complex() => {
                let real = self.cast(dtype.part())?;
                real.zeros_like().and_then(|zeros| Self::from_parts(real, zeros))
            }
            (false, _) => Self::apply(Cast(dtype), [self]),
        }
    }

    /// Runs `linear`, which only moves and adds elements, on types that have no kernel for that:
    /// on each part of complex numbers, and on half precision as `f32`.
    pub(crate) fn in_floats<const N: usize>(
        inputs: [Self; N],
        linear: &dyn Fn([Self; N]) -> Result<Self>,
    ) -> Result<Self> {
        let converted = |convert: fn(Self) -> Result<Self>| {
            let mut inputs = inputs.clone();
            for input in &mut inputs {
                *input = convert(input.clone())?;
            }
            linear(inputs)
        };
        match inputs[0].dtype() {
            complex if complex.is_complex() => {
                Self::from_parts(converted(Self::real)?, converted(Self::imag)?)
            }
            half @ (DType::F16 | DType::BF16) => converted(|x| x.cast(DType::F32))?.cast(half),
            _ => linear(inputs),
        }
    }
}

impl<E: Element> DynTensor<E> {
    /// Converts each element as Rust's `as` does. Any number but 0 becomes `true`.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    #[doc(alias = "to", alias = "astype", alias = "long", alias = "float", alias = "double")]
    pub fn cast<T: Element>(&self) -> Result<DynTensor<T>> {
        self.raw.clone().cast(T::DTYPE).map(DynTensor::from_raw)
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Converts each element as Rust's `as` does. Any number but 0 becomes `true`.
    ///
    /// A complex number becomes its real part. Gradients flow between floating-point and complex types.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1.9_f32, -2.9]).cast::<i64>().to_vec(), [1, -2]);
    /// ```
    #[track_caller]
    #[doc(alias = "to", alias = "astype", alias = "long", alias = "float", alias = "double")]
    pub fn cast<T: Element>(&self) -> Tensor<S, T> {
        Tensor::from_op(self.raw().clone().cast(T::DTYPE))
    }
}
