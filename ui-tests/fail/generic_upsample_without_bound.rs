use shapewise::prelude::*;

fn double<L: Dim>(x: Tensor<s![4, L]>) {
    let _ = Upsample1d::<2>::default().forward(x);
}

fn main() {
    double(Tensor::<s![4, 8]>::zeros());
}
