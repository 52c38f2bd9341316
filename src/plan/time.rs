//! Plans that take a chunk of a stream, or a length that each run gives.

use super::interface::sealed::Expected;
use super::program::Target;
use super::weights::Budget;
use super::{DynPlan, Plan, Tensors};
use crate::graph::trace::capture_for_any_size;
use crate::graph::{passes, time};
use crate::simd::Level;
use crate::tensor::{RawTensor, resolve_axis, trace, without_recycling};
use crate::{Bundle, Error, Result};

/// Which axis of a plan's inputs is time. `.into()` makes one.
///
/// | from | it is |
/// | --- | --- |
/// | a number, such as `-1` | that axis of each input |
/// | a name, such as `"Time"` | the axis that has this [name](crate::dims) in each input's type, if one has |
/// | `[Some(1), None]` | an axis for each input; one with none is the same for a whole chunk |
#[derive(Clone, Debug)]
pub struct TimeAxis(Choice);

#[derive(Clone, Debug)]
enum Choice {
    All(isize),
    Named(String),
    Each(Vec<Option<isize>>),
}

impl From<isize> for TimeAxis {
    fn from(axis: isize) -> Self {
        Self(Choice::All(axis))
    }
}

impl From<&str> for TimeAxis {
    fn from(name: &str) -> Self {
        Self(Choice::Named(name.to_owned()))
    }
}

impl<const N: usize> From<[Option<isize>; N]> for TimeAxis {
    fn from(axes: [Option<isize>; N]) -> Self {
        Self(Choice::Each(axes.into()))
    }
}

impl DynPlan {
    /// As [`Plan::streaming`]. Its inputs have no names for their axes.
    ///
    /// # Errors
    /// As for [`Plan::streaming`].
    pub fn streaming(&self, axis: impl Into<TimeAxis>, chunk: usize) -> Result<Self> {
        self.stream(axis.into(), &[], chunk)
    }

    fn stream(&self, TimeAxis(choice): TimeAxis, types: &[Expected], chunk: usize) -> Result<Self> {
        let refuse = |reason: String| Err(Error::op("streaming", &[], reason));
        let axes = match choice {
            Choice::All(axis) => vec![Some(axis); self.inputs().len()],
            Choice::Each(axes) => axes,
            Choice::Named(name) => {
                let axes = Vec::from_iter(types.iter().map(|ty| {
                    ty.names.iter().position(|own| *own == Some(&*name)).map(|own| own as isize)
                }));
                if axes.iter().all(Option::is_none) {
                    return refuse(format!("no input's type has an axis named {name:?}"));
                }
                axes
            }
        };
        if axes.len() != self.inputs().len() || axes.iter().all(Option::is_none) {
            return refuse(format!(
                "the plan has {} inputs, of which at least one needs a time axis, and was given {axes:?}",
                self.inputs().len()
            ));
        }
        if chunk == 0 || self.inputs().any(|own| own.sizes.contains(&0)) {
            return refuse("a chunk and each input must have at least one item".to_owned());
        }
        let resolve = |(axis, input): (Option<isize>, super::TensorInfo<'_>)| {
            axis.map(|own| resolve_axis("streaming", input.sizes, input.sizes.len(), own))
                .transpose()
        };
        let axes = axes.into_iter().zip(self.inputs()).map(resolve).collect::<Result<Vec<_>>>()?;
        let graph = without_recycling(|| time::stream(&self.graph.unpack()?, &axes, chunk))?;
        Self::new(graph, self.executor.program.target, self.executor.threads, Budget::UNLIMITED)
    }

    /// As [`Plan::bounded`], for any [`Bundle`].
    ///
    /// # Errors
    /// As for [`Plan::bounded`].
    pub fn bounded<X: Bundle, Y: Bundle>(
        mut function: impl FnMut(X::Owned) -> Y,
        examples: [X; 2],
    ) -> Result<Self> {
        Self::trace_both(examples.each_ref().map(X::leaves), &mut |index, inputs| {
            function(examples[index].refill(&mut inputs.into_iter())).leaves()
        })
    }

