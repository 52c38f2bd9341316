// The first line of the error must state: 64 32
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = <(Linear<784, 32>, Relu, Linear<64, 10>)>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![8, 784]>::zeros());
}
