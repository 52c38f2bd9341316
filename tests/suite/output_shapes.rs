//! For hundreds of layers and inputs, the shape in the type is the one at run time, and PyTorch's.

use shapewise::prelude::*;
use shapewise::shape::{StaticShape, Wide};

use crate::common::rng;

/// It compiles only if the compiler works out `Out`.
fn run<L: Init + Forward<Tensor<In>, Output = Tensor<Out>>, In: StaticShape, Out>() -> DynTensor {
    L::init(&mut rng()).forward(Tensor::zeros()).into_dyn()
}

/// A layer's name, what runs it, and the sizes that PyTorch gives.
type Line = (&'static str, fn() -> DynTensor, &'static [Option<usize>]);

macro_rules! shapes {
    ($($layer:ty: [$($input:tt)*] => [$($output:tt)*];)*) => {
        const LINES: &[Line] = &[$(
            (stringify!($layer), run::<$layer, s![$($input)*], s![$($output)*]>, <s![$($output)*]>::SIZES)
        ),*];
    };
}

include!("../fixtures/output_shapes.rs.in");

#[test]
fn types_and_values_have_pytorchs_shapes() {
    assert!(LINES.len() > 250);
    for (layer, run, expected) in LINES {
        assert_eq!(run().sizes(), Vec::from_iter(expected.iter().flatten().copied()), "{layer}");
    }
}
