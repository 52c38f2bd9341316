use shapewise::prelude::*;

fn main() {
    let spectrum = Tensor::<s![3, 400]>::zeros().rfft();
    let _ = spectrum.irfft(Const::<400>);
}
