//! Sums, products, means, extremes and their positions. Each keeps its axes with size 1.

use crate::graph::Op;
use crate::kernels::elementwise::plain::{self, Comparison};
use crate::kernels::reduce::{self, Reduction};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Few, Function, Keeps, Layout, RawTensor, Traced, threads,
    with_float, with_ordered,
};
use crate::{DType, Element, Result};

/// Folds `axes`, and keeps them with size 1.
#[derive(Debug)]
pub(crate) struct Reduce {
    pub reduction: Reduction,
    pub axes: Axes,
}

/// Folds the middle axis of `input`, which is `[outer, len, inner]`, into `out`.
fn fold_floats<E: Real + Element>(
    reduction: Reduction,
    input: &[E],
    inner: usize,
    out: &mut [E],
) -> Result<()> {
    /// Elements in each part of a long fold. Parts make it parallel, and more accurate.
    const PART: usize = 1 << 15;
    let (block, part) = (input.len() / (out.len() / inner), (PART / inner).max(64) * inner);
    if out.len() == inner && block > 2 * part {
        let mut parts = Array::row_major(E::DTYPE, &[block.div_ceil(part), inner])?;
        threads::for_each_item(parts.dense_mut(), inner, part / 2, |index, out| {
            reduce::middle(
                level(),
                reduction,
                &input[index * part..block.min((index + 1) * part)],
                inner,
                out,
            );
        });
        return fold_floats(reduction, parts.dense(), inner, out);
    }
    threads::for_each_chunk(out, inner, block / 2, |items, out| {
        reduce::middle(
            level(),
            reduction,
            &input[items.start * block..items.end * block],
            inner,
            out,
        );
    });
    Ok(())
}

/// Folds the middle axis of `[outer, len, inner]`, which leaves a tensor of `sizes`.
#[derive(Debug)]
pub(crate) struct Pass {
    pub sizes: Axes,
    pub len: usize,
    pub inner: usize,
}

impl Reduce {
    /// One pass for each run of axes that are neighbours in a tensor that is dense in `order`.
    pub fn passes(&self, mut sizes: Axes, order: Axes) -> Result<Few<Pass>> {
        let spanned: Axes = order.iter().copied().filter(|&axis| sizes[axis] != 1).collect();
        let runs = spanned.chunk_by(|a, b| self.axes.contains(a) == self.axes.contains(b));
        let pass = |run: &[usize]| {
            let len = sizes.pick(run).iter().product();
            run.iter().for_each(|&axis| sizes[axis] = 1);
            Ok(Pass { sizes, len, inner: Layout::dense(sizes, &order)?.strides[run[0]] })
        };
        runs.filter(|run| self.axes.contains(&run[0])).map(pass).collect()
    }
}

impl Function for Reduce {
    fn name(&self) -> &'static str {
        match self.reduction {
            Reduction::Sum => "sum",
            Reduction::Product => "prod",
            Reduction::Max => "max",
            Reduction::Min => "min",
        }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Reduce { reduction: self.reduction, axes: self.axes })
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        let order = call.inputs[0].layout.order();
        let mut x = call.inputs.swap_remove(0).arranged(&order)?;
        for Pass { sizes, len, inner } in self.passes(x.sizes(), order)? {
            let mut out = Array::unwritten(x.dtype(), sizes, &order)?;
            match x.dtype() {
                _ if out.len() == 0 => {}
                DType::I64 => {
                    plain::fold_integers(self.reduction, x.dense(), len, inner, out.dense_mut())
                }
                float => {
                    with_float!(float, |E| fold_floats::<E>(
                        self.reduction,
                        x.dense(),
                        inner,
                        out.dense_mut()
                    )?)
                }
            }
            x = out;
        }
        Ok(x)
    }

    fn keeps(&self) -> Keeps {
        if self.reduction == Reduction::Sum { Keeps::Nothing } else { Keeps::Both }
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let sizes = pass.sizes(0);
        pass.give(0, |pass| {
            if self.reduction == Reduction::Sum {
                return g.broadcast(&sizes);
            }
            if self.reduction == Reduction::Product {
                return pass.input(0).product_of_others(self.axes[0])?.mul(g.broadcast(&sizes)?);
            }
            let argmax = pass
                .input(0)
                .compare(Comparison::Eq, pass.output().broadcast(&sizes)?)?
                .cast(g.dtype())?;
            g.div(argmax.clone().sum_keep(self.axes)?)?.broadcast(&sizes)?.mul(argmax)
        })
    }
}

/// Sums the squares along the innermost `axis` of a dense tensor, in one pass.
#[derive(Debug)]
struct SumOfSquares {
    axis: usize,
}

