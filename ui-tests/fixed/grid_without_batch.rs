use shapewise::prelude::*;

fn main() {
    let image = Tensor::<s![1, 3, 28, 28]>::zeros();
    let grid = Tensor::<s![1, 16, 16, 2]>::zeros();
    let _ = image.grid_sample(&grid, Interpolation::LINEAR, GridPadding::Zeros);
}
