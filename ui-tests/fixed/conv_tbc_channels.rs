use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let x = Tensor::<s![50, 2, 4]>::zeros();
    let _ = ConvTbc::<4, 8, 1>::init(&mut rng).forward(x);
}
