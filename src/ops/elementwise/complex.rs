//! Complex numbers, and their parts.
//!
//! A gradient is `∂L/∂re + i ∂L/∂im`, as in PyTorch. So whatever is made of real ops on the parts
//! has the right one.

use super::binary::common_order;
use crate::graph::Op;
use crate::ops::Operand;
use crate::shape::{SameShape, Shape};
use crate::tensor::{Array, Axes, Backward, Call, Function, RawTensor, Traced, with_float};
use crate::{Complex, DynTensor, Element, Float, Result, Tensor, runtime};

#[derive(Debug)]
pub(crate) struct ComplexPart {
    pub imaginary: bool,
}

#[derive(Debug)]
pub(crate) struct FromParts;

impl Function for ComplexPart {
    fn name(&self) -> &'static str {
        if self.imaginary { "imag" } else { "real" }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::ComplexPart { imaginary: self.imaginary })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let (x, step) =
            (inputs[0].arranged(&order)?, runtime::ComplexPart { imaginary: self.imaginary });
        let mut out = Array::unwritten(x.dtype().part(), x.sizes(), &order)?;
        with_float!(out.dtype(), |E| step.run::<E>(
            runtime::Context::detect(),
            x.dense(),
            out.dense_mut()
        ));
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let zeros = g.zeros_like()?;
        pass.give(0, |_| {
            if self.imaginary {
                RawTensor::from_parts(zeros, g)
            } else {
                RawTensor::from_parts(g, zeros)
            }
        })
    }
}

impl Function for FromParts {
    fn name(&self) -> &'static str {
        "complex"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Complex {})
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = common_order(&inputs);
        let (real, imaginary) = (inputs[0].arranged(&order)?, inputs[1].arranged(&order)?);
        with_float!(real.dtype(), |E| {
            let mut out = Array::unwritten(Complex::<E>::DTYPE, real.sizes(), &order)?;
            runtime::FromParts {}.run::<E>(
                runtime::Context::detect(),
                real.dense(),
                imaginary.dense(),
                out.dense_mut(),
            );
            Ok(out)
        })
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| g.clone().real())?;
        pass.give(1, |_| g.imag())
    }
}

impl RawTensor {
    pub(crate) fn from_parts(real: Self, imaginary: Self) -> Result<Self> {
        Self::apply(FromParts, real.paired(imaginary, "complex")?)
    }

    pub(crate) fn real(self) -> Result<Self> {
        Self::apply(ComplexPart { imaginary: false }, [self])
    }

    pub(crate) fn imag(self) -> Result<Self> {
        Self::apply(ComplexPart { imaginary: true }, [self])
    }

    pub(crate) fn parts(self) -> Result<[Self; 2]> {
        Ok([self.clone().real()?, self.imag()?])
    }

    /// A real tensor is its own conjugate.
    pub(crate) fn conj(self) -> Result<Self> {
        if !self.dtype().is_complex() {
            return Ok(self);
        }
        let [real, imaginary] = self.parts()?;
        Self::from_parts(real, imaginary.negate()?)
    }

    pub(crate) fn magnitude(self) -> Result<Self> {
        let [real, imaginary] = self.parts()?;
        real.hypot(imaginary)
    }

    pub(crate) fn complex_matmul(self, other: Self) -> Result<Self> {
        let ([a, b], [c, d]) = (self.parts()?, other.parts()?);
        let real = a.clone().matmul(c.clone())?.sub(b.clone().matmul(d.clone())?)?;
        Self::from_parts(real, a.matmul(d)?.add(b.matmul(c)?)?)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident -> $out:ty = $raw:expr, $example:literal;)*) => {
        impl<E: Float> DynTensor<Complex<E>> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the result does not fit in memory.
            pub fn $method(&self) -> Result<DynTensor<$out>> {
                self.through($raw)
            }
        )*}

        impl<S: Shape, E: Float> Tensor<S, Complex<E>> {$(
            $(#[$doc])*
            ///
            /// ```
            /// use shapewise::{Complex, Tensor};
            ///
            #[doc = concat!("let y = Tensor::scalar(Complex::new(3.0_f64, -4.0)).", stringify!($method), "();")]
            #[doc = concat!("assert_eq!(y.item(), ", $example, ");")]
            /// ```
            #[track_caller]
            pub fn $method(&self) -> Tensor<S, $out> {
                Tensor::of(self.as_dyn().$method())
            }
        )*}
    };
}

methods! {
    /// The real part of each element.
    real -> E = RawTensor::real, "3.0";
    /// The imaginary part of each element.
    imag -> E = RawTensor::imag, "-4.0";
    /// Each element with the sign of its imaginary part flipped.
    conj -> Complex<E> = RawTensor::conj, "Complex::new(3.0, 4.0)";
    /// The magnitude of each element. Its gradient at 0 is 0.
    abs -> E = RawTensor::magnitude, "5.0";
    /// The angle of each element from the positive real axis, from -π to π.
    #[doc(alias = "arg")]
    angle -> E = |x| x.parts().and_then(|[real, imaginary]| imaginary.atan2(real)), "libm::atan2(-4.0, 3.0)";
    /// `relu` of each part on its own.
    crelu -> Complex<E> = |x| RawTensor::in_floats([x], &|[part]| part.relu()), "Complex::new(3.0, 0.0)";
    /// `tanh` of each part on its own.
    ctanh -> Complex<E> = |x| RawTensor::in_floats([x], &|[part]| part.tanh()), "Complex::new(libm::tanh(3.0), libm::tanh(-4.0))";
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::complex`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    pub fn complex(&self, imaginary: impl Operand<Self>) -> Result<DynTensor<Complex<E>>> {
        self.through(|real| RawTensor::from_parts(real, imaginary.into_operand()))
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Complex numbers with these real parts, and `imaginary` ones.
    ///
    /// ```
    /// use shapewise::{Complex, Tensor};
    ///
    /// let z = Tensor::from([1.0_f32]).complex(Tensor::from([2.0]));
    /// assert_eq!((&z * &z).item(), Complex::new(-3.0, 4.0));
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn complex<R: Operand<Self>>(&self, imaginary: R) -> Tensor<R::Shape, Complex<E>> {
        let () = R::CHECK;
        Tensor::from_op(RawTensor::from_parts(self.raw().clone(), imaginary.into_operand()))
    }
}

impl<E: Float> DynTensor<Complex<E>> {
    /// As [`Tensor::complex_mse`].
    ///
    /// # Errors
    /// If the shapes differ and neither is a scalar.
    pub fn complex_mse(&self, target: &Self) -> Result<DynTensor<E>> {
        self.composing("complex_mse", &[target.sizes()], || {
            let error = (self - target)?;
            (error.real()?.square()? + error.imag()?.square()?)?.mean()
        })
    }
}

impl<S: Shape, E: Float> Tensor<S, Complex<E>> {
    /// The mean of the squared magnitudes of the differences from `target`.
    ///
    /// ```
    /// use shapewise::{Complex, Tensor};
    ///
    /// let z = Tensor::from([Complex::new(3.0_f32, 4.0), Complex::new(0.0, 1.0)]);
    /// assert_eq!(z.complex_mse(&z.zeros_like()).item(), 13.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn complex_mse<T: Shape>(&self, target: &Tensor<T, Complex<E>>) -> Tensor<(), E>
    where
        S: SameShape<T>,
    {
        Tensor::of(self.as_dyn().complex_mse(target.as_dyn()))
    }
}
