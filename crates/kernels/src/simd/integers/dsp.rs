//! The DSP instructions of the Cortex-M4 and M7, which work on the two halves of a register.
//!
//! `sxtb16` widens a word's even bytes to halves, or its odd ones after a rotation. `smlad` adds the
//! products of both halves to a sum.

use core::arch::asm;

use super::{TERMS, Turn, TurnOfWeights};

/// The even bytes and the odd ones, as halves.
#[inline(always)]
fn split(bytes: [i8; 4]) -> [i32; 2] {
    let (even, odd);
    // SAFETY: it touches only these registers.
    unsafe {
        asm!(
            "sxtb16 {even}, {word}",
            "sxtb16 {word}, {word}, ror #8",
            word = inout(reg) bytemuck::cast::<_, i32>(bytes) => odd,
            even = out(reg) even,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    [even, odd]
}

#[inline(always)]
pub fn add_products([a, b, c, d]: &mut [i32; 4], x: [i8; 4], zero: i8, weights: [i8; 4]) {
    let offsets = u32::from(-i16::from(zero) as u16) * 0x0001_0001;
    // SAFETY: it touches only these registers and the flags.
    unsafe {
        asm!(
            "sxtab16 {even_x}, {offsets}, {x}",
            "sxtb16 {even_w}, {w}",
            "smlabb {a}, {even_x}, {even_w}, {a}",
            "smlatt {c}, {even_x}, {even_w}, {c}",
            "sxtab16 {x}, {offsets}, {x}, ror #8",
            "sxtb16 {w}, {w}, ror #8",
            "smlabb {b}, {x}, {w}, {b}",
            "smlatt {d}, {x}, {w}, {d}",
            a = inout(reg) *a,
            b = inout(reg) *b,
            c = inout(reg) *c,
            d = inout(reg) *d,
            x = inout(reg) bytemuck::cast::<_, i32>(x) => _,
            w = inout(reg) bytemuck::cast::<_, i32>(weights) => _,
            offsets = in(reg) offsets,
            even_x = out(reg) _,
            even_w = out(reg) _,
            options(pure, nomem, nostack),
        );
    }
}

/// The rows' words take turns, so that one `ldrd` reads the same terms of two rows.
#[inline(always)]
pub fn spread<const ROWS: usize>(terms: &[i8; TERMS], row: usize, turn: &mut Turn<ROWS>) {
    let ([first, second], words) = (bytemuck::cast(*terms), turn.as_flattened_mut());
    let ([a, b], [c, d]) = (split(first), split(second));
    let row = row % ROWS;
    (words[row], words[ROWS + row], words[2 * ROWS + row], words[3 * ROWS + row]) = (a, b, c, d);
}

/// The sums of two columns, for one row or two. The loop is assembly as it needs every register.
#[inline(always)]
pub fn microkernel<const ROWS: usize>(
    start: [i32; 2],
    turns: &[Turn<ROWS>],
    weights: &[TurnOfWeights],
) -> [[i32; 2]; 2] {
    const { assert!(ROWS == 1 || ROWS == 2) };
    assert!(!turns.is_empty() && turns.len() <= weights.len());
    let ([[mut a, mut b], [mut c, mut d]], inputs) = ([start; 2], turns.as_ptr_range());
    macro_rules! each_four_terms {
        ($($line:literal),*; $($sum:ident)*) => {
            asm!(
                "2:",
                ".rept 2",
                "ldrd {w0}, {w1}, [{weights}], #8",
                $($line,)*
                ".endr",
                "cmp {inputs}, {end}",
                "bne 2b",
                $($sum = inout(reg) $sum,)*
                inputs = inout(reg) inputs.start => _,
                end = in(reg) inputs.end,
                weights = inout(reg) weights.as_ptr() => _,
                w0 = out(reg) _,
                w1 = out(reg) _,
                x0 = out(reg) _,
                x1 = out(reg) _,
                halves = out(reg) _,
                options(pure, readonly, nostack),
            )
        };
    }
    // SAFETY: each pass reads one of `turns` and one of `weights`, of which there are enough, in aligned words.
    unsafe {
        match ROWS {
            1 => each_four_terms!(
                "ldrd {x0}, {x1}, [{inputs}], #8",
                "sxtb16 {halves}, {w0}",
                "smlad {a}, {halves}, {x0}, {a}",
                "sxtb16 {halves}, {w1}",
                "smlad {b}, {halves}, {x0}, {b}",
                "sxtb16 {halves}, {w0}, ror #8",
                "smlad {a}, {halves}, {x1}, {a}",
                "sxtb16 {halves}, {w1}, ror #8",
                "smlad {b}, {halves}, {x1}, {b}";
                a b
            ),
            _ => each_four_terms!(
                "ldrd {x0}, {x1}, [{inputs}], #8",
                "sxtb16 {halves}, {w0}",
                "smlad {a}, {halves}, {x0}, {a}",
                "smlad {c}, {halves}, {x1}, {c}",
                "sxtb16 {halves}, {w1}",
                "smlad {b}, {halves}, {x0}, {b}",
                "smlad {d}, {halves}, {x1}, {d}",
                "ldrd {x0}, {x1}, [{inputs}], #8",
                "sxtb16 {halves}, {w0}, ror #8",
                "smlad {a}, {halves}, {x0}, {a}",
                "smlad {c}, {halves}, {x1}, {c}",
                "sxtb16 {halves}, {w1}, ror #8",
                "smlad {b}, {halves}, {x0}, {b}",
                "smlad {d}, {halves}, {x1}, {d}";
                a b c d
            ),
        }
    }
    [[a, b], [c, d]]
}
