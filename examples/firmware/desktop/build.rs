//! Emits the same code as the firmware's build script.

fn main() -> model::Result<()> {
    model::emit()
}
