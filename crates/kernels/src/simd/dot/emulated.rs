//! The lanes, registers and unsigned inputs of AVX-512 VNNI in plain integers, to test its kernels on any machine.

use core::array::from_fn;

use super::DotProduct;
use crate::simd::integers::{Integers, Several};

#[derive(Clone, Copy, Debug)]
pub struct Emulated;

type Vector = Several<16>;

fn lanes(vector: Vector) -> [i32; 16] {
    let mut lanes = [0; 16];
    vector.store(&mut lanes);
    lanes
}

impl DotProduct for Emulated {
    type Vector = Vector;
    const TERMS: usize = 4;
    const OFFSET: u8 = 128;
    const REGISTERS: usize = 32;

    fn token(self) {}

    fn enable<R>(self, code: impl FnOnce() -> R) -> R {
        code()
    }

    fn load_weights(self, from: &[i8]) -> Vector {
        Vector::load(
            (),
            &bytemuck::pod_read_unaligned::<[i32; 16]>(bytemuck::cast_slice(&from[..64])),
        )
    }

    #[inline(never)]
    fn add_products(self, sums: Vector, inputs: Vector, weights: Vector) -> Vector {
        let (inputs, weights): ([u8; 64], [i8; 64]) =
            (bytemuck::cast(lanes(inputs)), bytemuck::cast(lanes(weights)));
        let product = |at: usize| i32::from(inputs[at]) * i32::from(weights[at]);
        sums.add(Vector::load(
            (),
            &from_fn::<_, 16, _>(|lane| (4 * lane..4 * lane + 4).map(product).sum()),
        ))
    }

    fn interleave(self, rows: [&[i8]; 4], out: &mut [i32]) {
        for (at, word) in out[..64].iter_mut().enumerate() {
            *word = bytemuck::cast(rows.map(|row| row[at] ^ i8::MIN));
        }
    }

    #[inline(never)]
    fn multiply_add_high<const LEANS: bool>(
        self,
        x: Vector,
        multiplier: Vector,
        [low, high]: [Vector; 2],
    ) -> Vector {
        let [x, multiplier, low, high] = [x, multiplier, low, high].map(lanes);
        let upper = |at: usize| {
            let addend = i64::from(high[at]) << 32 | i64::from(low[at].cast_unsigned());
            let sum = (i64::from(x[at]) * i64::from(multiplier[at])).wrapping_add(addend);
            (sum.wrapping_sub(i64::from(LEANS && x[at] < 0) << 31) >> 32) as i32
        };
        Vector::load((), &from_fn::<_, 16, _>(upper))
    }
}
