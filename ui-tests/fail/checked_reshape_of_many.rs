// The first line of the error must state: 44944 44954
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![16, 53, 53]>::zeros();
    let _ = reshape!(x, s![44954]);
}