    fn trace_both(
        [short, long]: [Vec<RawTensor>; 2],
        forward: &mut dyn FnMut(usize, Vec<RawTensor>) -> Vec<RawTensor>,
    ) -> Result<Self> {
        if short.len() != long.len() {
            return Err(Error::op(
                "bounded",
                &[],
                "the two examples have different numbers of tensors",
            ));
        }
        without_recycling(|| {
            let (short, _) = capture_for_any_size(short, &mut |inputs| forward(0, inputs))?;
            let (long, state_ids) = capture_for_any_size(long, &mut |inputs| forward(1, inputs))?;
            let graph = trace::fold(|| {
                time::mask_ends(&passes::simplify(&time::generalize(&long, &short)?)?)
            })?;
            drop((long, short));
            Ok(Self {
                state_ids,
                ..Self::new(graph, Target::Host(Level::best()), 1, Budget::UNLIMITED)?
            })
        })
    }
}

impl<X: Tensors, Y: Tensors> Plan<X, Y> {
    /// The same model, quantized or not, as a plan that takes `chunk` items of the time `axis` in each run.
    ///
    /// Its outputs, joined along time, are this plan's on the whole signal, after a [delay](super::TensorInfo::delay) of zeros.
    /// What its layers need of earlier chunks is its state. It has the types that the program expects of it, such as
    /// `Tensor<s![1, 8, Dyn]>`, and [`DynPlan::streaming`] needs none.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let model = <(Causal<Conv1d<1, 8, 5>>, Relu, Causal<Conv1d<8, 2, 3, 2>>)>::init(&mut StdRng::seed_from_u64(0));
    /// let clip = Tensor::<s![1, 1, 100]>::from_fn(|at| (at as f32).sin());
    /// let whole = Plan::compile(&model, clip.clone())?;
    /// let mut stream: Plan<Tensor<s![1, 1, 10]>, Tensor<s![1, 2, 5]>> = whole.streaming(-1, 10)?;
    ///
    /// stream.run(&clip.narrow::<2, 10>(0))?;
    /// let second = stream.run(&clip.narrow::<2, 10>(10))?.to_tensor();
    /// assert_close!(second, model.forward(clip).narrow::<2, 5>(5));
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an op needs the whole clip, which the error names. If `chunk` is not a multiple of the model's strides, this plan has
    /// state or a run-time length, or the new one has other types.
    #[doc(alias = "pulse", alias = "chunked", alias = "online")]
    pub fn streaming<A: Tensors, B: Tensors>(
        &self,
        axis: impl Into<TimeAxis>,
        chunk: usize,
    ) -> Result<Plan<A, B>> {
        let mut types = Vec::new();
        X::push_types(&mut types);
        self.plan.stream(axis.into(), &types, chunk)?.typed()
    }

    /// [`from_fn`](Self::from_fn) for inputs of any length up to a bound. The `examples` are a shorter input and the longest, which
    /// differ in one `Dyn` size.
    ///
    /// The arena is that of the longest run, and each step computes only what a run's length reaches. The outputs have their own sizes
    /// for that length. Comparing the two traces shows which ranges, positions and divisors follow the length, so the shorter
    /// should have more than one item, and share no factor with the model's strides.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let gru = Gru::<2, 8>::init(&mut StdRng::seed_from_u64(0));
    /// let model = |x: Tensor<s![1, Dyn, 2]>| gru.forward(x).mean_axis::<1>();
    /// let ones = |steps| Tensor::ones_shaped((Const, Dyn(steps), Const));
    /// let mut plan = Plan::bounded(model, [ones(3), ones(500)])?;
    /// assert_close!(plan.run(&ones(20))?.to_tensor(), model(ones(20)));
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), and if an op, a size or a constant follows the length in a way that a plan cannot. The error
    /// names the op.
    #[doc(alias = "dynamic_axes", alias = "dynamic_shapes", alias = "variable_length")]
    pub fn bounded(mut function: impl FnMut(X) -> Y, examples: [X; 2]) -> Result<Self> {
        let mut inputs = [Vec::new(), Vec::new()];
        examples.iter().zip(&mut inputs).for_each(|(example, leaves)| example.push_leaves(leaves));
        let plan = DynPlan::trace_both(inputs, &mut |_, inputs| {
            let mut outputs = Vec::new();
            function(X::from_leaves(&mut inputs.into_iter())).push_leaves(&mut outputs);
            outputs
        });
        plan.map(Self::of)
    }
}
