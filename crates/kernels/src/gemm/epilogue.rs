//! What is done to a sum on its way out of the registers.

use shapewise_macros::Source;

use crate::simd::{Real, Vector};

/// Adds a bias and a residual, and then clips the sum. Each part is optional.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a, E> {
    /// One number per column, or none.
    pub bias: &'a [E],
    pub residual: Residual<'a, E>,
    pub activation: Activation,
}

/// The activations that cost a layer nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Activation {
    None,
    Relu,
    Relu6,
}

impl Activation {
    /// Clamping to these does the same, with no branch.
    #[inline(always)]
    pub fn limits(self) -> [f64; 2] {
        match self {
            Self::None => [f64::NEG_INFINITY, f64::INFINITY],
            Self::Relu => [0.0, f64::INFINITY],
            Self::Relu6 => [0.0, 6.0],
        }
    }

    #[inline(always)]
    pub fn apply<V: Vector>(self, x: V) -> V {
        match self {
            Self::None => x,
            Self::Relu => x.relu(),
            Self::Relu6 => x.clamp(0.0, 6.0),
        }
    }
}

/// One number per element of the output.
#[derive(Clone, Copy, Debug)]
pub enum Residual<'a, E> {
    None,
    /// What the output holds already.
    Output,
    /// Laid out as the output is.
    Slice(&'a [E]),
}

impl<'a, E: Real> Epilogue<'a, E> {
    pub const NONE: Self = Self::bias(&[]);
    pub const ADD_TO_OUTPUT: Self = Self { residual: Residual::Output, ..Self::NONE };

    pub const fn bias(bias: &'a [E]) -> Self {
        Self { bias, residual: Residual::None, activation: Activation::None }
    }

    /// The same for the part of the output that starts at `column`, and at element `offset`.
    #[inline(always)]
    pub fn skip(self, column: usize, offset: usize) -> Self {
        let residual = match self.residual {
            Residual::Slice(values) => Residual::Slice(&values[offset..]),
            other => other,
        };
        Self { bias: self.bias.get(column..).unwrap_or_default(), residual, ..self }
    }

    /// Writes the bias and the residual to whole rows of `out`, for a kernel that adds to them.
    pub fn begin(&self, out: &mut [E]) {
        match (self.residual, self.bias) {
            (Residual::None, []) => return out.fill(E::zero()),
            (Residual::None, bias) => {
                // Doubling what is there makes long copies, however short the bias.
                let mut done = bias.len().min(out.len());
                out[..done].copy_from_slice(&bias[..done]);
                while done < out.len() {
                    let len = done.min(bias.len() * 256).min(out.len() - done);
                    out.copy_within(..len, done);
                    done += len;
                }
                return;
            }
            (Residual::Slice(values), _) => out.copy_from_slice(&values[..out.len()]),
            (Residual::Output, _) => {}
        }
        for row in out.chunks_exact_mut(self.bias.len().max(1)) {
            row.iter_mut().zip(self.bias).for_each(|(sum, &bias)| *sum += bias);
        }
    }

    /// Stores as many lanes of `sum` as fit in `out`, which starts at element `offset`. The bias,
    /// which callers keep in registers, must have been added.
    #[inline(always)]
    pub fn store<V: Vector<Scalar = E>>(&self, sum: V, offset: usize, out: &mut [E]) {
        let sum = match self.residual {
            Residual::None => sum,
            Residual::Output => sum + V::load_some(sum.token(), out),
            Residual::Slice(values) => sum + V::load_some(sum.token(), &values[offset..]),
        };
        self.activation.apply(sum).store_some(out);
    }
}
