//! Compiles the trained model into code for this crate.

use shapewise::plan::EmitOptions;

fn main() -> shapewise::Result<()> {
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rerun-if-changed=memory.x");

    let samples = model::samples()?;
    let options = EmitOptions::default().with_ram_limit(8 * 1024).with_self_test(&samples[0]);
    model::plan()?.quantize(&samples)?.emit_with("digits", &options)?;
    Ok(())
}
