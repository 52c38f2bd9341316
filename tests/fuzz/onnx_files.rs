//! Imports an ONNX file and, if it is valid and small, runs it and writes it as ONNX and as Rust.
#![no_main]

mod common;

use shapewise_import::{onnx, rust};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let path = std::env::temp_dir().join(format!("shapewise-fuzz-{}.onnx", std::process::id()));
    std::fs::write(&path, file).expect("there is a temporary folder");
    let Ok(model) = onnx::Model::open_with_limit(&path, 1 << 21) else { return };
    if let Ok(mut plan) = model.compile() {
        common::run(&mut plan);
        drop((onnx::to_bytes(&plan), rust::from_onnx(&model)));
    }
});
