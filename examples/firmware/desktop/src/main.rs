//! Reads what the firmware printed, compares it with the host's results, and reports its cost:
//! `cargo run --release | cargo desktop [--json] [--budget FILE]`.
//!
//! With a budget, it fails if a model's instructions, flash or RAM are over 3% above those in the file.

mod digits;

use model::Result;

const STACK_LIMIT: u32 = 2048;

/// The numbers on each line that starts with `word`.
fn lines_of(output: &str, word: &str) -> Vec<Vec<u32>> {
    let numbers = |line: &str| {
        line.split([' ', '[', ',', ']']).filter_map(|text| text.parse().ok()).collect()
    };
    output
        .lines()
        .filter_map(|line| line.strip_prefix(word)?.strip_prefix(' '))
        .map(numbers)
        .collect()
}

/// Whether the scores are within this `share` of the largest that is `expected`.
fn agree(scores: &[f32], expected: &[f32], share: f32) -> bool {
    let tolerance = share * expected.iter().fold(0.0, |largest, score| score.abs().max(largest));
    scores.len() == expected.len()
        && scores.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance)
}

/// The type that the model `name` computes in, and whether its outputs are the host's: in integers, to the bit.
fn compare(name: &str, output: &str) -> Result<(&'static str, bool)> {
    let Some((_, model)) = tiny_models::ALL.into_iter().find(|(known, _)| *known == name) else {
        return Ok(("f32", digits::matches_host(output)?));
    };
    let (mut model, bits) = (model()?, lines_of(output, "output").concat());
    let has = |dtype| model.plan.summary().steps.iter().any(|step| step.dtype == dtype);
    let integers = [(shapewise::DType::I16, "int16"), (shapewise::DType::I8, "int8")]
        .into_iter()
        .find(|own| has(own.0));
    let (result, features) = model.plan.run(&model.input)?;
    let expected = [result.as_slice(), features.as_slice()].concat();
    Ok(match integers {
        Some((_, name)) => (name, expected.iter().map(|value| value.to_bits()).eq(bits)),
        None => (
            "f32",
            agree(&bits.into_iter().map(f32::from_bits).collect::<Vec<_>>(), &expected, 1e-4),
        ),
    })
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().collect();
    let as_json = arguments.iter().any(|argument| argument == "--json");
    let budget = arguments
        .iter()
        .skip_while(|&argument| argument != "--budget")
        .nth(1)
        .map(std::fs::read_to_string)
        .transpose()?;
    let (all, mut faults) = (std::io::read_to_string(std::io::stdin())?, Vec::new());
    if !all.contains("model ") {
        return Err(format!("the firmware did not start: {all}").into());
    }
    if !as_json {
        println!(
            "{:16}{:>6}{:>14}{:>10}{:>10}{:>8}  matches the host",
            "model", "type", "instructions", "flash", "RAM", "stack"
        );
    }
    for output in all.split("model ").skip(1) {
        let label = output.lines().next().unwrap_or_default();
        let Some(&[ticks, stack, flash, statics]) =
            lines_of(output, "cost").first().map(Vec::as_slice)
        else {
            return Err(format!("the firmware did not finish: {output}").into());
        };
        // QEMU's Cortex-M4 ticks at 25 MHz, and its M0 at 16.
        let (name, megahertz) = label.strip_suffix("_m0").map_or((label, 25), |name| (name, 16));
        let (instructions, ram) =
            (u32::try_from(u64::from(ticks) * 1000 / megahertz)?, statics + stack);
        let (dtype, matches) = compare(name, output)?;
        match as_json {
            true => println!(
                r#"{{"model": "{label}", "dtype": "{dtype}", "instructions": {instructions}, "flash": {flash}, "ram": {ram}, "stack": {stack}, "matches_host": {matches}}}"#
            ),
            false => println!(
                "{label:16}{dtype:>6}{instructions:>14}{flash:>10}{ram:>10}{stack:>8}  {matches}"
            ),
        }

        faults.extend((!matches).then(|| format!("{label}: the results differ from the host's")));
        faults.extend(
            (stack >= STACK_LIMIT)
                .then(|| format!("{label}: the stack must stay under {STACK_LIMIT} bytes")),
        );
        let Some(budget) = &budget else { continue };
        let limits = lines_of(budget, label)
            .pop()
            .filter(|limits| limits.len() == 3)
            .ok_or(format!("{label} has no budget"))?;
        for ((what, found), limit) in
            [("instructions", instructions), ("flash", flash), ("RAM", ram)].into_iter().zip(limits)
        {
            faults.extend(
                (f64::from(found) > 1.03 * f64::from(limit))
                    .then(|| format!("{label}: {what} grew from {limit} to {found}")),
            );
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ").into()) }
}
