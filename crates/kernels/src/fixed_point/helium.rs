//! The sum of products with Helium, eight at a time.

use core::arch::asm;

use super::Integer;

#[inline(always)]
pub fn dot<A: Integer, B: Integer>((a, a_zero): (&[A], i8), (b, b_zero): (&[B], i8)) -> i64 {
    let (mut low, mut high) = (0_u32, 0_i32);
    // SAFETY: the loop turns off the lanes past the shorter slice, and with no terms it is skipped.
    unsafe {
        asm!(
            "wlstp.16 lr, {len}, 3f",
            "2: .if {a_size} == 1",
            "    vldrb.s16 q0, [r2], #8",
            ".else",
            "    vldrh.u16 q0, [r2], #16",
            ".endif",
            "vsub.i16 q0, q0, {a_zero}",
            ".if {b_size} == 1",
            "    vldrb.s16 q1, [r3], #8",
            ".else",
            "    vldrh.u16 q1, [r3], #16",
            ".endif",
            "vsub.i16 q1, q1, {b_zero}",
            "vmlaldava.s16 r0, r1, q0, q1",
            "letp lr, 2b",
            "3:",
            a_size = const size_of::<A>(),
            b_size = const size_of::<B>(),
            len = in(reg) a.len().min(b.len()),
            a_zero = in(reg) i32::from(a_zero),
            b_zero = in(reg) i32::from(b_zero),
            inout("r0") low,
            inout("r1") high,
            inout("r2") a.as_ptr() => _,
            inout("r3") b.as_ptr() => _,
            out("lr") _,
            out("s0") _, out("s1") _, out("s2") _, out("s3") _, out("s4") _, out("s5") _, out("s6") _, out("s7") _,
            options(nostack, readonly),
        );
    }
    i64::from(high) << 32 | i64::from(low)
}
