//! Steps between complex numbers and their parts.

use shapewise_macros::{Source, step};

use super::Context;
use crate::Complex;

#[derive(Clone, Copy, Debug, Source)]
pub struct ComplexPart {
    pub imaginary: bool,
}

#[step(grain = 1)]
impl ComplexPart {
    pub fn run<E: Copy>(&self, context: Context, x: &[Complex<E>], out: &mut [E]) {
        out.iter_mut()
            .zip(&x[context.start..])
            .for_each(|(out, x)| *out = if self.imaginary { x.im } else { x.re });
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct FromParts {}

#[step]
impl FromParts {
    pub fn run<E: Copy>(&self, _: Context, real: &[E], imaginary: &[E], out: &mut [Complex<E>]) {
        for (out, (&re, &im)) in out.iter_mut().zip(real.iter().zip(imaginary)) {
            *out = Complex { re, im };
        }
    }
}
