//! The methods that turn a plan into an int8 one.

use std::sync::{Arc, Weak};

use super::accuracy::measure;
use super::calibrate::calibrate;
use super::{Accuracy, Batches, Visit};
use crate::graph::Graph;
use crate::graph::quantize::{Mode, Precision, Probe, quantize, steps};
use crate::plan::dyn_plan::match_inputs;
use crate::plan::weights::{Budget, PackedGraph};
use crate::plan::{DynPlan, Feed, Input, Plan};
use crate::tensor::without_recycling;
use crate::{Error, Result};

/// Weight-only quantization is for saving memory, so it keeps no more `f32` weights alive than this.
const MOST_KEPT: usize = 4 << 20;

/// The `f32` graph that a plan was quantized from, and how.
#[derive(Clone)]
pub struct Reference {
    graph: Weak<PackedGraph>,
    #[expect(dead_code, reason = "it keeps the graph alive")]
    kept: Option<Arc<PackedGraph>>,
    precision: Precision,
}

fn each<X, F: Feed<X>>(
    batches: impl IntoIterator<Item = F>,
) -> impl FnMut(Visit<'_>) -> Result<()> {
    let mut batches = batches.into_iter();
    move |visit| batches.try_for_each(|batch| visit(&|index| batch.leaf(index)))
}

impl DynPlan {
    /// Runs `code` on the `f32` graph of this plan, and on what this plan's steps compute in.
    fn with_reference<R>(
        &self,
        op: &'static str,
        code: impl FnOnce(&Arc<PackedGraph>, Graph, Precision) -> Result<R>,
    ) -> Result<R> {
        let refuse = |reason| Error::op(op, &[], reason);
        let (packed, precision) = match &self.reference {
            Some(Reference { graph, precision, .. }) => {
                let freed = "the `f32` weights have been freed; keep the plan that `quantize_weights` was called on";
                (graph.upgrade().ok_or_else(|| refuse(freed))?, precision.clone())
            }
            None if self.graph.skeleton.values.iter().any(|value| value.quant.is_some()) => {
                return Err(refuse(
                    "a quantized plan's file has no `f32` weights; start from the `f32` plan",
                ));
            }
            None => (Arc::clone(&self.graph), Precision::default()),
        };
        without_recycling(|| {
            let (own, mut graph) = (&self.graph.skeleton, packed.unpack()?);
            let ports = graph.inputs.iter_mut().chain(&mut graph.outputs);
            ports
                .zip(own.inputs.iter().chain(&own.outputs))
                .for_each(|(port, own)| port.name.clone_from(&own.name));
            code(&packed, graph, precision)
        })
    }

    /// The same model in the precision that `change` makes of this plan's.
    fn requantized(
        &self,
        op: &'static str,
        change: &mut dyn FnMut(&Graph, &mut Precision) -> Result<()>,
    ) -> Result<Self> {
        self.with_reference(op, |packed, graph, mut precision| {
            change(&graph, &mut precision)?;
            let quantized = quantize(&graph, &precision, Probe::None)?.graph;
            drop(graph);
            let is_kept =
                !matches!(precision.mode, Mode::WeightOnly) || packed.data_bytes() <= MOST_KEPT;
            let reference = Reference {
                graph: Arc::downgrade(packed),
                kept: is_kept.then(|| Arc::clone(packed)),
                precision,
            };
            let own = Self::new(
                quantized,
                self.executor.program.target,
                self.executor.threads,
                Budget::UNLIMITED,
            )?;
            Ok(Self { reference: Some(reference), state_ids: self.state_ids.clone(), ..own })
        })
    }

    fn quantize_on(&self, batches: Batches<'_>) -> Result<Self> {
        self.requantized("quantize", &mut |graph, precision| {
            calibrate(graph, batches).map(|mode| precision.mode = mode)
        })
    }

    fn accuracy_on(&self, batches: Batches<'_>) -> Result<Accuracy> {
        self.with_reference("accuracy", |_, graph, precision| {
            measure(&graph, &precision, self.executor.program.target, batches)
        })
    }

