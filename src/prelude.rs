//! What most programs need: `use shapewise::prelude::*`.
//!
//! `StdRng` and `SeedableRng` are `rand`'s own, so this can be imported beside `rand::prelude::*`.

pub use rand::SeedableRng;
pub use rand::rngs::StdRng;

pub use crate::nn::{
    AvgPool, AvgPool2d, BatchNorm2d, Buffer, Conv, Conv2d, Dropout, Flatten, Forward, Init, Linear,
    MaxPool, MaxPool2d, Mode, Module, NoBias, Param, Relu, Sequential, Sigmoid, Tanh,
    cross_entropy,
};
pub use crate::plan::Plan;
pub use crate::shape::{Slid, Slide, Stride, Strided, Window};
pub use crate::train::{Adam, Dataset, Optimizer, Sgd};
pub use crate::{Concat, Const, Dim, Dyn, DynTensor, Float, Gradients, Shape, Tensor, no_grad, s};
