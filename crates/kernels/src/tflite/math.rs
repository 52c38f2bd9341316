//! Functions in fixed point. "Q4" is an `i32` with 4 bits before the point, which so counts in 2^-27.
//!
//! Each approximation, with its constants and the order of its roundings, is part of TFLite's results.

use super::Multiplier;

/// The greatest Q0.
const ONE: i32 = i32::MAX;
/// In Q0.
const SQRT_HALF: i32 = 1_518_500_250;

/// `a * b / 2^31`, with halves rounded up.
#[inline(always)]
pub fn mul(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32
}

/// `x / 2^bits` for up to 31 bits, with halves rounded away from 0.
#[inline(always)]
pub fn shift_right(x: i32, bits: u32) -> i32 {
    let mask = !(-1_i32).wrapping_shl(bits);
    x.wrapping_shr(bits) + i32::from(x & mask > (mask >> 1) + i32::from(x < 0))
}

/// `x / divisor` for a positive divisor, with halves rounded away from 0.
#[inline(always)]
pub fn rounded_quotient(x: i32, divisor: i32) -> i32 {
    let nudged = x.wrapping_add(x.signum() * (divisor / 2));
    if cfg!(target_os = "none") {
        return nudged / divisor;
    }
    // Vectors can divide only floats, and those of 64 bits are exact enough for any two `i32`.
    // SAFETY: the quotient is no larger than the dividend, and a divisor of 0 is ruled out.
    unsafe { (f64::from(nudged) / f64::from(divisor.max(1))).to_int_unchecked() }
}

