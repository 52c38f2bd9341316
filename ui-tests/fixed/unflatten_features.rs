use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 8])]
struct Decoder {
    fc: Linear<8, 128>,
    unflatten: Unflatten<s![32, 2, 2]>,
}

fn main() {}
