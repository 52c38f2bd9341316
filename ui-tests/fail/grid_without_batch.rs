// The first line of the error must state: 3
use shapewise::prelude::*;

fn main() {
    let image = Tensor::<s![3, 28, 28]>::zeros();
    let grid = Tensor::<s![1, 16, 16, 2]>::zeros();
    let _ = image.grid_sample(&grid, Interpolation::LINEAR, GridPadding::Zeros);
}