impl Function for SumOfSquares {
    fn name(&self) -> &'static str {
        "sum of squares"
    }

    fn traced(&self, _: Axes) -> Traced {
        unreachable!("a plan has the two ops")
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, len) = (&inputs[0], inputs[0].sizes()[self.axis]);
        let mut out = Array::unwritten(x.dtype(), x.sizes().with(self.axis, 1), &x.layout.order())?;
        with_float!(x.dtype(), |E| threads::for_each_chunk(
            out.dense_mut::<E>(),
            1,
            len / 2,
            |rows, out| {
                reduce::squares(level(), &x.dense()[rows.start * len..rows.end * len], out);
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| g.clone().add(g)?.broadcast(&pass.sizes(0))?.mul(pass.input(0)))
    }
}

/// The position of the extreme along `axis`, which is kept with size 1.
#[derive(Debug)]
pub(crate) struct ArgReduce {
    pub reduction: Reduction,
    pub axis: usize,
}

impl Function for ArgReduce {
    fn name(&self) -> &'static str {
        if self.reduction == Reduction::Max { "argmax" } else { "argmin" }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::ArgReduce { reduction: self.reduction, axis: self.axis })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let x = inputs[0].arranged(&order)?;
        let mut out = Array::unwritten(DType::I64, x.sizes().with(self.axis, 1), &order)?;
        let (len, inner) = (x.sizes()[self.axis], out.layout.strides[self.axis]);
        with_ordered!(x.dtype(), |T| plain::arg_reduce::<T>(
            self.reduction,
            x.dense(),
            len,
            inner,
            out.dense_mut()
        ));
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("positions have no gradient")
    }
}

impl RawTensor {
    pub(crate) fn sum_keep(self, axes: Axes) -> Result<Self> {
        Self::in_floats([self], &|x| Self::apply(Reduce { reduction: Reduction::Sum, axes }, x))
    }

    pub(crate) fn sum_of_squares_keep(self, axes: Axes) -> Result<Self> {
        let layout = &self.array.layout;
        // A longer row is summed in parts, which is more accurate.
        let is_row =
            |axis: usize| layout.strides[axis] == 1 && (2..=1 << 16).contains(&layout.sizes[axis]);
        let suits = matches!(self.dtype(), DType::F32 | DType::F64)
            && !self.is_traced()
            && layout.len() > 0;
        match *axes {
            [axis] if suits && is_row(axis) && layout.dense_order().is_some() => {
                Self::apply(SumOfSquares { axis }, [self])
            }
            _ => self.square()?.sum_keep(axes),
        }
    }

    pub(crate) fn mean_keep(self, axes: Axes) -> Result<Self> {
        let count: usize = self.sizes().pick(&axes).iter().product();
        let sum = self.sum_keep(axes)?;
        let count = sum.constant_like(count as f64)?;
        sum.div(count)
    }

    /// Axis by axis, which is what its gradient can undo.
    pub(crate) fn prod_keep(self, axes: Axes) -> Result<Self> {
        let along = |x, &axis| {
            Self::apply(
                Reduce { reduction: Reduction::Product, axes: Axes::from_iter([axis]) },
                [x],
            )
        };
        axes.iter().try_fold(self, along)
    }

    fn with_extreme(self, op: &'static str, axes: Axes) -> Result<Self> {
        match self.sizes().pick(&axes).contains(&0) {
            true => self.refuse(op, "an axis of size 0 has no extreme"),
            false => Ok(self),
        }
    }

    pub(crate) fn extreme_keep(
        self,
        op: &'static str,
        reduction: Reduction,
        axes: Axes,
    ) -> Result<Self> {
        Self::apply(Reduce { reduction, axes }, [self.with_extreme(op, axes)?])
    }

    /// Positions count through `axes` in their order, as if those were one.
    pub(crate) fn arg_reduce_keep(self, reduction: Reduction, axes: Axes) -> Result<Self> {
        let (last, sizes) = (ArgReduce { reduction, axis: 1 }, self.sizes());
        let (others, x) = (axes.others(sizes.len()), self.with_extreme(last.name(), axes)?);
        if let [axis] = *axes {
            return Self::apply(ArgReduce { reduction, axis }, [x]);
        }
        let matrix = [others, axes].map(|axes| sizes.pick(&axes).iter().product());
        let rows = x.permute(&others.followed_by(&axes).signed())?.reshape(&matrix)?;
        Self::apply(last, [rows])?
            .reshape(&axes.iter().fold(sizes, |sizes, &axis| sizes.with(axis, 1)))
    }
}
