//! Plain integers as a vector: the reference, and what a microcontroller runs.

use core::array::from_fn;

use super::{Integers, Microkernel, TERMS, Turn, TurnOfWeights};

#[derive(Clone, Copy, Debug)]
pub struct Several<const N: usize>([i32; N]);

impl<const N: usize> Several<N> {
    #[inline(always)]
    fn widened<T: Copy + Into<i32>>(from: &[T]) -> Self {
        let from = &from[..N];
        Self(from_fn(|lane| from[lane].into()))
    }

    #[inline(always)]
    fn zip(self, other: Self, function: impl Fn(i32, i32) -> i32) -> Self {
        Self(from_fn(|lane| function(self.0[lane], other.0[lane])))
    }
}

impl<const N: usize> Integers for Several<N> {
    type Token = ();
    const LANES: usize = N;

    #[inline(always)]
    fn enable<R>((): (), code: impl FnOnce() -> R) -> R {
        code()
    }
    #[inline(always)]
    fn token(self) {}
    #[inline(always)]
    fn splat((): (), value: i32) -> Self {
        Self([value; N])
    }
    #[inline(always)]
    fn load((): (), from: &[i32]) -> Self {
        Self::widened(from)
    }
    #[inline(always)]
    fn load_u16((): (), from: &[u16]) -> Self {
        Self::widened(from)
    }
    #[inline(always)]
    fn load_i8((): (), from: &[i8]) -> Self {
        Self::widened(from)
    }
    #[inline(always)]
    fn store(self, to: &mut [i32]) {
        to[..N].copy_from_slice(&self.0);
    }
    #[inline(always)]
    fn store_i8(self, to: &mut [i8]) {
        for (to, lane) in to[..N].iter_mut().zip(self.0) {
            *to = lane.clamp(-128, 127) as i8;
        }
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_add)
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_mul)
    }
    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        self.zip(other, |a, b| ((i64::from(a) * i64::from(b) + (1 << 31)) >> 32) as i32)
    }
    #[inline(always)]
    fn shift_right(self, bits: Self) -> Self {
        self.zip(bits, |lane, bits| lane.wrapping_shr(bits as u32))
    }
    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        self.zip(low, i32::max).zip(high, i32::min)
    }

    #[cfg(arm_dsp)]
    #[inline(always)]
    fn add_products(mut self, x: &[i8], zero: i8, weights: &[i8]) -> Self {
        let (x, weights) = (&x[..N], &weights[..N]);
        match (self.0.first_chunk_mut(), x.first_chunk(), weights.first_chunk()) {
            (Some(accumulators), Some(x), Some(weights)) if N == 4 => {
                super::dsp::add_products(accumulators, *x, zero, *weights)
            }
            _ => {
                return self.add(
                    Self::widened(x).add(Self([-i32::from(zero); N])).mul(Self::widened(weights)),
                );
            }
        }
        self
    }
}

#[cfg(not(arm_dsp))]
impl Microkernel for Several<2> {
    #[inline(always)]
    fn spread<const ROWS: usize>((): (), terms: &[i8; TERMS], row: usize, turn: &mut Turn<ROWS>) {
        turn[row] = bytemuck::cast(terms.map(i16::from));
    }

    #[inline(always)]
    fn microkernel<const ROWS: usize>(
        self,
        turns: &[Turn<ROWS>],
        weights: &[TurnOfWeights],
    ) -> [Self; ROWS] {
        let mut accumulators = [self; ROWS];
        for (turn, words) in turns.iter().zip(&weights[..turns.len()]) {
            for (accumulators, terms) in accumulators.iter_mut().zip(turn) {
                for (term, &x) in bytemuck::cast_ref::<_, [i16; TERMS]>(terms).iter().enumerate() {
                    let weights = Self(from_fn(|column| {
                        ((words[term / 4 * 2 + column] >> (term % 4 * 8)) as i8).into()
                    }));
                    *accumulators = accumulators.add(weights.mul(Self([x.into(); 2])));
                }
            }
        }
        accumulators
    }
}

#[cfg(arm_dsp)]
impl Microkernel for Several<2> {
    #[inline(always)]
    fn spread<const ROWS: usize>((): (), terms: &[i8; TERMS], row: usize, turn: &mut Turn<ROWS>) {
        super::dsp::spread(terms, row, turn);
    }

    #[inline(always)]
    fn microkernel<const ROWS: usize>(
        self,
        turns: &[Turn<ROWS>],
        weights: &[TurnOfWeights],
    ) -> [Self; ROWS] {
        let accumulators = super::dsp::microkernel(self.0, turns, weights);
        from_fn(|row| Self(accumulators[row]))
    }
}
