//! Emits the file that `MODEL` names, and the front end in `FRONT_END` or else microWakeWord's. With `HEAD`, it also emits
//! the step that trains that layer.

#[path = "../../common/head.rs"]
mod head;

use std::env;
use std::path::Path;

use shapewise::prelude::*;
use shapewise::signal::MicroFrontend;

fn load(path: &Path) -> shapewise_import::Result<DynPlan> {
    match path.extension().is_some_and(|own| own == "tflite") {
        true => shapewise_import::tflite::load(path),
        false => Ok(DynPlan::load(path)?),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rerun-if-changed=memory.x");
    println!("cargo::rerun-if-env-changed=MODEL");
    println!("cargo::rerun-if-env-changed=FRONT_END");
    println!("cargo::rerun-if-env-changed=HEAD");
    if let Some(path) = env::var_os("HEAD") {
        head::compile(&mut head::trainer(head::Head::load(path)?))?.emit("learner")?;
    }
    let model =
        env::var_os("MODEL").ok_or("set MODEL to the full path of a `.plan` or `.tflite` file")?;
    load(model.as_ref())?.emit("model")?;
    let front_end = match env::var_os("FRONT_END") {
        Some(path) => load(path.as_ref())?,
        None => {
            let features = |samples| <MicroFrontend>::default().forward_int8(samples);
            DynPlan::from_fn(features, Tensor::<s![1600], i16>::zeros())?.streaming(0, 160)?
        }
    };
    Ok(front_end.emit("front_end")?)
}
