use shapewise::prelude::*;

fn main() {
    let _ = GroupedQueryAttention::<64, 8, 2>::init(&mut StdRng::seed_from_u64(0));
}
