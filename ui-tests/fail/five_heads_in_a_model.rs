// The first line of the error must state: `Block<64 5>`
use shapewise::prelude::*;

#[derive(Module)]
struct Attention<const D: usize, const H: usize> {
    query: layer!(Linear(D, H * (D / H))),
}

#[derive(Module)]
struct Block<const D: usize, const H: usize> {
    norm: LayerNorm<D>,
    attention: Attention<D, H>,
}

#[derive(Module)]
struct Model {
    blocks: [Block<64, 5>; 2],
}

fn main() {
    let _ = Model::init(&mut StdRng::seed_from_u64(0));
}
