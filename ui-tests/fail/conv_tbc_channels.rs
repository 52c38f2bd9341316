// The first line of the error must state: 4 50
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let x = Tensor::<s![2, 4, 50]>::zeros();
    let _ = ConvTbc::<4, 8, 1>::init(&mut rng).forward(x);
}
