//! Links for the machine that `BOARD` names.

fn main() {
    let board = std::env::var("BOARD").expect("`examples/firmware/run` builds this program");
    println!("cargo::rerun-if-env-changed=BOARD");
    println!("cargo::rerun-if-changed=boards");
    println!("cargo::rustc-link-search={}/boards/{board}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
}
