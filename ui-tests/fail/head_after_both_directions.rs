// The first line of the error must state: 16 32
use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, Dyn, 3])]
struct Net {
    lstm: Lstm<3, 16, 1, 2>,
    head: Linear<16, 4>,
}

fn main() {
    let _ = Net::init(&mut StdRng::seed_from_u64(0));
}
