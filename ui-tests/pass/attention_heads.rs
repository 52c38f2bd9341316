//! Splitting a generic width into heads with `reshape`, and merging them again, needs no bounds.
use shapewise::prelude::*;

#[derive(Module)]
struct Attention<const D: usize, const H: usize> {
    query: Linear<D, D>,
    key: Linear<D, D>,
    value: Linear<D, D>,
}

impl<B: Dim, T: Dim, const D: usize, const H: usize> Forward<Tensor<s![B, T, { D }]>>
    for Attention<D, H>
{
    type Output = Tensor<s![B, T, { D }]>;

    fn forward(&self, x: Tensor<s![B, T, { D }]>) -> Self::Output {
        let heads = |layer: &Linear<D, D>| {
            layer.forward(x.clone()).reshape::<s![B, T, { H }, { D } / { H }]>().transpose::<1, 2>()
        };
        let scores = heads(&self.query).matmul(&heads(&self.key).transpose::<-1, -2>());
        let weights = (scores / ((D / H) as f32).sqrt()).softmax::<-1>();
        weights.matmul(&heads(&self.value)).transpose::<1, 2>().reshape()
    }
}

fn main() {
    let attention = Attention::<64, 4>::init(&mut StdRng::seed_from_u64(0));
    let _: Tensor<s![2, 5, 64]> = attention.forward(Tensor::zeros());
    let any = Tensor::zeros_shaped((Dyn(2), Dyn(7), Const::<64>));
    assert_eq!(attention.forward(any).sizes(), [2, 7, 64]);
}
