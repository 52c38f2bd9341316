// The first line of the error must state: 4 8
use shapewise::prelude::*;

fn main() {
    let values = Tensor::<s![1, 4, 5]>::zeros();
    let (_, indices) = Tensor::<s![1, 8, 10]>::zeros().max_pool_with_indices([Window::<2, 2>]);
    let _ = MaxUnpool1d::<2>::default().forward((values, indices));
}
