//! What a kernel can ask of a vector, whatever its width.

use core::fmt::Debug;
use core::ops::{Add, AddAssign, BitOr, Div, Mul, Neg, Sub};

use super::math::elementary_functions;
use super::{Level, Single, packed};

/// The most lanes that any vector has.
pub const MAX_LANES: usize = 16;

/// The type of a `#[precompiled]` kernel, for each float.
pub trait Signature {
    type Of<E: Real>;
}

/// A floating-point type, with its vector at each width.
///
/// Only `f32` has real vectors. The widths of `f64` are stand-ins that no level selects, so it
/// runs the same kernels one number at a time.
pub trait Real: num_traits::Float + AddAssign + Default + Debug + Send + Sync + 'static {
    type Bits128: Vector<Scalar = Self>;
    type Bits256: Vector<Scalar = Self>;
    type Bits512: Vector<Scalar = Self>;
    #[cfg(emulated)]
    type Emulated: Vector<Scalar = Self>;

    /// The result of whichever function is for this type, on `arguments`.
    fn either<const N: usize>(
        arguments: [Self; N],
        narrow: fn([f32; N]) -> f32,
        wide: fn([f64; N]) -> f64,
    ) -> Self;

    /// Whichever instance of a kernel is for this type.
    fn instance<S: Signature>(narrow: S::Of<f32>, wide: S::Of<f64>) -> S::Of<Self>;

    fn of(value: f64) -> Self;
    /// `self as i32` for a number from 0 to under 2^31, and else unspecified but no index into an image.
    fn to_index(self) -> i32;
}

impl Real for f32 {
    type Bits128 = packed::Bits128;
    type Bits256 = packed::Bits256;
    type Bits512 = packed::Bits512;
    #[cfg(emulated)]
    type Emulated = packed::Emulated;

    #[inline(always)]
    fn either<const N: usize>(
        arguments: [f32; N],
        narrow: fn([f32; N]) -> f32,
        _: fn([f64; N]) -> f64,
    ) -> f32 {
        narrow(arguments)
    }

    #[inline(always)]
    fn instance<S: Signature>(narrow: S::Of<f32>, _: S::Of<f64>) -> S::Of<f32> {
        narrow
    }

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn to_index(self) -> i32 {
        let within = if (0.0..2_147_483_648.0).contains(&self) { self } else { -1.0 };
        // SAFETY: an `i32` holds it. A cast that saturates is not vectorised.
        unsafe { within.to_int_unchecked() }
    }
}

impl Real for f64 {
    type Bits128 = Single<f64>;
    type Bits256 = Single<f64>;
    type Bits512 = Single<f64>;
    #[cfg(emulated)]
    type Emulated = Single<f64>;

    #[inline(always)]
    fn either<const N: usize>(
        arguments: [f64; N],
        _: fn([f32; N]) -> f32,
        wide: fn([f64; N]) -> f64,
    ) -> f64 {
        wide(arguments)
    }

    #[inline(always)]
    fn instance<S: Signature>(_: S::Of<f32>, wide: S::Of<f64>) -> S::Of<f64> {
        wide
    }

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn to_index(self) -> i32 {
        self as i32
    }
}

macro_rules! declare {
    ($($name:ident($($other:ident)?) $narrow:ident $wide:ident;)*) => {
        $(fn $name(self $(, $other: Self)?) -> Self;)*
    };
}

