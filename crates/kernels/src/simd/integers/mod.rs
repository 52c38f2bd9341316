//! Vectors of `i32`, for the int8 kernels. Every instruction set gives the same bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod several;

#[cfg(target_arch = "x86_64")]
pub use avx2::Avx2 as Wide;
#[cfg(target_arch = "aarch64")]
pub use neon::Neon as Wide;
pub use several::Several;

/// The most lanes of the vectors that read the portable layout of weights.
pub const MAX_INTEGERS: usize = 8;
/// The most rows of a [`Microkernel`] on this architecture.
pub const MAX_ROWS: usize =
    if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) { 8 } else { 1 };
/// The terms of each sum that one turn of a microkernel's loop adds.
pub const TERMS: usize = 8;

/// One turn's weights for two columns, as little-endian words: four of the first column's, four of
/// the second's, and the same again.
pub type TurnOfWeights = [i32; 4];
/// One turn's inputs for each row, in the form that the microkernel wants.
pub type Turn<const ROWS: usize> = [[i32; 4]; ROWS];

/// `LANES` integers that are worked on together. Arithmetic wraps.
pub trait Integers: Copy {
    /// Proof that the CPU has this vector's instructions.
    type Token: Copy;
    const LANES: usize;

    /// Runs `code`, compiled with this vector's instructions.
    fn enable<R>(token: Self::Token, code: impl FnOnce() -> R) -> R;
    fn token(self) -> Self::Token;

    fn splat(token: Self::Token, value: i32) -> Self;
    fn load(token: Self::Token, from: &[i32]) -> Self;
    fn load_u16(token: Self::Token, from: &[u16]) -> Self;
    fn load_i8(token: Self::Token, from: &[i8]) -> Self;
    fn store(self, to: &mut [i32]);
    /// Saturates.
    fn store_i8(self, to: &mut [i8]);

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self * other / 2^32`, with halves rounded up.
    fn mul_high(self, other: Self) -> Self;
    /// `self / 2^bits`, rounded down, for 0 to 31 bits.
    fn shift_right(self, bits: Self) -> Self;
    fn clamp(self, low: Self, high: Self) -> Self;

    /// `self + (x - zero) * weights`
    #[inline(always)]
    fn add_products(self, x: &[i8], zero: i8, weights: &[i8]) -> Self {
        let token = self.token();
        let x = Self::load_i8(token, x).add(Self::splat(token, -i32::from(zero)));
        self.add(x.mul(Self::load_i8(token, weights)))
    }
}

/// A vector that can be a row of a product's microkernel.
pub trait Microkernel: Integers {
    /// Writes one row's `terms` to `turn`.
    fn spread<const ROWS: usize>(
        token: Self::Token,
        terms: &[i8; TERMS],
        row: usize,
        turn: &mut Turn<ROWS>,
    );

    /// Each row's sums, which start from `self`. `weights` has all turns of one pair of columns, and then those of
    /// the next. Lanes for which it has none get any value.
    fn microkernel<const ROWS: usize>(
        self,
        turns: &[Turn<ROWS>],
        weights: &[TurnOfWeights],
    ) -> [Self; ROWS];
}

/// The turns of the pair of columns `index`, or else of the first.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn pair(weights: &[TurnOfWeights], turns: usize, index: usize) -> &[TurnOfWeights] {
    &weights[if (index + 1) * turns <= weights.len() { index * turns } else { 0 }..][..turns]
}

/// Calls `function::<I>(token, arguments..)` with the vector of `level`. Where there is none, `I` is so many `lanes`
/// of plain integers.
macro_rules! dispatch_integers {
    ($level:expr, $lanes:literal, $function:ident ($($argument:expr),* $(,)?)) => {
        'done: {
            use $crate::simd::integers::{self, Integers};
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            if let Some(token) = integers::Wide::select_at($level) {
                break 'done integers::Wide::enable(
                    token,
                    #[inline(always)]
                    || $function::<integers::Wide>(token, $($argument),*),
                );
            }
            let _ = $level;
            break 'done integers::Several::<$lanes>::enable((), #[inline(always)] || $function::<integers::Several<$lanes>>((), $($argument),*));
        }
    };
}
pub(crate) use dispatch_integers;
