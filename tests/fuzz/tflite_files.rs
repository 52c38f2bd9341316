//! Imports a TFLite file and, if it is valid and small, runs it.
#![no_main]

mod common;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let path = std::env::temp_dir().join(format!("shapewise-fuzz-{}.tflite", std::process::id()));
    std::fs::write(&path, file).expect("there is a temporary folder");
    if let Ok(mut plan) = shapewise_import::tflite::load_with_limit(&path, 1 << 20) {
        common::run(&mut plan);
    }
});
