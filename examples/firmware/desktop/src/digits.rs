//! Checks the digit classifier against the model, and against the same emitted code on this computer.

use model::{Net, Result};
use shapewise::prelude::*;

use crate::{agree, lines_of};

mod emitted {
    shapewise::include_plan!("digits");
}

pub fn matches_host(output: &str) -> Result<bool> {
    let (net, samples, mut arena) =
        (Net::load(model::WEIGHTS)?, std::fs::read(model::SAMPLES)?, emitted::Arena::new());
    let (samples, reports) = (samples.as_chunks::<65>().0, lines_of(output, "sample"));
    let (mut matches, mut right) = (reports.len() == samples.len(), 0);
    for ([label, pixels @ ..], report) in samples.iter().zip(&reports) {
        let [_, guess, bits @ ..] = report.as_slice() else {
            return Err("a sample's line is cut short".into());
        };
        let on_firmware: Vec<f32> = bits.iter().copied().map(f32::from_bits).collect();
        let image = std::array::from_fn(|y| std::array::from_fn(|x| pixels[8 * y + x]));
        let (expected, expected_guess) = net.classify(image.into());
        let (on_desktop, _) = emitted::run(&mut arena, &image);
        matches &= agree(&on_firmware, &expected.to_vec(), 1e-4)
            && agree(on_desktop, &expected.to_vec(), 1e-4);
        matches &= i64::from(*guess) == expected_guess.item();
        right += usize::from(*guess == u32::from(*label));
    }
    eprintln!("digits: {right} of {} held-out samples right", samples.len());
    Ok(matches)
}
