// The first line of the error must state: 201 257
use shapewise::prelude::*;

fn main() {
    let spectrum = Tensor::<s![3, 400]>::zeros().rfft();
    let _ = spectrum.irfft(Const::<512>);
}
