//! TFLite's sums and products of two tensors of bytes.

use super::Microkernels;
use crate::simd::dot::{DotProduct, with_dot_product};
use crate::simd::integers::Integers;
use crate::tflite::elementwise::{self, Operation};
use crate::tflite::{Multiplier, OutputStage};

/// A [`Multiplier`] as `(x * power * mantissa + addend) >> 32 >> shift`, as a layer's [rounding](super::Rounding) is.
#[derive(Clone, Copy, Debug)]
struct Scale {
    power: i32,
    mantissa: i32,
    addend: i64,
    /// `None` if it rounds only once.
    shift: Option<i32>,
}

impl Scale {
    /// For numbers of no more than so many `bits` besides their sign, and how many the results have.
    fn of(Multiplier { mantissa, left, right }: Multiplier, bits: u8) -> Option<(Self, u8)> {
        // With no second rounding, twice the number makes the product's upper half the result.
        let power = left + u8::from(right == 0);
        let addend = if right == 0 { 1 << 31 } else { (1 << 30) + (1 << (right + 30)) };
        let own = || Self {
            power: 1 << power,
            mantissa,
            addend,
            shift: right.checked_sub(1).map(i32::from),
        };
        (mantissa >= 0 && bits + power <= 30).then(|| (own(), bits + left))
    }

    #[inline(always)]
    fn apply<D: DotProduct>(&self, dot: D, mut x: D::Vector) -> D::Vector {
        macro_rules! splat {
            ($value:expr) => {
                D::Vector::splat(dot.token(), $value)
            };
        }
        let addend = [splat!(self.addend as i32), splat!((self.addend >> 32) as i32)];
        match (self.mantissa, self.shift, self.power) {
            // A sum's coarser operand is only shifted.
            (0x4000_0000, None, 4..) => return x.mul(splat!(self.power / 4)),
            (.., 2..) => x = x.mul(splat!(self.power)),
            _ => {}
        }
        match self.shift {
            None => dot.multiply_add_high::<false>(x, splat!(self.mantissa), addend),
            Some(shift) => dot
                .multiply_add_high::<true>(x, splat!(self.mantissa), addend)
                .shift_right(splat!(shift)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    microkernels: Microkernels,
    zero_points: [i32; 2],
    /// For a sum, each operand's.
    terms: Option<[Scale; 2]>,
    result: Scale,
    output: OutputStage,
}

impl Arithmetic {
    /// `None` for other operations, and where the portable kernel would wrap around.
    pub fn new(microkernels: Microkernels, own: &elementwise::Arithmetic) -> Option<Self> {
        let elementwise::Arithmetic { zero_points, output, .. } = *own;
        let (terms, bits) = match own.operation {
            Operation::Add => {
                let [(first, a), (second, b)] =
                    [Scale::of(own.first, 8)?, Scale::of(own.second, 8)?];
                (Some([first, second]), a.max(b) + 1)
            }
            Operation::Mul => (None, 16),
            _ => return None,
        };
        let numbers = [zero_points[0], zero_points[1], output.zero_point, output.low, output.high];
        let result = Scale::of(own.result, bits)?.0;
        numbers.iter().all(|&own| i8::try_from(own).is_ok()).then_some(Self {
            microkernels,
            zero_points,
            terms,
            result,
            output,
        })
    }

    /// `b` starts again whenever it runs out.
    pub fn apply(&self, a: &[i8], b: &[i8], out: &mut [i8]) {
        let _: Option<()> = with_dot_product!(self.microkernels.level, |dot| dot.enable(
            #[inline(always)]
            || self.apply_with(dot, a, b, out)
        ));
    }

    #[inline(always)]
    fn apply_with<D: DotProduct>(self, dot: D, a: &[i8], b: &[i8], out: &mut [i8]) {
        let (token, lanes) = (dot.token(), D::Vector::LANES);
        for (a, out) in a[..out.len()].chunks(b.len()).zip(out.chunks_mut(b.len())) {
            let whole = out.len() - out.len() % lanes;
            for ((a, b), out) in
                a.chunks_exact(lanes).zip(b.chunks_exact(lanes)).zip(out.chunks_exact_mut(lanes))
            {
                self.combine(dot, D::Vector::load_i8(token, a), D::Vector::load_i8(token, b))
                    .store_i8(out);
            }
            if whole < out.len() {
                let result = self.combine(
                    dot,
                    dot.load_some(&a[whole..]),
                    dot.load_some(&b[whole..a.len()]),
                );
                dot.store_some(result, &mut out[whole..]);
            }
        }
    }

    #[inline(always)]
    fn combine<D: DotProduct>(&self, dot: D, a: D::Vector, b: D::Vector) -> D::Vector {
        let (token, OutputStage { zero_point, low, high }) = (dot.token(), self.output);
        let (a, b) = (
            a.sub(D::Vector::splat(token, self.zero_points[0])),
            b.sub(D::Vector::splat(token, self.zero_points[1])),
        );
        let exact = match &self.terms {
            Some([first, second]) => first.apply(dot, a).add(second.apply(dot, b)),
            None => a.mul(b),
        };
        self.result
            .apply(dot, exact)
            .add(D::Vector::splat(token, zero_point))
            .clamp(D::Vector::splat(token, low), D::Vector::splat(token, high))
    }
}
