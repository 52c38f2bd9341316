//! What stands for a board in QEMU: a microphone that reads `microphone.pcm`, a log in `log.bin`, and a count of instructions.

#![no_std]

#[path = "../../program/src/measure.rs"]
mod measure;

use bytemuck::{Pod, bytes_of, cast_slice_mut};
use semihosting::fs::File;
use semihosting::io::{Read, Write};

pub struct Board {
    microphone: File,
    log: File,
    cost: measure::Cost,
}

impl Board {
    pub fn open() -> Self {
        Self {
            microphone: File::open(c"microphone.pcm")
                .expect("microphone.pcm has the samples, in 16 bits"),
            log: File::create(c"log.bin").expect("log.bin can be written"),
            cost: measure::Cost::default(),
        }
    }

    /// Fills `samples`, unless the recording has ended.
    pub fn record(&mut self, samples: &mut [i16]) -> bool {
        self.microphone.read_exact(cast_slice_mut(samples)).is_ok()
    }

    /// Runs `code`, counts what it costs, and logs its result.
    pub fn timed<T: Pod>(&mut self, mut code: impl FnMut() -> T) -> T {
        let mut result = T::zeroed();
        let cost = measure::measure(&mut || result = code());
        self.cost.ticks += cost.ticks;
        self.cost.stack_bytes = self.cost.stack_bytes.max(cost.stack_bytes);
        self.log.write_all(bytes_of(&result)).expect("log.bin can be written");
        result
    }

    pub fn finish(self) -> ! {
        self.cost.report();
        semihosting::process::exit(0)
    }
}

/// The place of the first of the highest `scores`.
pub fn best<T: PartialOrd>(scores: &[T]) -> usize {
    (0..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best })
}
