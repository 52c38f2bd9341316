// The first line of the error must state: 300 512
use shapewise::prelude::*;

use shapewise::signal::Uncentered;

fn main() {
    let _ = Spectrogram::<512, 128, Uncentered>::default().forward(Tensor::<s![300]>::zeros());
}
