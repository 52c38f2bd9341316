//! Loads a plan file and, if it is valid and small, runs it.
//!
//! An input is the text of a graph. It gets a header and a checksum that are right, as the fuzzer would never
//! find those, and data that is made from the text.
#![no_main]

mod common;

use shapewise::plan::DynPlan;

/// The bytes of data that the `data` lines of `text` declare, if those are few.
fn data_len(text: &str) -> Option<usize> {
    let len = |line: &str| {
        let (dtype, len) = line.split_once(": ")?.1.strip_suffix(']')?.split_once('[')?;
        let size = match dtype {
            "Complex<f64>" => 16,
            "f64" | "i64" | "Complex<f32>" => 8,
            "f32" | "i32" => 4,
            "f16" | "bf16" | "i16" => 2,
            _ => 1,
        };
        Some(usize::from(len.parse::<u16>().ok()?) * size)
    };
    text.lines().filter(|line| line.starts_with("data")).map(len).sum()
}

fn file_of(text: &[u8]) -> Vec<u8> {
    // Small positive floats and scales, and indices that are mostly in range.
    let word = [[0, 0, 0, 0], [0, 0, 0, 0x3c], [1, 0, 0x80, 0x3e]][text.len() % 3];
    let data =
        word.into_iter().cycle().take(str::from_utf8(text).ok().and_then(data_len).unwrap_or(0));
    let data: Vec<u8> = data.collect();
    let lengths = [text.len(), 32 + text.len() + data.len()].map(|len| (len as u64).to_le_bytes());
    let mut file = [b"\x89SWPLAN\n\x01\0\0\0", lengths.as_flattened(), text, &data].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&file);
    file.extend(checksum.sum().to_le_bytes());
    file
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let path = std::env::temp_dir().join(format!("shapewise-fuzz-{}.plan", std::process::id()));
    std::fs::write(&path, file_of(text)).expect("there is a temporary folder");
    if let Ok(mut plan) = DynPlan::load_with_limit(&path, 1 << 20) {
        common::run(&mut plan);
    }
});
