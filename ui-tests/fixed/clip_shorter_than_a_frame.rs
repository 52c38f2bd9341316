use shapewise::prelude::*;

use shapewise::signal::Uncentered;

fn main() {
    let _ = Spectrogram::<512, 128, Uncentered>::default().forward(Tensor::<s![600]>::zeros());
}
