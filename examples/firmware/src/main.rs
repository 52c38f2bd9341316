//! Classifies held-out digits. There is no allocator: nothing here could link one.
#![no_std]
#![no_main]

mod measure;

use semihosting::{println, process::exit};

mod digits {
    shapewise::include_plan!("digits");
}

const _: () = assert!(digits::ARENA_BYTES <= 16 * 1024);

/// What a sensor would give: for each sample its label, and 8×8 pixels from 0 to 16.
static SAMPLES: &[u8] = include_bytes!("../model/samples.bin");

#[cortex_m_rt::entry]
fn main() -> ! {
    // `entry` turns this into a safe `&'static mut`.
    static mut ARENA: digits::Arena = digits::Arena::new();

    println!("model digits");
    let mut most = measure::Cost::default();
    for [label, pixels @ ..] in SAMPLES.as_chunks::<65>().0 {
        let image = core::array::from_fn(|y| core::array::from_fn(|x| pixels[8 * y + x]));
        let (mut scores, mut guess) = ([0.0; 10], 0);
        let cost = measure::measure(&mut || {
            let outputs = digits::run(ARENA, &image);
            (scores, guess) = (*outputs.0, *outputs.1);
        });
        (most.ticks, most.stack_bytes) =
            (most.ticks.max(cost.ticks), most.stack_bytes.max(cost.stack_bytes));
        // As bits, which keeps the code for printing floats out of the flash.
        println!("sample {label} {guess} {:?}", scores.map(f32::to_bits));
    }
    most.report();
    exit(0)
}
