//! Our side of `benches/compare` for a model in a file. That starts it as `file_runner MODEL FOLDER`.
//!
//! It runs the model on the folder's `inputs.npz`. It writes there the `kind` of the weights and the outputs that are
//! `f32`, and then answers requests to time it. `SHAPEWISE_PROFILE` prints its steps.

#[path = "../../../benches/level/mod.rs"]
mod level;
#[path = "../../../benches/timing/mod.rs"]
mod timing;

use std::path::Path;

use shapewise::DType;
use shapewise::plan::{DynPlan, Input};
use shapewise::prelude::*;
use shapewise_import::{onnx, tflite};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn key(index: usize) -> String {
    format!("arr_{index}")
}

/// The plan, and the key of each input by its name. An input that decides a size becomes a constant.
fn load(path: &Path, arrays: &StateDict) -> Result<(DynPlan, Vec<String>)> {
    if path.extension().is_some_and(|own| own == "tflite") {
        let plan = tflite::load(path)?;
        let names = plan.inputs().map(|own| own.name.to_owned()).collect();
        return Ok((plan, names));
    }
    let mut model = onnx::Model::open(path)?;
    let names: Vec<_> = model.inputs().iter().map(|own| own.name.clone()).collect();
    for (index, name) in names.iter().enumerate() {
        model = match arrays.get::<i64>(&key(index)) {
            Ok(integers) => model.with_example(name, integers),
            Err(_) => model.with_example(name, arrays.get::<f32>(&key(index))?),
        };
    }
    Ok((model.compile()?, names))
}

fn input(arrays: &StateDict, key: &str, dtype: DType) -> Result<Input<'static>> {
    macro_rules! leaked {
        ($type:ty) => {
            Input::from(&*arrays.get::<$type>(key)?.to_vec().leak())
        };
    }
    Ok(match dtype {
        DType::I8 => leaked!(i8),
        DType::U8 => leaked!(u8),
        DType::I16 => leaked!(i16),
        DType::I32 => leaked!(i32),
        DType::I64 => leaked!(i64),
        _ => leaked!(f32),
    })
}

fn main() -> Result<()> {
    let [_, model, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("this program is started by benches/compare".into());
    };
    let (folder, mut results) = (Path::new(folder), StateDict::new());
    let arrays = StateDict::load_npz(folder.join("inputs.npz"))?;
    let (plan, names) = level::chosen(|| load(Path::new(model), &arrays))?;
    let mut plan = plan.with_threads(std::env::var("RAYON_NUM_THREADS")?.parse()?);
    let mut inputs = Vec::new();
    for (index, name) in names.iter().enumerate() {
        if let Some(own) = plan.inputs().find(|own| own.name == name) {
            inputs.push((name.as_str(), input(&arrays, &key(index), own.dtype)?));
        }
    }
    let mut keys = Vec::new();
    for output in plan.run(&inputs)?.iter().filter(|own| own.info().dtype == DType::F32) {
        keys.push(key(keys.len()));
        results.insert(&keys[keys.len() - 1], output.to_tensor::<f32>()?);
    }
    results.save_npz_in_order(
        folder.join("outputs.npz"),
        &Vec::from_iter(keys.iter().map(String::as_str)),
    )?;
    let is_quantized = plan.graph_text().contains(": i8[");
    std::fs::write(folder.join("kind"), if is_quantized { "int8" } else { "f32" })?;
    if std::env::var_os("SHAPEWISE_PROFILE").is_some() {
        eprintln!("{}", plan.profile(&inputs, 50)?);
    }
    timing::answer_requests(&mut || assert!(std::hint::black_box(plan.run(&inputs)).is_ok()))
}
