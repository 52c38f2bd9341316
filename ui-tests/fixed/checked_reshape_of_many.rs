use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![16, 53, 53]>::zeros();
    let _ = reshape!(x, s![44944]);
}
