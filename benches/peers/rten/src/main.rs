//! rten's side of `benches/compare`, which starts it as `rten-runner SIZES FOLDER`.
//!
//! It runs the folder's `model.onnx` on `input.f32`, which has those sizes, writes `output.f32`,
//! and then answers requests to time it.

#[path = "../../../timing/mod.rs"]
mod timing;

use std::error::Error;
use std::fs;
use std::path::Path;

use rten_tensor::Tensor;
use rten_tensor::prelude::*;

fn serve(sizes: &str, folder: &Path) -> Result<(), Box<dyn Error>> {
    let sizes = sizes.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
    let bytes = fs::read(folder.join("input.f32"))?;
    let numbers: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    let input = Tensor::from_data(&sizes, numbers);

    let mut options = rten::ModelOptions::with_all_ops();
    let model = options.prepack_weights(true).load_file(folder.join("model.onnx"))?;
    let infer = || model.run_one(input.view().into(), None);
    let output = Tensor::<f32>::try_from(infer()?)?;
    fs::write(
        folder.join("output.f32"),
        output.iter().flat_map(|x| x.to_ne_bytes()).collect::<Vec<_>>(),
    )?;
    timing::answer_requests(&mut || assert!(infer().is_ok()))
}

fn main() -> Result<(), String> {
    let [_, sizes, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("this program is started by benches/compare".into());
    };
    // A call from outside its pool would first be handed to another thread.
    rten::thread_pool().run(|| serve(sizes, Path::new(folder)).map_err(|error| error.to_string()))
}
