//! Quantization-aware training.

use std::sync::{Arc, Mutex, PoisonError};

use super::methods::{is_quantized, with_integer_forms};
use crate::error::or_panic;
use crate::graph::quantize::WeightFormat;
use crate::graph::quantize::fake::{Sites, range_of};
use crate::graph::trace::capture;
use crate::graph::{TensorType, passes};
use crate::nn::{Buffer, Forward, Mode, Module, Param, Visitor, VisitorMut};
use crate::plan::program::Target;
use crate::plan::weights::Budget;
use crate::plan::{DynPlan, Plan, Tensors};
use crate::runtime::Comparison;
use crate::simd::Level;
use crate::tensor::{Array, Axes, RawTensor, trace, without_recycling};
use crate::{Const, Dyn, Error, Result, Tensor, no_grad};

/// A range follows about so many of the last batches.
const MEMORY: f64 = 100.0;

/// A trained model that goes on learning with the roundings of its quantized plan, so that it loses less to them.
///
/// It runs the model's ops with batch norm folded in, as a plan would. Its parameters are a copy of the weights and biases of the
/// convolutions, linear and recurrent layers and embeddings. In training mode it tracks the range of each tensor, so
/// [`compile`](Self::compile) needs no calibration.
///
/// ```
/// use shapewise::plan::FakeQuantized;
/// use shapewise::prelude::*;
///
/// let mut rng = ChaCha12Rng::seed_from_u64(0);
/// let model = <(Linear<4, 8>, Relu, Linear<8, 2>)>::init(&mut rng);
/// let (x, labels) = (Tensor::<s![16, 4]>::randn(&mut rng), Tensor::<s![16], i64>::zeros());
///
/// let mut trainer = Trainer::new(FakeQuantized::int8(model, x.clone())?, Adam::new(1e-3), rng);
/// for _ in 0..10 {
///     trainer.step(|model| cross_entropy(&model.forward(x.clone()), &labels));
/// }
/// let plan = trainer.model.compile(Tensor::<s![1, 4]>::zeros())?;
/// assert!(plan.summary().steps.iter().any(|step| step.has_int8_weights));
/// # Ok::<(), shapewise::Error>(())
/// ```
#[doc(alias = "qat", alias = "prepare_qat")]
pub struct FakeQuantized<M> {
    /// It is only traced, once for each size of input.
    model: M,
    learned: Learned,
}

/// All that does not depend on the model's type.
struct Learned {
    format: Option<WeightFormat>,
    weights: Vec<Param<(Dyn,)>>,
    /// Those of each weight, with its channels first.
    sizes: Vec<Axes>,
    ranges: Vec<Buffer<(Const<2>,)>>,
    /// How many the ranges have seen.
    batches: Buffer<()>,
    mode: Mode,
    traced: Mutex<Vec<(Vec<TensorType>, Arc<Sites>)>>,
}

type Function<'a> = &'a mut dyn FnMut(Vec<RawTensor>) -> Vec<RawTensor>;

fn refuse<T>(reason: &str) -> Result<T> {
    Err(Error::op("FakeQuantized", &[], reason))
}

fn types(inputs: &[RawTensor]) -> Vec<TensorType> {
    inputs.iter().map(|own| TensorType::of(&own.array)).collect()
}

fn sites(inputs: &[RawTensor], format: Option<WeightFormat>, model: Function<'_>) -> Result<Sites> {
    let zeros = types(inputs)
        .into_iter()
        .map(|ty| Ok(Array::row_major(ty.dtype, &ty.sizes)?.zeroed().into()));
    let (graph, _) = without_recycling(|| capture(zeros.collect::<Result<_>>()?, model))?;
    if !graph.states.is_empty() || is_quantized(&graph) {
        return refuse(
            "the model has a `State`, or is quantized already; train it on whole clips in `f32`",
        );
    }
    trace::fold(|| Sites::of(with_integer_forms(passes::simplify(&graph)?)?, format))
}

