use shapewise::prelude::*;

fn main() {
    let head = Linear::<2, 50257>::init(&mut StdRng::seed_from_u64(0));
    let logits: Tensor<s![1, 50257]> = head.forward(Tensor::<s![1, 2]>::ones());
    let _ = logits + Tensor::<s![1, 50257]>::ones();
}
