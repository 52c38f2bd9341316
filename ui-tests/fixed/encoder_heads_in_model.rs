use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, Dyn, 8])]
struct Net {
    widen: Linear<8, 30>,
    encoder: TransformerEncoderLayer<30, 3, 64>,
}

fn main() {
    let _ = Net::init(&mut StdRng::seed_from_u64(0));
}
