// The first line of the error must state: 16 2
use shapewise::prelude::*;

fn main() {
    let grid = Tensor::<s![4, 2, 16, 16]>::zeros();
    let _ = GridSample::default().forward((Tensor::<s![4, 3, 28, 28]>::zeros(), grid));
}