impl Learned {
    fn new(
        inputs: &[RawTensor],
        format: Option<WeightFormat>,
        model: Function<'_>,
    ) -> Result<Self> {
        if let Some(WeightFormat::F16 | WeightFormat::BF16 | WeightFormat::Int4 { group: 0 }) =
            format
        {
            return refuse(
                "the weights can be `Int8`, or `Int4` in groups of at least one; halves need no training",
            );
        }
        let sites = sites(inputs, format, model)?;
        if sites.weights.is_empty() {
            return refuse("the model has no weights that are quantized");
        }
        let param = |own: &Array| Ok(Param::new(Tensor::from_vec(own.to_vec()?)?));
        Ok(Self {
            format,
            weights: sites.weights.iter().map(param).collect::<Result<_>>()?,
            sizes: sites.weights.iter().map(Array::sizes).collect(),
            ranges: sites.tensors.iter().map(|_| Buffer::new(Tensor::zeros())).collect(),
            batches: Buffer::new(Tensor::zeros()),
            mode: Mode::Train,
            traced: Mutex::new(vec![(types(inputs), Arc::new(sites))]),
        })
    }

    fn sites(&self, inputs: &[RawTensor], model: Function<'_>) -> Result<Arc<Sites>> {
        /// The first sizes stay, and of others so many.
        const MOST_KEPT: usize = 4;
        let (mut all, types) =
            (self.traced.lock().unwrap_or_else(PoisonError::into_inner), types(inputs));
        if let Some(known) = all.iter().find(|own| own.0 == types) {
            return Ok(Arc::clone(&known.1));
        }
        let (new, first) = (Arc::new(sites(inputs, self.format, model)?), &all[0].1);
        let is_same = |(a, b): (&Array, &Array)| {
            Ok(a.sizes() == b.sizes() && a.contiguous()?.bytes() == b.contiguous()?.bytes())
        };
        let weights =
            new.weights.iter().zip(&first.weights).map(is_same).collect::<Result<Vec<_>>>()?;
        if weights.contains(&false)
            || (new.weights.len(), new.tensors.len()) != (first.weights.len(), first.tensors.len())
        {
            return refuse(
                "the model has other layers for inputs of these sizes than for its example",
            );
        }
        if all.len() > MOST_KEPT {
            all.remove(1);
        }
        all.push((types, Arc::clone(&new)));
        Ok(new)
    }

    fn weights(&self) -> Result<Vec<RawTensor>> {
        self.weights
            .iter()
            .zip(&self.sizes)
            .map(|(own, sizes)| own.raw().clone().reshape(sizes))
            .collect()
    }

    fn forward(&self, inputs: Vec<RawTensor>, model: Function<'_>) -> Result<Vec<RawTensor>> {
        let (sites, tracks) =
            (self.sites(&inputs, model)?, self.mode == Mode::Train && !self.batches.is_frozen());
        if tracks {
            self.batches.update(|count| count + 1.0);
        }
        // Before any has been tracked, a batch has its own ranges.
        let batches = self.batches.get().into_raw().broadcast(&[2])?;
        let (has_none, share) = (
            batches.clone().compare_with(Comparison::Eq, 0.0)?,
            batches.clone().at_most(batches.constant_like(MEMORY)?)?.recip()?,
        );
        sites.run(inputs, &self.weights()?, &mut |index, x| {
            let (own, seen) =
                (self.ranges[index].get().into_raw(), range_of(x, sites.tensors[index].1)?);
            if !tracks {
                return has_none.clone().choose("forward", seen, own);
            }
            let next = seen.sub(own.clone())?.mul(share.clone())?.add(own)?;
            self.ranges[index].set(Tensor::from_raw(next.clone()));
            Ok(next)
        })
    }

