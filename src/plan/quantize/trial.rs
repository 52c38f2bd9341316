//! Runs a graph on the samples, and compares it with the model.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use super::metric::{Metric, Verdict};
use super::progress::Reporter;
use super::samples::{Samples, numbers};
use crate::Result;
use crate::graph::quantize::{Structure, simulate};
use crate::graph::{Graph, Node, Op, ValueId};
use crate::plan::lower::lower_with;
use crate::plan::program::Target;
use crate::plan::run::Executor;
use crate::plan::weights::{Budget, load};
use crate::runtime::values_of;
use crate::simd::Level;
use crate::tensor::threads;

/// The model's outputs are kept if they take no more than so many bytes, and else computed again each time.
const MOST_KEPT: usize = 512 << 20;
/// Up to so much work for a sample, floats use scalar instructions, so that a plan comes out the same on every CPU.
const MOST_SCALAR_WORK: f64 = (1 << 28) as f64;

/// About how long `node` takes, in multiply-adds.
pub fn work(graph: &Graph, node: &Node) -> f64 {
    let (out, operand) = (graph.ty(node.outputs[0]), |index: usize| graph.ty(node.inputs[index]));
    let last = |index| operand(index).sizes.last().copied().unwrap_or(1);
    let each = match node.op {
        Op::MatMul {} => last(0),
        Op::Conv { .. } | Op::ConvTranspose { .. } => operand(1).len() / out.sizes[1].max(1),
        Op::Rnn { .. } => operand(0).sizes[2],
        Op::Attention { .. } => 2 * operand(1).sizes[out.sizes.len() - 2],
        ref op if op.as_view().is_some() => return 0.0,
        _ => 0,
    };
    out.len() as f64 * (each as f64 + 4.0)
}

pub struct Trial<'a> {
    pub samples: &'a Samples,
    pub reporter: Reporter<'a>,
    pub metrics: Vec<Metric>,
    /// Those of the metrics, which are the outputs of the graphs that it takes.
    pub values: Vec<ValueId>,
    /// That of a batch.
    pub work: f64,
    target: Target,
    /// What the model gives for each batch and metric, or else the model.
    expected: Vec<Vec<Vec<f32>>>,
    model: Option<RefCell<Executor>>,
}

pub struct Outcome {
    /// One for each metric.
    pub verdicts: Vec<Verdict>,
    /// The worst error of a sample in each batch that was run.
    pub batches: Vec<f64>,
}

impl Outcome {
    pub fn error(&self) -> f64 {
        self.verdicts.iter().fold(0.0, |most, own| own.error.max(most))
    }

    pub fn mean(&self) -> f64 {
        self.verdicts.iter().map(|own| own.mean).sum()
    }
}

/// The outputs of the last run, as numbers.
fn outputs(executor: &Executor) -> Result<Vec<Cow<'_, [f32]>>> {
    let each = executor.program.outputs.iter().zip(executor.outputs());
    each.map(|(output, (_, bytes))| match output.ty.dtype {
        crate::DType::F32 => Ok(values_of(bytes).into()),
        _ => Ok(numbers(&load(output.ty, bytes)?)?.to_vec()?.into()),
    })
    .collect()
}

