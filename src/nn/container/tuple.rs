//! Tuples of layers, as PyTorch's `Sequential`: chained in order, and named 0, 1, 2 and so on.

use rand::Rng;

use crate::nn::{Forward, Init, Module, Visitor, VisitorMut};

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] ($index:tt $layer:ident $from:ident $to:ident) $($rest:tt)*) => {
        tuples!(@impl $to: $($done)* ($index $layer $from $to));
        tuples!([$($done)* ($index $layer $from $to)] $($rest)*);
    };
    (@impl $last:ident: $(($index:tt $layer:ident $from:ident $to:ident))*) => {
        impl<$($layer: Module),*> Module for ($($layer,)*) {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                $(visitor.child(stringify!($index), &self.$index);)*
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                $(visitor.child(stringify!($index), &mut self.$index);)*
            }
        }

        impl<$($layer: Init),*> Init for ($($layer,)*) {
            fn init<R: Rng + ?Sized>(rng: &mut R) -> Self {
                ($($layer::init(rng),)*)
            }
        }

        // A parameter for each step: nested projections take the compiler far longer.
        impl<X0, $($to, $layer: Forward<$from, Output = $to>),*> Forward<X0> for ($($layer,)*) {
            type Output = $last;

            #[track_caller]
            fn forward(&self, x: X0) -> $last {
                $(let x = self.$index.forward(x);)*
                x
            }
        }
    };
}

tuples!([]
    (0 L0 X0 X1) (1 L1 X1 X2) (2 L2 X2 X3) (3 L3 X3 X4) (4 L4 X4 X5) (5 L5 X5 X6) (6 L6 X6 X7)
    (7 L7 X7 X8) (8 L8 X8 X9) (9 L9 X9 X10) (10 L10 X10 X11) (11 L11 X11 X12) (12 L12 X12 X13)
    (13 L13 X13 X14) (14 L14 X14 X15) (15 L15 X15 X16)
);
