use shapewise::prelude::*;

#[derive(Module)]
struct Scaled {
    fc: Linear<4, 4>,
    #[module(skip)] scale: f32,
}

fn main() {}