impl<'a> Trial<'a> {
    /// Runs the model. With no `target`, it chooses one.
    pub fn new(
        structure: &Structure<'_>,
        samples: &'a Samples,
        target: Option<Target>,
        reporter: Reporter<'a>,
    ) -> Result<Self> {
        let (graph, metrics) = (structure.graph, Metric::all(structure)?);
        let (values, work) = (
            Vec::from_iter(metrics.iter().map(|own| own.value)),
            graph.nodes.iter().map(|node| work(graph, node)).sum::<f64>(),
        );
        let level = if work / samples.per_batch as f64 <= MOST_SCALAR_WORK {
            Level::Scalar
        } else {
            Level::best()
        };
        let bytes = values
            .iter()
            .map(|&value| graph.ty(value).len() * size_of::<f32>())
            .sum::<usize>()
            .saturating_mul(samples.len());
        let mut own = Self {
            samples,
            reporter,
            metrics,
            values,
            work,
            target: target.unwrap_or(Target::Host(level)),
            expected: Vec::new(),
            model: None,
        };

        let mut model = own.executor(&simulate(structure, None, [], &own.values)?)?;
        for batch in 0..samples.len() {
            samples.run(&mut model, batch)?;
            let outputs = outputs(&model)?;
            for (metric, output) in own.metrics.iter_mut().zip(&outputs) {
                let parts = samples.parts(metric.sizes());
                let each = output.chunks(output.len() / parts).enumerate();
                each.filter(|own| !samples.is_outlier(batch, own.0, parts))
                    .for_each(|(part, sample)| metric.observe(part * sample.len(), sample));
            }
            own.expected.extend(
                (bytes <= MOST_KEPT).then(|| outputs.into_iter().map(Cow::into_owned).collect()),
            );
            own.reporter.report("running the model", batch + 1, samples.len());
        }
        own.metrics.iter_mut().for_each(Metric::settle);
        Ok(Self { model: (bytes > MOST_KEPT).then(|| model.into()), ..own })
    }

    pub fn executor(&self, graph: &Graph) -> Result<Executor> {
        let (program, _) = lower_with(graph, (self.target, Level::best()), Budget::UNLIMITED)?;
        Executor::new(Arc::new(program), threads::count_for(usize::MAX))
    }

    /// How `graph` does on these `batches`. If it has a `stage`, that is reported.
    pub fn run(
        &self,
        graph: &Graph,
        batches: &[usize],
        with_outliers: bool,
        stage: Option<&'static str>,
    ) -> Result<Outcome> {
        let (mut executor, mut model) =
            (self.executor(graph)?, self.model.as_ref().map(RefCell::borrow_mut));
        let (mut tallies, mut errors) =
            (Vec::from_iter(self.metrics.iter().map(Metric::tally)), Vec::new());
        model.iter_mut().for_each(|model| model.reset());
        for &batch in batches {
            let expected = match &mut model {
                Some(model) => self.samples.run(model, batch).and_then(|()| outputs(model))?,
                None => self.expected[batch].iter().map(Cow::from).collect(),
            };
            // Rounding can push a value out of what an op takes, and a failed run is as wrong as can be.
            let found = match self.samples.run(&mut executor, batch) {
                Ok(()) => outputs(&executor)?,
                Err(_) => expected.iter().map(|own| vec![f32::NAN; own.len()].into()).collect(),
            };
            let mut worst = 0.0_f64;
            for ((metric, tally), (expected, found)) in
                self.metrics.iter().zip(&mut tallies).zip(expected.iter().zip(&found))
            {
                let parts = self.samples.parts(metric.sizes());
                let len = expected.len() / parts;
                for part in (0..parts)
                    .filter(|&part| with_outliers || !self.samples.is_outlier(batch, part, parts))
                {
                    worst = worst.max(metric.compare(
                        tally,
                        part * len,
                        &expected[part * len..][..len],
                        &found[part * len..][..len],
                    ));
                }
            }
            errors.push(worst);
            stage.inspect(|stage| self.reporter.report(stage, errors.len(), batches.len()));
        }
        Ok(Outcome {
            verdicts: self
                .metrics
                .iter()
                .zip(&tallies)
                .map(|(metric, tally)| metric.verdict(tally))
                .collect(),
            batches: errors,
        })
    }

    /// The batches for each of so many `runs`, of which half are those with the largest `errors`.
    pub fn subset(&self, runs: usize, errors: &[f64]) -> Vec<usize> {
        /// About ten seconds of multiply-adds.
        const WORK: f64 = 2e11;
        let most = if self.samples.is_stream { usize::MAX } else { 32 };
        self.samples.subset(((WORK / (self.work * runs as f64)) as usize).clamp(2, most), errors)
    }
}
