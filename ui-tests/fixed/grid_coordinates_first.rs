use shapewise::prelude::*;

fn main() {
    let grid = Tensor::<s![4, 16, 16, 2]>::zeros();
    let _ = GridSample::default().forward((Tensor::<s![4, 3, 28, 28]>::zeros(), grid));
}
