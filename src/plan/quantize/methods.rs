//! The methods that turn a plan into an int8 one.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::accuracy::measure;
use super::samples::Samples;
use super::search::{Report, search};
use super::{Accuracy, Batches, QuantizeOptions, Visit};
use crate::graph::quantize::equalize::equalize;
use crate::graph::quantize::{Mode, Precision, Site, Structure, WeightFormat, Width, quantize};
use crate::graph::{Graph, Op, passes, time};
use crate::nn::{Entry, Module, visit};
use crate::plan::dyn_plan::match_inputs;
use crate::plan::program::Program;
use crate::plan::summary::StepSummary;
use crate::plan::weights::{Budget, PackedGraph};
use crate::plan::{DynPlan, Feed, Input, Plan};
use crate::tensor::{trace, without_recycling};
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
    pub report: Report,
}

/// `graph` with the weights that `precision` was calibrated with.
fn calibrated(graph: &Graph, precision: &Precision) -> Result<Graph> {
    trace::fold(|| equalize(graph, precision.calibration().map_or(&[], |own| &own.equalization)))
}

pub(super) fn is_quantized(graph: &Graph) -> bool {
    graph.values.iter().any(|value| value.quant.is_some())
        || graph.nodes.iter().any(|node| matches!(node.op, Op::Tflite { .. }))
}

