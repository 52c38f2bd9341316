//! Arrays and vectors of modules, as PyTorch's `ModuleList`: named 0, 1, 2 and so on.

use rand::Rng;

use crate::nn::{Forward, Init, Module, Visitor, VisitorMut};

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<M: Module, $($generics)*> Module for $list {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                for (index, module) in self.iter().enumerate() {
                    visitor.child(&index.to_string(), module);
                }
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                for (index, module) in self.iter_mut().enumerate() {
                    visitor.child(&index.to_string(), module);
                }
            }
        }

        /// Layers that keep their input's type are chained in order.
        impl<X, M: Forward<X, Output = X>, $($generics)*> Forward<X> for $list {
            type Output = X;

            #[track_caller]
            fn forward(&self, mut x: X) -> X {
                for layer in self {
                    x = layer.forward(x);
                }
                x
            }
        }
    )*};
}
lists!([const N: usize] [M; N], [] Vec<M>);

impl<M: Init, const N: usize> Init for [M; N] {
    fn init<R: Rng + ?Sized>(rng: &mut R) -> Self {
        std::array::from_fn(|_| M::init(rng))
    }
}
