use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![3]>::zeros();
    let b = Tensor::<s![3], f64>::zeros();
    let _ = a * b.cast::<f32>();
}
