//! Plan files whose checksum is right, and whose graph is not what was written.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::DynPlan;
use super::QuantizeOptions;
use super::interface::sealed::Leaf;
use super::testing::{file_of, graph_of, load, plan_of, random, random_graph, targets};
use crate::graph::file::attribute::Cursor;

/// The header, the text and the data of a file.
fn parts(file: &[u8]) -> (&[u8], &str, &[u8]) {
    let len = usize::try_from(u64::from_le_bytes(file[12..20].try_into().unwrap())).unwrap();
    (&file[..12], str::from_utf8(&file[28..28 + len]).unwrap(), &file[28 + len..file.len() - 4])
}

fn joined(header: &[u8], text: &str, data: &[u8]) -> Vec<u8> {
    let lengths = [text.len(), 32 + text.len() + data.len()].map(|len| (len as u64).to_le_bytes());
    let (mut file, mut checksum) =
        ([header, lengths.as_flattened(), text.as_bytes(), data].concat(), flate2::Crc::new());
    checksum.update(&file);
    file.extend(checksum.sum().to_le_bytes());
    file
}

/// Changes a few words of `text`. What each node then gives is declared anew, so that most changes get past the parser.
fn mutated(text: &str, rng: &mut StdRng) -> String {
    const NUMBERS: [&str; 14] = [
        "0",
        "0",
        "1",
        "1",
        "2",
        "3",
        "5",
        "-1",
        "64",
        "65536",
        "2147483648",
        "4294967297",
        "1152921504606846977",
        "18446744073709551615",
    ];
    let mut words: Vec<_> = text
        .split_inclusive(|own: char| !own.is_ascii_alphanumeric() && !"_.-".contains(own))
        .map(String::from)
        .collect();
    for _ in 0..rng.random_range(1..4) {
        let (at, other) = (rng.random_range(0..words.len()), words.choose(rng).unwrap().clone());
        let (old, is_number) = (
            Cursor(&words[at]).word().to_owned(),
            words[at].starts_with(|own: char| own.is_ascii_digit()),
        );
        let new = match old.as_str() {
            "" => continue,
            "true" => "false",
            "false" => "true",
            _ if is_number && old.contains('.') => {
                ["NaN", "inf", "0.0", "1e-30", "1e30", "-0.5"].choose(rng).unwrap()
            }
            _ if is_number && rng.random_bool(0.7) => NUMBERS.choose(rng).unwrap(),
            _ => Cursor(&other).word(),
        };
        // A size is changed in one place, or wherever it stands.
        let from = if rng.random_bool(0.3) { 0..words.len() } else { at..at + 1 };
        for index in from.filter(|&index| index == at || index > 0) {
            if Cursor(&words[index]).word() == old
                && (index == at || !words[index - 1].ends_with(['%', '#']))
            {
                words[index] = words[index].replacen(&old, new, 1);
            }
        }
    }
    words.concat()
}

/// Loads a file, and mends each declaration that the parser corrects.
fn load_mended(header: &[u8], mut text: String, data: &[u8], seed: usize) -> Option<DynPlan> {
    for _ in 0..30 {
        let error =
            match load(&joined(header, &text, data), targets()[seed % targets().len()], 1 << 20) {
                Ok(plan) => return Some(plan),
                Err(error) => error.to_string(),
            };
        let (line, declaration) =
            error.strip_prefix("file: line ")?.split_once(" of its graph: it is ")?;
        let old =
            text.lines().nth(line.parse::<usize>().ok()? - 1)?.split_once(" = ")?.0.to_owned();
        text = text.replacen(&format!("{old} = "), &format!("{declaration} = "), 1);
    }
    None
}

#[test]
fn a_changed_graph_is_refused_or_runs() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/written");
    let mut files: Vec<_> = ["every_op_1", "int8_1", "tflite_1"]
        .map(|name| std::fs::read(format!("{folder}/{name}.plan")).unwrap())
        .into();
    for seed in 0..12 {
        let (sizes, target) = ([2, 4, 5, 4], targets()[0]);
        let plan = plan_of(&graph_of(&sizes, |x| random_graph(seed, x)), target, 1);
        let int8 = plan.quantize([[("input", (&random(&sizes)).into())]]).unwrap();
        let options = QuantizeOptions::default().with_activations(crate::DType::I16);
        files.push(file_of(
            &plan.quantize_with([[("input", (&random(&sizes)).into())]], &options).unwrap(),
        ));
        files.extend([&int8, &plan.quantize_weights().unwrap(), &plan].map(file_of));
    }
    let count = std::env::var("PLAN_MUTATIONS").map_or(3000, |count| count.parse().unwrap());
    let mut loaded = 0;
    for seed in 0..count {
        let mut rng = StdRng::seed_from_u64(seed as u64);
        let (header, text, data) = parts(if seed % 4 == 0 {
            &files[seed / 4 % 3]
        } else {
            files.choose(&mut rng).unwrap()
        });
        let text = mutated(text, &mut rng);
        let attempt = || {
            let mut plan = load_mended(header, text.clone(), data, seed)?;
            let program = std::sync::Arc::clone(&plan.executor.program);
            let zeros = super::weights::Bytes::zeros(
                program.inputs.iter().map(|ty| ty.bytes()).max().unwrap_or(0),
            )
            .unwrap();
            // A valid graph can still take very long.
            let is_quick = program.steps.iter().all(|step| step.cost() < 1 << 22);
            is_quick.then(|| {
                plan.executor
                    .run(&|input| Leaf::Bytes(&zeros[..program.inputs[input].bytes()]), None)
                    .ok()
            })
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt));
        loaded += usize::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{text}")).is_some());
    }
    assert!((count / 10..count * 9 / 10).contains(&loaded), "{loaded} of {count} ran");
}
