//! "Same" padding needs no bound, even for a generic dilation, and the wrappers nest in any order.
use shapewise::prelude::*;
use shapewise::shape::DivisibleBy;

#[derive(Module)]
struct Dilated<const C: usize, const D: usize> {
    conv: Same<NoBias<Conv1d<C, C, 2, 1, 0, D, 2>>>,
}

impl<B: Dim, T: Dim, const C: usize, const D: usize> Forward<Tensor<s![B, { C }, T]>> for Dilated<C, D>
where
    Const<C>: DivisibleBy<2>,
{
    type Output = Tensor<s![B, { C }, T]>;

    fn forward(&self, x: Tensor<s![B, { C }, T]>) -> Self::Output {
        self.conv.forward(x.clone()).channel_shuffle::<2>() + x
    }
}

fn main() {
    type Net = (Dilated<4, 1>, Dilated<4, 3000>, Ceil<WithIndices<MaxPool1d<2>>>);
    let net = Net::init(&mut StdRng::seed_from_u64(0));
    let (_, _): (_, Tensor<s![1, 4, 5], i64>) = net.forward(Tensor::<s![1, 4, 9]>::zeros());
}
