use shapewise::prelude::*;

fn main() {
    let cell = LstmCell::<3, 16>::init(&mut StdRng::seed_from_u64(0));
    let state = cell.zero_state(Const::<5>);
    let _ = cell.forward((Tensor::<s![5, 3]>::zeros(), state));
}
