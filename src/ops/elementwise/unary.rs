//! Elementwise functions of one tensor, from the table in the kernels' `functions.rs`.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use super::binary::Elementwise;
use crate::graph::Op;
use crate::kernels::elementwise::functions::unary_functions;
use crate::kernels::elementwise::{Unary, map};
use crate::shape::Shape;
use crate::tensor::trace::level;
use crate::tensor::{Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, with_float};
use crate::{DType, DynTensor, Float, Ordered, Result, Tensor};

macro_rules! kept {
    (input) => {
        Keeps::Inputs
    };
    (output) => {
        Keeps::Output
    };
    (nothing) => {
        Keeps::Nothing
    };
    (input, $pass:ident) => {
        $pass.input(0)
    };
    (output, $pass:ident) => {
        $pass.output()
    };
    (nothing, $pass:ident) => {
        $pass
    };
}

macro_rules! unary_ops {
    ($(
        $(#[$doc:meta])* $name:ident $vis:vis $method:ident: $bound:ident {
            value: $value:expr,
            gradient: |$g:ident, $argument:tt: $kept:ident| $gradient:expr,
            $(example: $given:literal => $result:literal,)?
        }
    )*) => {
        impl Function for Unary {
            fn name(&self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($method),)*
                }
            }

            fn traced(&self, _: Axes) -> Traced {
                Traced::Op(Op::Unary { function: *self })
            }

            fn forward(&self, call: Call<'_>) -> Result<Array> {
                let mut work = Elementwise::new(call.inputs)?;
                with_float!(work.out.dtype(), |E| work.run::<E, 1>(|[x], out| map(level(), *self, x, out)));
                Ok(work.out)
            }

            fn keeps(&self) -> Keeps {
                match self {
                    $(Self::$name => kept!($kept),)*
                }
            }

            fn backward(&self, upstream: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
                pass.give(0, |pass| match self {
                    $(Self::$name => {
                        let ($g, $argument) = (upstream, kept!($kept, pass));
                        $gradient
                    })*
                })
            }
        }

        impl RawTensor {$(
            pub(crate) fn $method(self) -> Result<Self> {
                self.map(Unary::$name)
            }
        )*}

        impl<E: Ordered> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the result does not fit in memory.
            $vis fn $method(self) -> Result<Self> where E: $bound {
                self.raw.$method().map(Self::from_raw)
            }
        )*}

        impl<S: Shape, E: Ordered> Tensor<S, E> {$(
            $(#[$doc])*
            $(
                ///
                /// ```
                #[doc = concat!("let y = shapewise::Tensor::scalar(", stringify!($given), "_f32).", stringify!($method), "();")]
                #[doc = concat!("assert!((y - ", stringify!($result), ").abs().item() < 1e-4);")]
                /// ```
            )?
            #[track_caller]
            $vis fn $method(self) -> Self where E: $bound {
                Self::from_op(self.into_raw().$method())
            }
        )*}
    };
}

unary_functions!(unary_ops);

impl RawTensor {
    #[inline(never)]
    fn map(self, function: Unary) -> Result<Self> {
        // The kernels are for floats. What other numbers have of them is made of their arithmetic.
        match (function, self.dtype()) {
            (_, DType::F32 | DType::F64) => Self::apply(function, [self]),
            (Unary::Negate, DType::I64) => self.subtract_from(0.0),
            (Unary::Negate, _) => Self::in_floats([self], &|[part]| part.negate()),
            (Unary::Square, _) => self.clone().mul(self),
            (Unary::Abs, _) => self.clone().maximum(self.negate()?),
            (Unary::Sign, _) => {
                let [least, most] = [-1.0, 1.0].map(|bound| self.constant_like(bound));
                self.at_least(least?)?.at_most(most?)
            }
            _ => unreachable!("the function is offered only for floats"),
        }
    }
}
