//! Readers of damaged files end, do not panic, and ask for no more memory than the file's size justifies.

use std::path::Path;

use shapewise::Result;
use shapewise::io::{load_idx, load_npy};
use shapewise::prelude::*;

use crate::allocations::bytes_requested;
use crate::checkpoints::trainer;
use crate::common::fixture;

const ROUNDS: u64 = 3000;
/// For buffers, the state of a decompressor, and messages.
const OVERHEAD: usize = 2 << 20;
/// For each byte of a file: a parsed header is larger than its text, and a growing vector asks several times.
const PLAIN: usize = 64;
/// Deflate's best ratio, for a growing vector and a copy.
const COMPRESSED: usize = 4 * 1032;

const SIZES: [u64; 12] = [
    0,
    1,
    7,
    255,
    65_535,
    30_000_000,
    (1 << 31) - 1,
    1 << 31,
    (1 << 32) - 1,
    1 << 40,
    1 << 63,
    u64::MAX,
];

fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    // Headers lie at the ends.
    let near = rng.random_range(0..bytes.len().min(200));
    let at =
        [near, bytes.len() - 1 - near, rng.random_range(0..bytes.len())][rng.random_range(0..3)];
    let (size, end) =
        (SIZES[rng.random_range(0..SIZES.len())], bytes.len().min(at + rng.random_range(1..20)));
    let mut overwrite =
        |new: &[u8]| bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = *new);
    match rng.random_range(0..10) {
        0 => overwrite(&[rng.random()]),
        1 => overwrite(&size.to_le_bytes()[..[2, 4, 8][rng.random_range(0..3)]]),
        2 => overwrite(&(size as u32).to_be_bytes()),
        3 => bytes[at] ^= 1 << rng.random_range(0..8),
        4 => bytes.truncate(at + 1),
        5 => drop(bytes.drain(at + 1..end)),
        6 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        _ => replace_number(bytes, at, size),
    }
}

/// Writes `size` in place of the next number of a header's text, and keeps the header's length right.
fn replace_number(bytes: &mut Vec<u8>, from: usize, size: u64) {
    let is_start = |&at: &usize| bytes[at].is_ascii_digit() && b"[(, ".contains(&bytes[at - 1]);
    let Some(start) = (from.max(10)..bytes.len()).find(is_start) else { return };
    let (old, new) =
        (bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count(), size.to_string());
    bytes.splice(start..start + old, new.bytes());
    let at = match bytes[..9] {
        [0x93, ..] => 8,
        [.., b'{'] => 0,
        _ => return,
    };
    let len = u16::from_le_bytes([bytes[at], bytes[at + 1]])
        .wrapping_add(new.len() as u16)
        .wrapping_sub(old as u16);
    bytes[at..at + 2].copy_from_slice(&len.to_le_bytes());
}

fn survives<T>(original: &[u8], per_byte: usize, mut read: impl FnMut(&Path) -> Result<T>) {
    let (file, mut refused) = (tempfile::NamedTempFile::new().unwrap(), 0);
    std::fs::write(&file, original).unwrap();
    assert!(read(file.path()).is_ok());
    for seed in 0..ROUNDS {
        let (mut rng, mut bytes) = (StdRng::seed_from_u64(seed), original.to_vec());
        (0..=seed % 3).for_each(|_| mutate(&mut bytes, &mut rng));
        std::fs::write(&file, &bytes).unwrap();
        let requested = bytes_requested(|| {
            refused +=
                u64::from(read(file.path()).is_err_and(|error| !error.to_string().is_empty()))
        });
        assert!(
            requested <= OVERHEAD + per_byte * bytes.len(),
            "seed {seed}: {requested} bytes for a file of {}",
            bytes.len()
        );
    }
    assert!((ROUNDS / 4..ROUNDS).contains(&refused), "{refused} were refused");
}

fn bytes_of(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

#[test]
fn safetensors() {
    survives(&bytes_of("written/0.1.0/weights.safetensors"), PLAIN, |path| StateDict::load(path));
}

#[test]
fn checkpoints() {
    let mut trainer = trainer(1, Adam::new(0.5));
    survives(&bytes_of("checkpoint_1.safetensors"), PLAIN, |path| trainer.resume(path));
}

#[test]
fn torch() {
    // The older format has no checksums, so its damage reaches the pickle.
    for name in ["legacy.bin", "checkpoint.pt", "views.pt"] {
        survives(&bytes_of(&format!("weights/{name}")), PLAIN, |path| StateDict::load(path));
    }
}

#[test]
fn npy() {
    for name in ["written/0.1.0/array.npy", "arrays/transposed.npy"] {
        survives(&bytes_of(name), PLAIN, |path| load_npy::<f64>(path));
    }
}

#[test]
fn npz() {
    survives(&bytes_of("written/0.1.0/plain.npz"), PLAIN, |path| StateDict::load_npz(path));
    survives(&bytes_of("written/0.1.0/compressed.npz"), COMPRESSED, |path| {
        StateDict::load_npz(path)
    });
}

#[test]
fn idx() {
    let plain = [&[0, 0, 0x0c, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 3][..], &[5; 24]].concat();
    survives(&plain, PLAIN, |path| load_idx::<i32>(path));
    survives(&bytes_of("../../examples/data/digits-labels.idx.gz"), COMPRESSED, |path| {
        load_idx::<u8>(path)
    });
}
