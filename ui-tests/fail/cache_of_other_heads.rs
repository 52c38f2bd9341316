// The first line of the error must state: 8 4
use shapewise::prelude::*;

fn main() {
    let attention = MultiheadAttention::<32, 4>::init(&mut StdRng::seed_from_u64(0));
    let cache = KvCache::<s![1, 8, 100, 8]>::default();
    let _ = attention.forward_cached(Tensor::<s![1, 5, 32]>::zeros(), &AttentionMask::causal(), &cache);
}