/// Fails if `program` has float arithmetic, apart from conversions.
fn check_integers(program: &Program) -> Result<()> {
    let is_float = |step: &&crate::plan::program::Step| {
        let converts = step.call().is_some_and(|call| {
            ["Quantize", "Dequantize", "LookupTable", "StridedCopy"].contains(&call.kind)
        });
        let reads_floats =
            step.arguments.iter().any(|own| matches!(own.element.name, "f32" | "f64"));
        !converts && (reads_floats || step.ty.dtype.part().is_float())
    };
    let Some(step) = program.steps.iter().find(is_float).map(StepSummary::of) else {
        return Ok(());
    };
    let reason = format!(
        "`{}` of {} has no integer step here, so its output of shape {:?} needs floats",
        step.name,
        step.input_shapes(),
        step.output
    );
    Err(Error::op("quantize", &[], reason))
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
            None if is_quantized(&self.graph.skeleton) => {
                return Err(refuse(
                    "the model is quantized already, and its file has no `f32` weights; start from the `f32` plan",
                ));
            }
            None => (Arc::clone(&self.graph), Precision::default()),
        };
        without_recycling(|| {
            let (own, mut graph) = (&self.graph.skeleton, with_integer_forms(packed.unpack()?)?);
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
        change: &mut dyn FnMut(&Graph, &mut Precision, &mut Report) -> Result<()>,
    ) -> Result<Self> {
        self.with_reference(op, |packed, graph, mut precision| {
            let mut report =
                self.reference.as_ref().map(|own| own.report.clone()).unwrap_or_default();
            change(&graph, &mut precision, &mut report)?;
            let quantized =
                quantize(&Structure::of(&calibrated(&graph, &precision)?), &precision, None)?.graph;
            drop(graph);
            let is_kept =
                !matches!(precision.mode, Mode::WeightOnly(_)) || packed.data_bytes() <= MOST_KEPT;
            let reference = Reference {
                graph: Arc::downgrade(packed),
                kept: is_kept.then(|| Arc::clone(packed)),
                precision,
                report,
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

    /// Leaves of `precision` only the steps that the user has kept in `f32`.
    fn start_again(precision: &mut Precision, report: &mut Report, mode: Mode) {
        std::mem::take(report)
            .kept
            .into_iter()
            .for_each(|step| precision.set_width(Site::Weights(step), Width::Int8));
        (precision.mode, precision.widths) = (mode, Default::default());
    }

    fn quantize_on(&self, batches: Batches<'_>, options: &QuantizeOptions) -> Result<Self> {
        let plan = self.requantized("quantize", &mut |graph, precision, report| {
            Self::start_again(precision, report, Mode::Float);
            let samples = Samples::collect("quantize", graph, batches)?;
            (*precision, *report) = search(graph, samples, options, precision.clone())?;
            Ok(())
        })?;
        if options.integers_only {
            check_integers(&plan.executor.program)?;
        }
        Ok(plan)
    }

    fn accuracy_on(&self, batches: Batches<'_>) -> Result<Accuracy> {
        self.with_reference("accuracy", |_, graph, precision| {
            let (samples, graph) =
                (Samples::collect("accuracy", &graph, batches)?, calibrated(&graph, &precision)?);
            measure(&Structure::of(&graph), &precision, self.executor.program.target, &samples)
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
        self.quantize_with(batches, &QuantizeOptions::default())
    }

    /// As [`Plan::quantize_with`], with each batch as [`run`](Self::run) takes it.
    ///
    /// # Errors
    /// As for [`Plan::quantize_with`].
    pub fn quantize_with<'a, B: AsRef<[(&'a str, Input<'a>)]>>(
        &self,
        batches: impl IntoIterator<Item = B>,
        options: &QuantizeOptions,
    ) -> Result<Self> {
        self.quantize_on(&mut self.each_named(batches), options)
    }

    /// As [`Plan::with_paths`].
    ///
    /// # Errors
    /// As for [`Plan::with_paths`].
    pub fn with_paths(mut self, model: &(impl Module + ?Sized)) -> Result<Self> {
        let mut paths = HashMap::<_, Vec<_>>::new();
        visit(model, |key, entry| {
            if let Entry::Param(tensor, _) | Entry::Buffer(tensor, _) = entry {
                let path = key.rsplit_once('.').map_or(key, |(path, _)| path);
                paths.entry(tensor.array.fingerprint()).or_default().push(path.to_owned());
            }
        });
        let refuse = |reason| Err(Error::op("with_paths", &[], reason));
        if self.reference.is_some() {
            return refuse("the plan is quantized already; give the paths to the `f32` plan");
        }
        let (nodes, mut is_found) = (&mut Arc::make_mut(&mut self.graph).skeleton.nodes, false);
        for origin in nodes.iter_mut().map(|node| &mut node.origin) {
            for path in origin.parameters.iter().filter_map(|own| paths.get(own)).flatten() {
                is_found = true;
                if !origin.paths.contains(path) {
                    origin.paths.push(path.clone());
                }
            }
        }
        if is_found {
            Ok(self)
        } else {
            refuse(
                "the plan has none of this model's parameters; compile it from the model as it is now",
            )
        }
    }

    /// As [`Plan::quantize_weights`].
    ///
    /// # Errors
    /// As for [`Plan::quantize_weights`].
    pub fn quantize_weights(&self) -> Result<Self> {
        self.quantize_weights_to(WeightFormat::Int8)
    }

    /// As [`Plan::quantize_weights_to`].
    ///
    /// # Errors
    /// As for [`Plan::quantize_weights_to`].
    pub fn quantize_weights_to(&self, format: WeightFormat) -> Result<Self> {
        if format == (WeightFormat::Int4 { group: 0 }) {
            return Err(Error::op("quantize_weights", &[], "a group has at least one weight"));
        }
        self.requantized("quantize_weights", &mut |_, precision, report| {
            Self::start_again(precision, report, Mode::WeightOnly(format));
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
        self.requantized("keep_in_f32", &mut |graph, precision, report| {
            let structure = Structure::of(graph);
            let steps = structure.steps();
            numbers.try_for_each(|number| {
                let missing = || {
                    format!("there is no step {number}: `accuracy` lists {}, from 0", steps.len())
                };
                let (_, output) =
                    steps.get(number).ok_or_else(|| Error::op("keep_in_f32", &[], missing()))?;
                let site = Site::Tensor(structure.key(*output));
                precision.set_width(site, precision.width(site).max(Width::Int16));
                precision.kept.insert(*output);
                report.kept.retain(|own| own != output);
                Ok(())
            })
        })
    }
}

impl<X, Y> Plan<X, Y> {
    /// The same model in integers, which takes and returns the same types and is close to this plan.
    ///
    /// `batches` are typical inputs, each as [`run`](Self::run) takes it. They give each tensor its range, beyond which
    /// values saturate, and the result is checked on them. If int8 would miss the
    /// [tolerance](QuantizeOptions::with_tolerance), the tensors that are to blame get 16 bits or stay in `f32`. The
    /// [summary](Self::summary) says which, and why. The integer steps give the same bits on every CPU. If the model has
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
        self.quantize_with(batches, &QuantizeOptions::default())
    }

    /// [`quantize`](Self::quantize) with other `options` than the default ones.
    ///
    /// # Errors
    /// As for [`quantize`](Self::quantize). Also if a pattern matches nothing, or the plan may have only integers and
    /// those cannot meet the tolerance.
    pub fn quantize_with<F: Feed<X>>(
        &self,
        batches: impl IntoIterator<Item = F>,
        options: &QuantizeOptions,
    ) -> Result<Self> {
        self.plan.quantize_on(&mut each(batches), options).map(Self::of)
    }

    /// Gives each layer of the plan its path in `model`, such as `blocks.0.conv`, for [`QuantizeOptions`] to choose by
    /// and for reports to show. A layer is known by its parameters. [Files](Self::save) keep the paths.
    ///
    /// # Errors
    /// If the plan is quantized, or was not compiled with any parameter that `model` now has.
    pub fn with_paths(self, model: &(impl Module + ?Sized)) -> Result<Self> {
        self.plan.with_paths(model).map(Self::of)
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

    /// [`quantize_weights`](Self::quantize_weights) to another `format`. The halves cover every embedding too.
    ///
    /// ```
    /// use shapewise::plan::WeightFormat;
    /// use shapewise::prelude::*;
    ///
    /// let plan = Plan::compile(&Linear::<512, 512>::init(&mut StdRng::seed_from_u64(0)), Tensor::<s![1, 512]>::zeros())?;
    /// let small = plan.quantize_weights_to(WeightFormat::Int4 { group: 32 })?;
    /// assert!(6 * small.summary().weight_bytes < plan.summary().weight_bytes);
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`quantize_weights`](Self::quantize_weights), and if a group is empty.
    #[doc(alias = "half", alias = "f16", alias = "bf16", alias = "int4")]
    pub fn quantize_weights_to(&self, format: WeightFormat) -> Result<Self> {
        self.plan.quantize_weights_to(format).map(Self::of)
    }

    /// How far this plan is from the `f32` model on `batches`, and which tensors and steps are to blame.
    ///
    /// # Errors
    /// If there is no batch, [`run`](Self::run) would refuse one, or this plan no longer has its `f32` weights.
    pub fn accuracy<F: Feed<X>>(&self, batches: impl IntoIterator<Item = F>) -> Result<Accuracy> {
        self.plan.accuracy_on(&mut each(batches))
    }

    /// The same plan with some more `steps` in `f32`, by their numbers in its [`accuracy`](Self::accuracy). Integer steps
    /// read their outputs in 16 bits.
    ///
    /// # Errors
    /// If there is no step of such a number, or this plan no longer has its `f32` weights.
    pub fn keep_in_f32(&self, steps: impl IntoIterator<Item = usize>) -> Result<Self> {
        self.plan.keep_in_f32(steps).map(Self::of)
    }
}

/// Ordinary convolutions and copies have steps in integers. A byte for each of four times the weights is no loss.
pub(super) fn with_integer_forms(graph: Graph) -> Result<Graph> {
    if !graph
        .nodes
        .iter()
        .any(|node| matches!(node.op, Op::ConvTranspose { .. } | Op::Resample { .. }))
    {
        return Ok(graph);
    }
    trace::fold(|| passes::prune(time::interleave_within(&graph, 4)?))
}
