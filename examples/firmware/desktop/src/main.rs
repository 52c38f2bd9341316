//! Reads what the firmware printed, compares it with the model and with the same emitted code on
//! this computer, and reports its cost: `cargo run --release | cargo desktop [--json]`.

use model::{Net, Result};
use shapewise::prelude::*;

mod digits {
    shapewise::include_plan!("digits");
}

const STACK_LIMIT: i64 = 2048;

/// The numbers on each line that starts with `word`.
fn lines_of(output: &str, word: &str) -> Vec<Vec<i64>> {
    let numbers = |line: &str| {
        line.split([' ', '[', ',', ']']).filter_map(|text| text.parse().ok()).collect()
    };
    output.lines().filter_map(|line| line.strip_prefix(word)).map(numbers).collect()
}

/// Whether the scores are within 1e-4 of the largest that is `expected`.
fn agree(scores: &[f32], expected: &[f32]) -> bool {
    let tolerance = 1e-4 * expected.iter().fold(0.0, |largest, score| score.abs().max(largest));
    scores.len() == expected.len()
        && scores.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance)
}

fn main() -> Result<()> {
    let output = std::io::read_to_string(std::io::stdin())?;
    let (reports, costs) = (lines_of(&output, "sample"), lines_of(&output, "cost"));
    let Some(&[instructions, stack, flash, statics]) = costs.first().map(Vec::as_slice) else {
        return Err(format!("the firmware did not finish: {output}").into());
    };

    let (net, samples, mut arena) =
        (Net::load(model::WEIGHTS)?, std::fs::read(model::SAMPLES)?, digits::Arena::new());
    let samples = samples.as_chunks::<65>().0;
    let (mut matches, mut right) = (reports.len() == samples.len(), 0);
    for ([label, pixels @ ..], report) in samples.iter().zip(&reports) {
        let [_, guess, bits @ ..] = report.as_slice() else {
            return Err("a sample's line is cut short".into());
        };
        let on_firmware: Vec<f32> = bits.iter().map(|&bits| f32::from_bits(bits as u32)).collect();
        let image = std::array::from_fn(|y| std::array::from_fn(|x| pixels[8 * y + x]));
        let (expected, expected_guess) = net.classify(image.into());
        let (on_desktop, _) = digits::run(&mut arena, &image);
        matches &= agree(&on_firmware, &expected.to_vec()) && agree(on_desktop, &expected.to_vec());
        matches &= *guess == expected_guess.item();
        right += usize::from(*guess == i64::from(*label));
    }

    let ram = statics + stack;
    if std::env::args().any(|argument| argument == "--json") {
        println!(
            r#"{{"model": "digits", "dtype": "f32", "instructions": {instructions}, "flash": {flash}, "ram": {ram}, "stack": {stack}, "matches_host": {matches}}}"#
        );
    } else {
        println!("digits, f32: {right} of {} held-out samples right", samples.len());
        println!("  instructions  {instructions} per sample");
        println!("  flash         {flash} bytes, of which {} are weights", digits::WEIGHT_BYTES);
        println!("  RAM           {ram} bytes: {} of arena, {stack} of stack", digits::ARENA_BYTES);
        println!("  matches the host: {matches}");
    }
    match (matches, stack < STACK_LIMIT) {
        (false, _) => Err("the results differ from the host's".into()),
        (_, false) => {
            Err(format!("the stack took {stack} bytes, and the limit is {STACK_LIMIT}").into())
        }
        _ => Ok(()),
    }
}
