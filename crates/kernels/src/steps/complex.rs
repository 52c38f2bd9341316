//! Steps between complex numbers and their parts.

use super::Context;
use crate::Complex;

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub imaginary: bool,
}

impl Part {
    pub fn run<E: Copy>(&self, _: Context, x: &[Complex<E>], out: &mut [E]) {
        out.iter_mut().zip(x).for_each(|(out, x)| *out = if self.imaginary { x.im } else { x.re });
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FromParts {}

impl FromParts {
    pub fn run<E: Copy>(&self, _: Context, real: &[E], imaginary: &[E], out: &mut [Complex<E>]) {
        for (out, (&re, &im)) in out.iter_mut().zip(real.iter().zip(imaginary)) {
            *out = Complex { re, im };
        }
    }
}
