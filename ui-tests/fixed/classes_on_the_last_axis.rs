use shapewise::prelude::*;

fn main() {
    let scores: Tensor<s![Dyn, Dyn, 32]> = Tensor::<s![2, 32, 32]>::zeros().fit();
    let labels: Tensor<s![Dyn, Dyn], i64> = Tensor::<s![2, 32], i64>::zeros().fit();
    let _ = cross_entropy_last(&scores, &labels);
}