    fn each_named<'a, B: AsRef<[(&'a str, Input<'a>)]>>(
        &self,
        batches: impl IntoIterator<Item = B>,
    ) -> impl FnMut(Visit<'_>) -> Result<()> {
        let (mut batches, mut places) = (batches.into_iter(), self.places.clone());
        move |visit| {
            batches.try_for_each(|batch| {
                let batch = batch.as_ref();
                match_inputs(&self.graph.skeleton, batch, &mut places)?;
                visit(&|index| batch[places[index]].1.leaf)
            })
        }
    }

    /// As [`Plan::quantize`], with each batch as [`run`](Self::run) takes it.
    ///
    /// # Errors
    /// As for [`Plan::quantize`].
    pub fn quantize<'a, B: AsRef<[(&'a str, Input<'a>)]>>(
        &self,
        batches: impl IntoIterator<Item = B>,
    ) -> Result<Self> {
        self.quantize_on(&mut self.each_named(batches))
    }

    /// As [`Plan::quantize_weights`].
    ///
    /// # Errors
    /// As for [`Plan::quantize_weights`].
    pub fn quantize_weights(&self) -> Result<Self> {
        self.requantized("quantize_weights", &mut |_, precision| {
            precision.mode = Mode::WeightOnly;
            Ok(())
        })
    }

    /// As [`Plan::accuracy`], with each batch as [`run`](Self::run) takes it.
    ///
    /// # Errors
    /// As for [`Plan::accuracy`].
    pub fn accuracy<'a, B: AsRef<[(&'a str, Input<'a>)]>>(
        &self,
        batches: impl IntoIterator<Item = B>,
    ) -> Result<Accuracy> {
        self.accuracy_on(&mut self.each_named(batches))
    }

    /// As [`Plan::keep_in_f32`].
    ///
    /// # Errors
    /// As for [`Plan::keep_in_f32`].
    pub fn keep_in_f32(&self, numbers: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut numbers = numbers.into_iter();
        self.requantized("keep_in_f32", &mut |graph, precision| {
            let steps = steps(graph);
            numbers.try_for_each(|number| {
                let missing = || {
                    format!("there is no step {number}: `accuracy` lists {}, from 0", steps.len())
                };
                let (_, output) =
                    steps.get(number).ok_or_else(|| Error::op("keep_in_f32", &[], missing()))?;
                precision.kept.insert(*output);
                Ok(())
            })
        })
    }
}

impl<X, Y> Plan<X, Y> {
    /// The same model in int8, which takes and returns the same types.
    ///
    /// `batches` are typical inputs, each as [`run`](Self::run) takes it. Every tensor gets the range that it has on
    /// them, and values beyond that saturate. Steps that have no int8 form stay in `f32` between conversions, as the
    /// [summary](Self::summary) shows. The int8 steps give the same bits on every CPU. If the model has
    /// [state](crate::nn::State), the batches are one stream, from its start.
    ///
    /// It keeps the `f32` weights for [`accuracy`](Self::accuracy). Its [file](Self::save) does not have them.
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
    /// If there is no batch, one has a NaN or an infinity, or [`run`](Self::run) would refuse one. Also if this plan
    /// no longer has its `f32` weights.
    #[doc(alias = "quantise", alias = "int8", alias = "calibrate")]
    pub fn quantize<F: Feed<X>>(&self, batches: impl IntoIterator<Item = F>) -> Result<Self> {
        self.plan.quantize_on(&mut each(batches)).map(Self::of)
    }

    /// The same model with int8 weights and `f32` arithmetic, which needs no calibration.
    ///
    /// It covers linear and recurrent layers, attention's projections, and convolutions that are neither depthwise nor
    /// transposed, and an embedding that is tied to a linear layer. Their weights take a quarter of the room.
    ///
    /// `f32` weights of over 4 MiB are freed when this plan is dropped. The new plan's [`accuracy`](Self::accuracy),
    /// [`keep_in_f32`](Self::keep_in_f32) and [`quantize`](Self::quantize) need them.
    ///
    /// # Errors
    /// If it does not fit in memory, or this plan no longer has its `f32` weights.
    pub fn quantize_weights(&self) -> Result<Self> {
        self.plan.quantize_weights().map(Self::of)
    }

    /// How far each step of this plan is from the `f32` model's, on `batches`.
    ///
    /// # Errors
    /// If there is no batch, [`run`](Self::run) would refuse one, or this plan no longer has its `f32` weights.
    pub fn accuracy<F: Feed<X>>(&self, batches: impl IntoIterator<Item = F>) -> Result<Accuracy> {
        self.plan.accuracy_on(&mut each(batches))
    }

    /// The same plan with some more `steps` in `f32`, by their numbers in its [`accuracy`](Self::accuracy).
    ///
    /// # Errors
    /// If there is no step of such a number, or this plan no longer has its `f32` weights.
    pub fn keep_in_f32(&self, steps: impl IntoIterator<Item = usize>) -> Result<Self> {
        self.plan.keep_in_f32(steps).map(Self::of)
    }
}
