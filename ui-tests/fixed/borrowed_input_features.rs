use shapewise::prelude::*;

fn main() {
    let layer = Linear::<3, 2>::init(&mut StdRng::seed_from_u64(0));
    let _ = layer.forward(&Tensor::<s![8, 3]>::ones());
}
