//! Compiles the trained model into code for this crate.

fn main() -> model::Result<()> {
    println!("cargo::rustc-link-search={}/board", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=board/memory.x");
    model::emit()
}