/// `LANES` numbers that are worked on together.
pub trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Scalar: Real;
    /// Proof that the CPU has this vector's instructions.
    type Token: Copy;
    /// One truth value per lane.
    type Mask: Copy + BitOr<Output = Self::Mask>;
    /// One `i32` per lane.
    type Indices: Copy;

    const LANES: usize;
    /// How many such vectors the CPU holds at once, which decides the size of microkernels.
    const REGISTERS: usize;

    /// The token, if this is the vector of `level`.
    fn select_at(level: Level) -> Option<Self::Token>;
    /// Runs `code` as a function of its own, compiled with this vector's instructions.
    fn enable<R>(token: Self::Token, code: impl FnOnce() -> R) -> R;
    fn token(self) -> Self::Token;

    fn splat(token: Self::Token, value: Self::Scalar) -> Self;
    /// Reads the first `LANES` numbers.
    fn load(token: Self::Token, from: &[Self::Scalar]) -> Self;
    /// Writes the first `LANES` numbers.
    fn store(self, to: &mut [Self::Scalar]);

    /// `self * factor + term`, rounded once where the CPU can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    /// Halves go to the even neighbour.
    fn round(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    elementary_functions!(declare);
    fn sum(self) -> Self::Scalar;
    /// The largest lane, if none is NaN.
    fn largest(self) -> Self::Scalar;

    fn less(self, other: Self) -> Self::Mask;
    fn at_most(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn is_nan(self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    fn splat_index(token: Self::Token, index: i32) -> Self::Indices;
    fn select_index(mask: Self::Mask, yes: Self::Indices, no: Self::Indices) -> Self::Indices;
    /// Writes the first `LANES` indices.
    fn store_indices(indices: Self::Indices, to: &mut [i32]);

    /// Writes the 4×4 block `rows`, transposed, to four rows of `to` that are `step` apart.
    #[inline(always)]
    fn transpose4(
        _: Self::Token,
        rows: [&[Self::Scalar; 4]; 4],
        to: &mut [Self::Scalar],
        step: usize,
    ) {
        for column in 0..4 {
            to[column * step..][..4].copy_from_slice(&rows.map(|row| row[column]));
        }
    }

    #[inline(always)]
    fn zero(token: Self::Token) -> Self {
        Self::splat(token, Self::Scalar::default())
    }

    /// # Safety
    /// `from` has `LANES` numbers.
    #[inline(always)]
    unsafe fn read(token: Self::Token, from: *const Self::Scalar) -> Self {
        // SAFETY: the caller vouches for them. Without the hint, a loop over wrapping pointers would test each.
        Self::load(token, unsafe {
            core::hint::assert_unchecked(!from.is_null());
            core::slice::from_raw_parts(from, Self::LANES)
        })
    }

    /// # Safety
    /// `to` has room for `LANES` numbers.
    #[inline(always)]
    unsafe fn write(self, to: *mut Self::Scalar) {
        // SAFETY: as above.
        self.store(unsafe {
            core::hint::assert_unchecked(!to.is_null());
            core::slice::from_raw_parts_mut(to, Self::LANES)
        });
    }

    /// Reads the first `LANES` numbers from the bits of IEEE halves.
    #[inline(always)]
    fn load_f16(token: Self::Token, from: &[u16]) -> Self {
        let mut lanes = [Self::Scalar::default(); MAX_LANES];
        for (lane, &own) in lanes.iter_mut().zip(&from[..Self::LANES]) {
            let (sign, bits) = (u32::from(own & 0x8000) << 16, u32::from(own & 0x7fff));
            // No product has a subnormal operand, which some CPUs are slow at.
            let magnitude = match bits {
                ..0x400 => (bits as i32 as f32 / 16_777_216.0).to_bits(),
                0x7c00.. => bits << 13 | 0x7f80_0000,
                _ => (bits << 13) + (112 << 23),
            };
            *lane = Self::Scalar::of(f32::from_bits(magnitude | sign).into());
        }
        Self::load(token, &lanes)
    }

    /// The same from the upper halves of `f32`.
    #[inline(always)]
    fn load_bf16(token: Self::Token, from: &[u16]) -> Self {
        widened(
            token,
            from,
            #[inline(always)]
            |own| f32::from_bits(u32::from(own) << 16),
        )
    }

    #[inline(always)]
    fn load_i8(token: Self::Token, from: &[i8]) -> Self {
        widened(token, from, f32::from)
    }

    /// The same from the `upper` or the lower four bits of each byte, which are signed.
    #[inline(always)]
    fn load_i4(token: Self::Token, from: &[i8], upper: bool) -> Self {
        let shift = if upper { 24 } else { 28 };
        widened(
            token,
            from,
            #[inline(always)]
            |own| (i32::from(own) << shift >> 28) as f32,
        )
    }

    /// `self * 2^exponent` for a whole exponent, if one instruction gives that.
    #[inline(always)]
    fn scale_at_once(self, _exponent: Self) -> Option<Self> {
        None
    }

    /// 0, 1, 2 and so on.
    #[inline(always)]
    fn lane_numbers(token: Self::Token) -> Self {
        Self::load(
            token,
            &core::array::from_fn::<_, MAX_LANES, _>(|lane| Self::Scalar::of(lane as f64)),
        )
    }

    /// `value` in every lane.
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.token(), Self::Scalar::of(value))
    }

    /// Reads `LANES` numbers, or all that there are and then zeros.
    #[inline(always)]
    fn load_some(token: Self::Token, from: &[Self::Scalar]) -> Self {
        if from.len() >= Self::LANES {
            return Self::load(token, from);
        }
        let mut lanes = [Self::Scalar::default(); MAX_LANES];
        // SAFETY: `from` is shorter than a vector, which fits in `lanes`.
        unsafe { copy_few::<Self, _>(from.as_ptr(), lanes.as_mut_ptr(), from.len()) };
        Self::load(token, &lanes)
    }

    /// Writes `LANES` numbers, or as many as fit.
    #[inline(always)]
    fn store_some(self, to: &mut [Self::Scalar]) {
        if to.len() >= Self::LANES {
            return self.store(to);
        }
        let mut lanes = [Self::Scalar::default(); MAX_LANES];
        self.store(&mut lanes);
        // SAFETY: `to` is shorter than a vector, which fits in `lanes`.
        unsafe { copy_few::<Self, _>(lanes.as_ptr(), to.as_mut_ptr(), to.len()) };
    }

    /// Writes `LANES` indices, or as many as fit.
    #[inline(always)]
    fn store_some_indices(indices: Self::Indices, to: &mut [i32]) {
        if to.len() >= Self::LANES {
            return Self::store_indices(indices, to);
        }
        let mut lanes = [0; MAX_LANES];
        Self::store_indices(indices, &mut lanes);
        // SAFETY: `to` is shorter than a vector, which fits in `lanes`.
        unsafe { copy_few::<Self, _>(lanes.as_ptr(), to.as_mut_ptr(), to.len()) };
    }

    /// The larger number in each lane, or NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        Self::select(self.less(other) | other.is_nan(), other, self)
    }

    /// The smaller number in each lane, or NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        Self::select(other.less(self) | other.is_nan(), other, self)
    }

    /// Keeps NaN.
    #[inline(always)]
    fn relu(self) -> Self {
        Self::select(self.less(self.constant(0.0)), self.constant(0.0), self)
    }

    /// Keeps NaN.
    #[inline(always)]
    fn clamp(self, low: f64, high: f64) -> Self {
        let (low, high) = (self.constant(low), self.constant(high));
        Self::select(self.less(low), low, Self::select(high.less(self), high, self))
    }

    /// `exp` of what is at most 0, for softmax: quicker, and within 3e-7. Under -87 it may give 0.
    #[inline(always)]
    fn exp_of_negative(self) -> Self {
        self.exp()
    }

    /// `tanh` for the gates of recurrent layers: quicker, and within 5e-7.
    #[inline(always)]
    fn gate_tanh(self) -> Self {
        self.tanh()
    }

    /// The same for `sigmoid`, whose tail it rounds to 0.
    #[inline(always)]
    fn gate_sigmoid(self) -> Self {
        let half = self.constant(0.5);
        (self * half).gate_tanh().mul_add(half, half)
    }

    /// The share of a standard normal distribution that lies below, within 2e-7.
    #[inline(always)]
    fn normal_cdf(self) -> Self {
        let half = self.constant(0.5);
        (self * self.constant(core::f64::consts::FRAC_1_SQRT_2)).erf().mul_add(half, half)
    }

    #[inline(always)]
    fn sigmoid(self) -> Self {
        let (one, small) = (self.constant(1.0), (-self.abs()).exp());
        Self::select(self.less(self.constant(0.0)), small, one) / (one + small)
    }
}

