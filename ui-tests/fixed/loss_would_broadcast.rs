use shapewise::prelude::*;

fn main() {
    let guesses = Tensor::<s![8, 1]>::zeros();
    let _ = loss::Mse::new().of(&guesses, &Tensor::<s![8, 1]>::zeros());
}
