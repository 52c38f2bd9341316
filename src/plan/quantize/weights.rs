//! Weights in int8, for steps that compute in `f32`.

use crate::kernels::gemm::weight_only::SPARE;
use crate::plan::program::{Argument, Program};
use crate::{DType, Result};

/// How an `f32` step should store its weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    F32,
    Int8,
}

/// The largest magnitude in each of so many `columns`, if all are finite. `column` gives that of each weight.
pub fn largest(
    weights: &[f32],
    columns: usize,
    column: impl Fn(usize) -> usize,
) -> Option<Vec<f32>> {
    let mut largest = vec![0.0_f32; columns];
    for (at, weight) in weights.iter().enumerate() {
        largest[column(at)] = weight.abs().max(largest[column(at)]);
    }
    (!weights.is_empty() && weights.iter().all(|weight| weight.is_finite())).then_some(largest)
}

/// The nearest of -127 to 127 steps.
pub fn byte(weight: f32, step: f64) -> i8 {
    (f64::from(weight) / step).round().clamp(-127.0, 127.0) as i8
}

impl Program {
    /// The bytes and the scales of `weights`, if that is the `form` wanted and they have one.
    pub fn byte_weights(
        &mut self,
        form: Weights,
        weights: &[f32],
        columns: usize,
        column: impl Fn(usize) -> usize,
    ) -> Result<Option<[Argument; 2]>> {
        let Some(largest) =
            (form == Weights::Int8).then(|| largest(weights, columns, &column)).flatten()
        else {
            return Ok(None);
        };
        let scales: Vec<f32> =
            largest.iter().map(|largest| largest / 127.0).chain([0.0; SPARE]).collect();
        let bytes: Vec<i8> = weights
            .iter()
            .enumerate()
            .map(|(at, &weight)| byte(weight, scales[column(at)].into()))
            .chain([0; SPARE])
            .collect();
        Ok(Some([self.numbers(&bytes, DType::I8)?, self.floats(&scales)?]))
    }
}
