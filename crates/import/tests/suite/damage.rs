//! Seeded damage to the cases' files.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use shapewise::plan::DynPlan;
use shapewise::rand::rngs::StdRng;
use shapewise::rand::seq::IndexedRandom;
use shapewise::rand::{RngExt, SeedableRng};
use shapewise_import::{Result, onnx, tflite};

use crate::cases::{Cases, run, zeros};

fn damage_words(file: &mut Vec<u8>, rng: &mut StdRng) {
    const FLOATS: [f32; 7] = [f32::NAN, f32::INFINITY, -1.0, 1e-38, 1e-9, 1e9, 3e38];
    const NUMBERS: [i32; 14] = [0, 0, 1, 1, 2, 3, 4, 7, -1, -2, 255, 65_536, i32::MAX, i32::MIN];
    for _ in 0..rng.random_range(1..4) {
        let at = rng.random_range(8..file.len() - 4);
        let word: &mut [u8; 4] = file[at / 4 * 4..].first_chunk_mut().unwrap();
        match rng.random_range(0..8) {
            0 => *word = FLOATS.choose(rng).unwrap().to_le_bytes(),
            1..=3 => *word = NUMBERS.choose(rng).unwrap().to_le_bytes(),
            4 => {
                *word =
                    i32::from_le_bytes(*word).wrapping_add(rng.random_range(-4..=4)).to_le_bytes()
            }
            5 => file[at] = rng.random_range(0..20),
            6 => file[at] = rng.random(),
            _ => file[at] ^= 1 << rng.random_range(0..8),
        }
    }
    if rng.random_bool(0.03) {
        file.truncate(rng.random_range(0..file.len()));
    }
}

/// Most numbers in a protocol buffer are one byte, and most other changes only break a length or a name.
fn damage_bytes(file: &mut Vec<u8>, rng: &mut StdRng) {
    let numbers =
        Vec::from_iter((1..file.len()).filter(|&at| {
            matches!(file[at - 1], 0x08 | 0x10 | 0x18 | 0x38 | 0x40) && file[at] < 0x20
        }));
    for _ in 0..rng.random_range(1..3) {
        let at = if rng.random_bool(0.6) {
            *numbers.choose(rng).unwrap()
        } else {
            rng.random_range(0..file.len())
        };
        file[at] = if rng.random_bool(0.8) {
            *[0, 0, 1, 1, 2, 3, 4, 6, 7, 9, 11, 127].choose(rng).unwrap()
        } else {
            rng.random()
        };
    }
    if rng.random_bool(0.03) {
        file.truncate(rng.random_range(0..file.len()));
    }
}

/// `MUTATIONS` sets how many there are.
fn check(cases: &Cases, damage: fn(&mut Vec<u8>, &mut StdRng), load: fn(&Path) -> Result<DynPlan>) {
    let folder = tempfile::tempdir().unwrap();
    let (files, path) = (
        Vec::from_iter(cases.names().map(|name| (name, cases.file(name)))),
        folder.path().join("damaged"),
    );
    let count = std::env::var("MUTATIONS").map_or(20_000, |count| count.parse().unwrap());
    let (mut loaded, mut panics) = (0, Vec::new());
    for seed in 0..count {
        let (name, mut file) = files[seed % files.len()].clone();
        damage(&mut file, &mut StdRng::seed_from_u64(seed as u64));
        std::fs::write(&path, file).unwrap();
        let attempt = || {
            let mut plan = load(&path).ok()?;
            // A valid model can still take very long.
            let (summary, inputs) = (plan.summary(), zeros(&plan));
            (summary.arena_bytes < 1 << 15 && summary.multiply_adds() < 1 << 20)
                .then(|| run(&mut plan, &inputs))
        };
        match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(outcome) => loaded += usize::from(outcome.is_some()),
            Err(_) => panics.push((seed, name)),
        }
    }
    assert_eq!(panics, []);
    assert!((count / 10..count * 9 / 10).contains(&loaded), "{loaded} of {count} ran");
}

#[test]
fn a_damaged_tflite_file_is_refused_or_runs() {
    check(&Cases::tflite(), damage_words, |path| tflite::load_with_limit(path, 1 << 20));
}

#[test]
fn a_damaged_onnx_file_is_refused_or_runs() {
    check(&Cases::onnx(), damage_bytes, |path| {
        onnx::Model::open_with_limit(path, 1 << 21)?.compile()
    });
}
