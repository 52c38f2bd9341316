//! The product's innermost loop for the FPU of a Cortex-M, with Helium or without.
//!
//! `vldmia` loads several numbers, or steps its pointer, in one instruction. The compiler does not use it.

use core::arch::asm;

/// The sums of four rows by four columns. Each of `runs` is an offset into the rows and a count of terms.
///
/// # Safety
/// Each of `rows` has the numbers of each run. `right` has four for each term of all runs together, `step` apart.
#[inline(always)]
pub unsafe fn microkernel(
    rows: &[*const f32; 4],
    runs: &[[usize; 2]],
    right: *const f32,
    step: usize,
) -> [[f32; 4]; 4] {
    #[cfg(not(helium_float))]
    macro_rules! term {
        ($row:ident $vector:ident $($sum:literal $column:literal),*) => {
            concat!("vldmia {", stringify!($row), "}!, {{s20}}", $("\nvmla.f32 s", $sum, ", s20, s", $column),*)
        };
    }
    #[cfg(helium_float)]
    macro_rules! term {
        ($row:ident $vector:ident $($rest:tt)*) => {
            concat!(
                "ldr {offset}, [{",
                stringify!($row),
                "}], #4\nvfma.f32 ",
                stringify!($vector),
                ", q0, {offset}"
            )
        };
    }
    // In memory, as Rust cannot pass `s` registers on a core that has no `d` ones.
    let (mut accumulators, runs) = ([[0.0; 4]; 4], runs.as_ptr_range());
    macro_rules! with_rows {
        ($($row:ident: $vector:ident $($sum:literal $column:literal),*;)*) => {
            asm!(
                "vldmia {accumulators}, {{s4-s19}}",
                "b 4f",
                "2:",
                "ldrd {offset}, {len}, [{runs}], #8",
                "cmp {len}, #0",
                "beq 4f",
                "ldrd {a}, {b}, [{rows}]",
                "ldrd {c}, {d}, [{rows}, #8]",
                $(concat!("add {", stringify!($row), "}, {", stringify!($row), "}, {offset}, lsl #2"),)*
                "3:",
                "vldmia {right}, {{s0-s3}}",
                "add {right}, {right}, {step}, lsl #2",
                $(term!($row $vector $($sum $column),*),)*
                "subs {len}, #1",
                "bne 3b",
                "4:",
                "cmp {runs}, {end}",
                "bne 2b",
                "vstmia {accumulators}, {{s4-s19}}",
                $($row = out(reg) _,)*
                offset = out(reg) _,
                len = out(reg) _,
                accumulators = in(reg) &raw mut accumulators,
                rows = in(reg) rows,
                runs = inout(reg) runs.start => _,
                end = in(reg) runs.end,
                right = inout(reg) right => _,
                step = in(reg) step,
                out("s0") _, out("s1") _, out("s2") _, out("s3") _, out("s4") _, out("s5") _, out("s6") _,
                out("s7") _, out("s8") _, out("s9") _, out("s10") _, out("s11") _, out("s12") _, out("s13") _,
                out("s14") _, out("s15") _, out("s16") _, out("s17") _, out("s18") _, out("s19") _, out("s20") _,
                options(nostack),
            )
        };
    }
    // SAFETY: it reads what the caller vouches for, and writes only `accumulators`.
    unsafe {
        with_rows! {
            a: q1 4 0, 5 1, 6 2, 7 3;
            b: q2 8 0, 9 1, 10 2, 11 3;
            c: q3 12 0, 13 1, 14 2, 15 3;
            d: q4 16 0, 17 1, 18 2, 19 3;
        }
    }
    accumulators
}
