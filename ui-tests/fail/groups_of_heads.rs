// The first line of the error must state: 8 3>`
use shapewise::prelude::*;

fn main() {
    let _ = GroupedQueryAttention::<64, 8, 3>::init(&mut StdRng::seed_from_u64(0));
}
