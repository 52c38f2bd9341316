//! Reads each run's inputs from `inputs.bin`, writes its outputs to `outputs.bin`, and prints the greatest cost.
#![no_std]
#![no_main]

mod measure;

#[cfg(target_arch = "arm")]
use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
use riscv_rt::entry;
use semihosting::fs::File;
use semihosting::io::{Read, Write};
use semihosting::process::exit;

// `costs` writes it: the model, and a function `run` that takes it through the board.
include!(concat!(env!("PLAN"), "/run.rs"));

/// It prints no message, which keeps the code that formats one out of the flash.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(101)
}

struct Board {
    inputs: File,
    outputs: File,
    most: measure::Cost,
}

impl Board {
    fn read<T>(&mut self, array: &mut T) {
        // SAFETY: the host has written an array of numbers of this type.
        let bytes =
            unsafe { core::slice::from_raw_parts_mut((&raw mut *array).cast(), size_of::<T>()) };
        assert!(self.inputs.read_exact(bytes).is_ok());
    }

    fn write<T>(&mut self, array: &T) {
        // SAFETY: an array of numbers has no padding.
        let bytes =
            unsafe { core::slice::from_raw_parts((&raw const *array).cast(), size_of::<T>()) };
        assert!(self.outputs.write_all(bytes).is_ok());
    }

    fn timed<T>(&mut self, code: impl FnOnce() -> Option<T>) -> T {
        let (mut code, mut result) = (Some(code), None);
        let cost = measure::measure(&mut || result = code.take().and_then(|own| own()));
        self.most.ticks = self.most.ticks.max(cost.ticks);
        self.most.stack_bytes = self.most.stack_bytes.max(cost.stack_bytes);
        result.unwrap()
    }
}

#[entry]
fn main() -> ! {
    let (Ok(inputs), Ok(outputs)) = (File::open(c"inputs.bin"), File::create(c"outputs.bin"))
    else {
        exit(1)
    };
    let mut board = Board { inputs, outputs, most: measure::Cost::default() };
    run(&mut board);
    board.most.report();
    exit(0)
}
