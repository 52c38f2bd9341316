//! What a call costs in QEMU, with `-icount shift=0`.

use core::arch::asm;

const PAINT: u32 = 0xC5A3_5A3C;
/// How much of the stack is painted, if there is that much.
const DEEPEST: usize = 64 << 10;

// From the linker's script.
unsafe extern "C" {
    #[cfg_attr(target_arch = "arm", link_name = "__vector_table")]
    static __stext: u32;
    static __sidata: u32;
    static __sdata: u32;
    static __edata: u32;
    static mut __sheap: u32;
}

#[derive(Default)]
pub struct Cost {
    /// SysTick's, or on RISC-V the instructions. In QEMU an instruction takes 1 ns.
    pub ticks: usize,
    pub stack_bytes: usize,
}

impl Cost {
    /// Prints it, and then the bytes of the flash and of the statics.
    pub fn report(&self) {
        let (start, stored) = (&raw const __sdata as usize, &raw const __sidata as usize);
        let flash = stored + (&raw const __edata as usize - start) - &raw const __stext as usize;
        let statics = &raw const __sheap as usize - start;
        semihosting::println!("cost {} {} {flash} {statics}", self.ticks, self.stack_bytes);
    }
}

/// # Panics
/// If `code` takes over 2^24 ticks.
#[cfg(target_arch = "arm")]
#[inline(always)]
fn ticks(code: &mut dyn FnMut()) -> u32 {
    let [control, reload, value] =
        [0xE000_E010_usize, 0xE000_E014, 0xE000_E018].map(|own| own as *mut u32);
    // SAFETY: these are SysTick's registers on every Cortex-M.
    unsafe {
        control.write_volatile(0);
        reload.write_volatile(0x00FF_FFFF);
        value.write_volatile(0);
        control.write_volatile(0b101); // on, at the processor's clock
        while value.read_volatile() == 0 {}
        control.read_volatile(); // clears the flag that says it wrapped
        let start = value.read_volatile();
        code();
        let end = value.read_volatile();
        assert!(control.read_volatile() & (1 << 16) == 0, "SysTick wrapped");
        start - end
    }
}

#[cfg(target_arch = "riscv32")]
#[inline(always)]
fn ticks(code: &mut dyn FnMut()) -> u32 {
    let (start, end): (u32, u32);
    // SAFETY: it only reads a counter.
    unsafe { asm!("csrr {}, minstret", out(reg) start) };
    code();
    // SAFETY: the same.
    unsafe { asm!("csrr {}, minstret", out(reg) end) };
    end.wrapping_sub(start)
}

/// Runs `code` once.
#[inline(never)]
pub fn measure(code: &mut dyn FnMut()) -> Cost {
    let top: usize;
    // SAFETY: with no interrupts and no heap, the RAM between the statics and the stack pointer is unused.
    // The loop is in assembly because, unoptimised, Rust's would call functions and paint over their frames.
    unsafe {
        #[cfg(target_arch = "arm")]
        asm!("mov {}, sp", out(reg) top);
        #[cfg(target_arch = "riscv32")]
        asm!("mv {}, sp", out(reg) top);
        let mut lowest = (&raw mut __sheap as usize).max(top - DEEPEST);
        #[cfg(target_arch = "arm")]
        asm!("2: str {1}, [{0}]", "adds {0}, #4", "cmp {0}, {2}", "bne 2b", inout(reg) lowest => _, in(reg) PAINT, in(reg) top);
        #[cfg(target_arch = "riscv32")]
        asm!("2: sw {1}, ({0})", "addi {0}, {0}, 4", "bne {0}, {2}, 2b", inout(reg) lowest => _, in(reg) PAINT, in(reg) top);

        let ticks = ticks(core::hint::black_box(code)) as usize;
        while lowest < top && (lowest as *const u32).read_volatile() == PAINT {
            lowest += 4;
        }
        Cost { ticks, stack_bytes: top - lowest }
    }
}
