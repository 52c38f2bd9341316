//! What a call costs in QEMU, with `-icount shift=0`. An application needs none of this.

use core::ptr::{read_volatile, write_volatile};

const SYSTICK_CONTROL: *mut u32 = 0xE000_E010 as *mut u32;
const SYSTICK_RELOAD: *mut u32 = 0xE000_E014 as *mut u32;
const SYSTICK_VALUE: *mut u32 = 0xE000_E018 as *mut u32;
const PAINT: u32 = 0xC5A3_5A3C;

// From cortex-m-rt's linker script.
unsafe extern "C" {
    static __vector_table: u32;
    static __sidata: u32;
    static __sdata: u32;
    static __edata: u32;
    static mut __sheap: u32;
}

#[derive(Default)]
pub struct Cost {
    /// SysTick's. In QEMU an instruction takes 1 ns; on a board, a tick is a cycle.
    pub ticks: usize,
    pub stack_bytes: usize,
}

impl Cost {
    /// Prints the line that `desktop` reads.
    pub fn report(&self) {
        semihosting::println!(
            "cost {} {} {} {}",
            self.ticks,
            self.stack_bytes,
            flash_bytes(),
            static_bytes()
        );
    }
}

/// The code, the weights and the samples.
fn flash_bytes() -> usize {
    let data = &raw const __edata as usize - &raw const __sdata as usize;
    &raw const __sidata as usize + data - &raw const __vector_table as usize
}

/// The statics, and so the arena.
fn static_bytes() -> usize {
    &raw const __sheap as usize - &raw const __sdata as usize
}

/// Runs `code` once.
///
/// # Panics
/// If it takes over 2^24 ticks.
#[inline(never)]
pub fn measure(code: &mut dyn FnMut()) -> Cost {
    // SAFETY: the registers are SysTick's on every Cortex-M. With no interrupts and no heap, the
    // RAM between the statics and the stack pointer is unused.
    unsafe {
        let top: *mut u32;
        core::arch::asm!("mov {}, sp", out(reg) top);
        let mut word = &raw mut __sheap;
        while word < top {
            write_volatile(word, PAINT);
            word = word.wrapping_add(1);
        }

        write_volatile(SYSTICK_CONTROL, 0);
        write_volatile(SYSTICK_RELOAD, 0x00FF_FFFF);
        write_volatile(SYSTICK_VALUE, 0);
        write_volatile(SYSTICK_CONTROL, 0b101); // on, at the processor's clock
        while read_volatile(SYSTICK_VALUE) == 0 {}
        read_volatile(SYSTICK_CONTROL); // clears the flag that says it wrapped
        let start = read_volatile(SYSTICK_VALUE);
        core::hint::black_box(code)();
        let end = read_volatile(SYSTICK_VALUE);
        assert!(read_volatile(SYSTICK_CONTROL) & (1 << 16) == 0, "SysTick wrapped");

        let mut lowest = &raw mut __sheap;
        while lowest < top && read_volatile(lowest) == PAINT {
            lowest = lowest.wrapping_add(1);
        }
        Cost { ticks: (start - end) as usize, stack_bytes: top as usize - lowest as usize }
    }
}