/// `x * 2^bits`, saturated.
fn shift_left(x: i32, bits: u32) -> i32 {
    (i64::from(x) << bits).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// The mean, with halves rounded away from 0.
fn mean(a: i32, b: i32) -> i32 {
    let sum = i64::from(a) + i64::from(b);
    ((sum + if sum >= 0 { 1 } else { -1 }) / 2) as i32
}

/// The exponential in Q0 of an `x` that is at most 0, and has 26 or 27 bits of `fraction`.
pub fn exp(x: i32, fraction: u32) -> i32 {
    /// Of -1/4, -1/2, -1 and so on.
    const FACTORS: [i32; 7] =
        [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
    const OF_AN_EIGHTH: i32 = 1_895_147_668;
    const THIRD: i32 = 715_827_883;
    if x >= 0 {
        return ONE;
    }
    // A Taylor series about -1/8 takes the last quarter, and each bit of the rest is a factor.
    let quarter = 1 << (fraction - 2);
    let part = (x & (quarter - 1)) - quarter;
    let t = (part << (31 - fraction)) + (1 << 28);
    let square = mul(t, t);
    let higher = mul(shift_right(mul(square, square), 2) + mul(square, t), THIRD);
    let series =
        OF_AN_EIGHTH.saturating_add(mul(OF_AN_EIGHTH, t + shift_right(higher + square, 1)));
    let quarters = (part - x) >> (fraction - 2);
    (0..)
        .zip(FACTORS)
        .filter(|(bit, _)| quarters >> bit & 1 == 1)
        .fold(series, |product, (_, factor)| mul(product, factor))
}

/// `2 / (1 + x)` in Q2, for a Q0 from 0 on, by Newton's method.
fn twice_reciprocal(x: i32) -> i32 {
    let half = mean(x, ONE);
    // 48/17 - 32/17 * half
    let guess = 1_515_870_810 + mul(half, -1_010_580_540);
    (0..3).fold(guess, |guess, _| {
        guess.wrapping_add(shift_left(mul(guess, (1 << 29) - mul(half, guess)), 2))
    })
}

/// For a positive `x`, a Q0 from a half to 1 and the `n` for which it is `2^n / x`.
pub fn reciprocal(x: u64) -> (i32, u32) {
    let x = x.max(1);
    let fraction = (x << x.leading_zeros() >> 32) as i32 & i32::MAX;
    (shift_left(twice_reciprocal(fraction), 1), x.ilog2())
}

/// From Q4 to Q0.
pub fn sigmoid(x: i32) -> i32 {
    let above = shift_left(twice_reciprocal(exp(-x.saturating_abs(), 27)), 1);
    [ONE - above, 1 << 30, above][(x.signum() + 1) as usize]
}

/// From Q4 to Q0.
pub fn tanh(x: i32) -> i32 {
    x.signum() * shift_left(twice_reciprocal(exp(-x.saturating_abs(), 26)) - (1 << 29), 2)
}

/// From a Q12 of at least 1 to Q5.
pub fn ln(x: i32) -> i32 {
    const LN_2: i32 = 1_488_522_236;
    const FOURTH_ROOT_OF_HALF: i32 = 1_805_811_301;
    // The powers of two are taken out, to within a factor of their root, which leaves `r`. They count in Q6.
    let (zeros, fewer) = (x.leading_zeros(), mul(x, SQRT_HALF).leading_zeros() - 1);
    let r = shift_left(mul(shift_left(x, zeros - 1), SQRT_HALF), 1).min(shift_left(x, fewer));
    let power =
        (((12 - zeros as i32) << 25) + (1 << 23)).max(((12 - fewer as i32) << 25) - (1 << 23));
    // A Padé approximant.
    let (p, q) = (mean(r, FOURTH_ROOT_OF_HALF), 2 * (r - FOURTH_ROOT_OF_HALF));
    let square = mul(q, q);
    let numerator = mul(q, r) + mul(mul(q, square), 117_049_297);
    let denominator = mul(p, 1_057_819_769 + q + mul(127_690_142, square)) + mul(638_450_708, q);
    let quotient = mul(shift_right(numerator, 6), shift_left(twice_reciprocal(denominator), 1));
    shift_left(mul(power, LN_2) + quotient, 1)
}

/// `1 / sqrt(x)`, which is 1 for an `x` under 1.
pub fn inverse_sqrt(x: i32) -> Multiplier {
    if x <= 1 {
        return Multiplier::new(ONE, 0);
    }
    // By a power of four, `x` comes to lie from 2^27 to 2^29. Newton's method then works in Q3.
    let pairs = (x.leading_zeros() as i32 - 3).div_euclid(2);
    let half = shift_right(if pairs < 0 { x >> 2 } else { x << (2 * pairs) } >> 1, 1);
    let root = (0..5).fold(1 << 28, |root, _| {
        let cube = shift_left(mul(mul(root, root), root), 6);
        shift_left(mul(3 << 27, root) - mul(half, cube), 3)
    });
    let (mantissa, exponent) = (mul(root, SQRT_HALF), pairs - 11);
    Multiplier::new(mantissa << exponent.max(0), exponent.min(0))
}

/// The sigmoid of each 24th from 0 on, in 2^-16. These are TFLite's numbers, which are not all the nearest.
#[rustfmt::skip]
static SIGMOIDS: [u16; 256] = [
    32768, 33451, 34133, 34813, 35493, 36169, 36843, 37513, 38180, 38841, 39498, 40149, 40794, 41432, 42064, 42688,
    43304, 43912, 44511, 45102, 45683, 46255, 46817, 47369, 47911, 48443, 48964, 49475, 49975, 50464, 50942, 51409,
    51865, 52311, 52745, 53169, 53581, 53983, 54374, 54755, 55125, 55485, 55834, 56174, 56503, 56823, 57133, 57433,
    57724, 58007, 58280, 58544, 58800, 59048, 59288, 59519, 59743, 59959, 60168, 60370, 60565, 60753, 60935, 61110,
    61279, 61441, 61599, 61750, 61896, 62036, 62172, 62302, 62428, 62549, 62666, 62778, 62886, 62990, 63090, 63186,
    63279, 63368, 63454, 63536, 63615, 63691, 63765, 63835, 63903, 63968, 64030, 64090, 64148, 64204, 64257, 64308,
    64357, 64405, 64450, 64494, 64536, 64576, 64614, 64652, 64687, 64721, 64754, 64786, 64816, 64845, 64873, 64900,
    64926, 64950, 64974, 64997, 65019, 65039, 65060, 65079, 65097, 65115, 65132, 65149, 65164, 65179, 65194, 65208,
    65221, 65234, 65246, 65258, 65269, 65280, 65291, 65301, 65310, 65319, 65328, 65337, 65345, 65352, 65360, 65367,
    65374, 65381, 65387, 65393, 65399, 65404, 65410, 65415, 65420, 65425, 65429, 65433, 65438, 65442, 65445, 65449,
    65453, 65456, 65459, 65462, 65465, 65468, 65471, 65474, 65476, 65479, 65481, 65483, 65485, 65488, 65489, 65491,
    65493, 65495, 65497, 65498, 65500, 65501, 65503, 65504, 65505, 65507, 65508, 65509, 65510, 65511, 65512, 65513,
    65514, 65515, 65516, 65517, 65517, 65518, 65519, 65520, 65520, 65521, 65522, 65522, 65523, 65523, 65524, 65524,
    65525, 65525, 65526, 65526, 65526, 65527, 65527, 65528, 65528, 65528, 65529, 65529, 65529, 65529, 65530, 65530,
    65530, 65530, 65531, 65531, 65531, 65531, 65531, 65532, 65532, 65532, 65532, 65532, 65532, 65533, 65533, 65533,
    65533, 65533, 65533, 65533, 65533, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65535,
];

/// Interpolates that table at `|x| / 2^bits`, in 2^-(16 + bits).
#[inline(always)]
fn interpolated(x: i32, bits: u32) -> Option<i32> {
    let (at, part) =
        ((x.unsigned_abs() >> bits) as usize, (x.unsigned_abs() & ((1 << bits) - 1)) as i32);
    let [below, above] = SIGMOIDS.get(at..)?.first_chunk()?.map(i32::from);
    Some((below << bits) + part * (above - below))
}

/// The sigmoid in 2^-15, of an `x` that counts in 2^-12 / 3.
#[inline(always)]
pub fn sigmoid_16(x: i32) -> i16 {
    let above = interpolated(x, 9).unwrap_or(0x7fff << 10);
    ((if x >= 0 { above } else { (1 << 25) - above - 1 } + (1 << 9)) >> 10) as i16
}

/// The same for the hyperbolic tangent.
#[inline(always)]
pub fn tanh_16(x: i32) -> i16 {
    let above = interpolated(x, 8).unwrap_or(0xffff << 8) - (1 << 23);
    ((if x >= 0 { above } else { -above - 1 } + (1 << 7)) >> 8) as i16
}