/// A plain loop, for the compiler to vectorise.
#[inline(always)]
fn widened<V: Vector, T: Copy>(token: V::Token, from: &[T], widen: impl Fn(T) -> f32) -> V {
    let mut lanes = [V::Scalar::default(); MAX_LANES];
    for (lane, &own) in lanes.iter_mut().zip(&from[..V::LANES]) {
        *lane = V::Scalar::of(widen(own).into());
    }
    V::load(token, &lanes)
}

/// Copies fewer items than `V` has lanes, in fixed-size pieces: a call to `memcpy` would spill every register.
///
/// Every kernel has many copies of this, so it has no checks: they would take a tenth of the build.
///
/// # Safety
/// Both places must hold `len` items, and be apart.
#[inline(always)]
unsafe fn copy_few<V: Vector, T: Copy>(from: *const T, to: *mut T, len: usize) {
    macro_rules! both_ends {
        ($($piece:literal)*) => {$(
            if const { V::LANES > $piece } && len >= $piece {
                // SAFETY: both pieces lie within the `len` items.
                unsafe {
                    *to.cast::<[T; $piece]>() = *from.cast();
                    *to.wrapping_add(len - $piece).cast::<[T; $piece]>() = *from.wrapping_add(len - $piece).cast();
                }
                return;
            }
        )*};
    }
    both_ends!(8 4 2 1);
}