    fn compile(&self, inputs: &[RawTensor], model: Function<'_>) -> Result<DynPlan> {
        if !self.ranges.is_empty() && self.batches.get().item() == 0.0 {
            return refuse("it has tracked no ranges yet; train it first");
        }
        let (sites, ranges) = (
            self.sites(inputs, model)?,
            Vec::from_iter(self.ranges.iter().map(|own| own.get().to_array())),
        );
        let graph = no_grad(|| trace::fold(|| sites.quantized(&self.weights()?, &ranges)))?;
        DynPlan::new(graph, Target::Host(Level::best()), 1, Budget::UNLIMITED)
    }
}

/// `model` on untyped tensors.
fn untyped<X: Tensors, Y: Tensors>(
    model: &impl Forward<X, Output = Y>,
) -> impl FnMut(Vec<RawTensor>) -> Vec<RawTensor> {
    |inputs| no_grad(|| model.forward(X::from_leaves(&mut inputs.into_iter()))).leaves()
}

impl<M> FakeQuantized<M> {
    /// For a plan that is wholly in int8. The `model` is in eval mode, or is a [`Plan`], and `example` is a batch for it.
    ///
    /// # Errors
    /// As for [`Plan::compile`], and if the model has a `State`, or has no weights in `f32`.
    pub fn int8<X: Tensors>(model: M, example: X) -> Result<Self>
    where
        M: Forward<X, Output: Tensors>,
    {
        let learned = Learned::new(&example.leaves(), None, &mut untyped::<X, _>(&model))?;
        Ok(Self { model, learned })
    }

    /// For a plan whose weights are in this `format`, as [`Plan::quantize_weights_to`] gives.
    ///
    /// # Errors
    /// As for [`int8`](Self::int8), and if the format is one of halves.
    pub fn weights_in<X: Tensors>(format: WeightFormat, model: M, example: X) -> Result<Self>
    where
        M: Forward<X, Output: Tensors>,
    {
        let learned = Learned::new(&example.leaves(), Some(format), &mut untyped::<X, _>(&model))?;
        Ok(Self { model, learned })
    }

    /// The quantized plan with the weights and ranges that it has learned, for inputs of the sizes of `example`.
    ///
    /// # Errors
    /// If it is for int8 and has not been trained, or the model has other layers for these sizes.
    pub fn compile<X: Tensors>(&self, example: X) -> Result<Plan<X, M::Output>>
    where
        M: Forward<X, Output: Tensors>,
    {
        self.learned.compile(&example.leaves(), &mut untyped::<X, _>(&self.model)).map(Plan::of)
    }
}

impl<X: Tensors, Y: Tensors, M: Forward<X, Output = Y>> Forward<X> for FakeQuantized<M> {
    type Output = Y;

    #[track_caller]
    fn forward(&self, x: X) -> Y {
        let outputs = or_panic(self.learned.forward(x.leaves(), &mut untyped::<X, _>(&self.model)));
        Y::from_leaves(&mut outputs.into_iter())
    }
}

impl<M> Module for FakeQuantized<M> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        let Learned { weights, ranges, batches, mode, .. } = &self.learned;
        let children: [(_, &dyn Module); 4] =
            [("weights", weights), ("ranges", ranges), ("batches", batches), ("mode", mode)];
        children.into_iter().for_each(|(name, child)| visitor.child(name, child));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        let Learned { weights, ranges, batches, mode, .. } = &mut self.learned;
        let children: [(_, &mut dyn Module); 4] =
            [("weights", weights), ("ranges", ranges), ("batches", batches), ("mode", mode)];
        children.into_iter().for_each(|(name, child)| visitor.child(name, child));
    }
}

impl<M> std::fmt::Debug for FakeQuantized<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Learned { format, sizes, ranges, mode, .. } = &self.learned;
        let mut own = f.debug_struct("FakeQuantized");
        own.field("format", format)
            .field("weights", sizes)
            .field("ranges", &ranges.len())
            .field("mode", mode)
            .finish()
    }
}
