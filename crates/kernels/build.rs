//! Tells the crate whether its target has Arm's DSP instructions, which `cfg` cannot on stable Rust.

use std::env::{var, var_os};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(arm_dsp, emulated)");
    if var("TARGET").is_ok_and(|target| target.starts_with("thumbv7em-")) {
        println!("cargo::rustc-cfg=arm_dsp");
    }
    // Benchmarks and examples get the feature too, and should not compile one more level.
    if var_os("CARGO_FEATURE_TESTING").is_some() && var("PROFILE").is_ok_and(|own| own == "debug") {
        println!("cargo::rustc-cfg=emulated");
    }
}
