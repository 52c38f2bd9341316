//! The methods that turn a plan into an int8 one.

use std::sync::Arc;

use super::{Accuracy, Mode, Precision, Visit, calibrate, measure, numbered};
use crate::plan::{Feed, Plan};
use crate::{Error, Result};

fn each<X, F: Feed<X>>(
    batches: impl IntoIterator<Item = F>,
) -> impl FnMut(Visit<'_>) -> Result<()> {
    let mut batches = batches.into_iter();
    move |visit| batches.try_for_each(|batch| visit(&|index| batch.leaf(index)))
}

impl<X, Y> Plan<X, Y> {
    fn with_precision(&self, precision: Precision) -> Result<Self> {
        Self::new(
            Arc::clone(&self.graph),
            precision,
            self.machine.program.target,
            self.machine.threads,
        )
    }

    /// The same model in int8, which takes and returns the same types.
    ///
    /// `batches` are typical inputs, each as [`run`](Self::run) takes it. Every tensor gets the range that it has on
    /// them, and values beyond that saturate. Steps that have no int8 form stay in `f32` between conversions, as the
    /// [summary](Self::summary) shows. The int8 steps give the same bits on every CPU.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let mut rng = StdRng::seed_from_u64(0);
    /// let model = <(Linear<16, 8>, Relu, Linear<8, 2>)>::init(&mut rng);
    /// let samples: Vec<Tensor<s![1, 16]>> = (0..50).map(|_| Tensor::randn(&mut rng)).collect();
    ///
    /// let mut int8 = Plan::compile(&model, Tensor::<s![1, 16]>::zeros())?.quantize(&samples)?;
    /// let error = int8.run(&samples[0])?.to_tensor() - model.forward(samples[0].clone());
    /// assert!(error.abs().max().item() < 0.02);
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no batch, one has a NaN or an infinity, or [`run`](Self::run) would refuse one.
    #[doc(alias = "quantise", alias = "int8", alias = "calibrate")]
    pub fn quantize<F: Feed<X>>(&self, batches: impl IntoIterator<Item = F>) -> Result<Self> {
        self.with_precision(Precision {
            mode: calibrate(&self.graph, &mut each(batches))?,
            ..self.precision.clone()
        })
    }

    /// The same model with int8 weights and `f32` arithmetic, which needs no calibration.
    ///
    /// It covers linear and recurrent layers, attention's projections, and convolutions that are neither depthwise nor
    /// transposed. Their weights take a quarter of the room.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn quantize_weights(&self) -> Result<Self> {
        self.with_precision(Precision { mode: Mode::Int8Weights, ..self.precision.clone() })
    }

    /// How far each step of this plan is from the `f32` model's, on `batches`.
    ///
    /// # Errors
    /// If there is no batch, or [`run`](Self::run) would refuse one.
    pub fn accuracy<F: Feed<X>>(&self, batches: impl IntoIterator<Item = F>) -> Result<Accuracy> {
        measure(&self.graph, &self.precision, self.machine.program.target, &mut each(batches))
    }

    /// The same plan with some more `steps` in `f32`, by their numbers in its [`accuracy`](Self::accuracy).
    ///
    /// # Errors
    /// If there is no step of such a number.
    pub fn keep_in_f32(&self, steps: impl IntoIterator<Item = usize>) -> Result<Self> {
        let (ids, mut precision) = (numbered(&self.graph), self.precision.clone());
        for step in steps {
            let missing = || {
                Error::op(
                    "keep_in_f32",
                    &[],
                    format!("there is no step {step}: `accuracy` lists {}, from 0", ids.len()),
                )
            };
            precision.kept.insert(*ids.get(step).ok_or_else(missing)?);
        }
        self.with_precision(precision)
    }
}
