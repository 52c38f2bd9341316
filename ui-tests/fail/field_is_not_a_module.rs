use shapewise::prelude::*;

#[derive(Module)]
struct Scaled {
    fc: Linear<4, 4>,
    scale: f32,
}

fn main() {}
