use shapewise::prelude::*;

fn main() {
    let (scores, labels) = (Tensor::<s![2, 256, 256]>::zeros(), Tensor::<s![2, 256], i64>::zeros());
    let _ = cross_entropy_last(&scores, &labels);
}
