//! Emits each model, with an input for it.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    // QEMU's Cortex-M0 is the micro:bit's.
    let (flash, ram) =
        if env::var("TARGET")?.starts_with("thumbv6m") { (256, 16) } else { (512, 128) };
    let memory = format!(
        "MEMORY {{ FLASH : ORIGIN = 0, LENGTH = {flash}K RAM : ORIGIN = 0x20000000, LENGTH = {ram}K }}"
    );
    fs::write(folder.join("memory.x"), memory)?;
    println!("cargo::rustc-link-search={}", folder.display());
    println!("cargo::rerun-if-changed=build.rs");

    for (name, model) in tiny_models::ALL {
        let model = model()?;
        model.plan.emit(name)?;
        fs::write(
            folder.join(format!("{name}.input")),
            model.input.iter().map(|byte| byte.cast_unsigned()).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}
