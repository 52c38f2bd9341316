//! What is done to a sum on its way out of the registers.

use shapewise_macros::Source;

use crate::simd::{Real, Vector, unrolled};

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

    /// [`store`](Self::store) of whole vectors that lie `step` apart from `start` on. The first lanes of
    /// each, as many as are `done`, were stored already.
    #[inline(always)]
    pub fn store_pixels<V: Vector<Scalar = E>, const N: usize>(
        &self,
        mut sums: [V; N],
        done: usize,
        (start, step): (usize, usize),
        out: &mut [E],
    ) {
        let (token, span) = (sums[0].token(), step.saturating_mul(N - 1).saturating_add(V::LANES));
        let out = &mut out[start..][..span];
        let residual = match self.residual {
            Residual::None => None,
            Residual::Slice(values) => Some(&values[start..][..span]),
            Residual::Output => Some(&*out),
        };
        if let Some(residual) = residual {
            unrolled!(N, |index| {
                // SAFETY: the last vector ends at `span`.
                let old = V::load(token, unsafe {
                    residual.get_unchecked(index * step..index * step + V::LANES)
                });
                sums[index] = sums[index] + old;
            });
        }
        match self.activation {
            Activation::None => {}
            Activation::Relu => {
                unrolled!(N, |index| sums[index] = Activation::Relu.apply(sums[index]))
            }
            Activation::Relu6 => {
                unrolled!(N, |index| sums[index] = Activation::Relu6.apply(sums[index]))
            }
        }
        if V::LANES > 1 && done > 0 {
            let lanes = V::lane_numbers(token);
            let is_done = lanes.less(lanes.constant(done as f64));
            unrolled!(N, |index| sums[index] =
                V::select(is_done, V::load(token, &out[index * step..]), sums[index]));
        }
        // SAFETY: as above.
        unrolled!(N, |index| sums[index]
            .store(unsafe { out.get_unchecked_mut(index * step..index * step + V::LANES) }));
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
