use shapewise::prelude::*;

fn main() {
    let cell = LstmCell::<3, 16>::init(&mut StdRng::seed_from_u64(0));
    let state = Tensor::<s![5, 16]>::zeros();
    let _ = cell.forward((Tensor::<s![5, 3]>::zeros(), state));
}
