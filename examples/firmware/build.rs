//! Compiles the trained model into code for this crate.

fn main() -> model::Result<()> {
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=memory.x");
    model::emit()
}
