use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, Dyn, 3])]
struct Net {
    lstm: Lstm<3, 16, 1, 2>,
    head: Linear<32, 4>,
}

fn main() {
    let _ = Net::init(&mut StdRng::seed_from_u64(0));
}
