//! Sums, means, extremes and their positions.

use crate::kernel::plain::{self, Comparison};
use crate::kernel::reduce::{self, Fold};
use crate::shape::{Const, HasAxis, Shape};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Few, Keeps, Layout, Op, RawTensor, threads, with_element,
    with_float,
};
use crate::{DType, DynTensor, Element, Float, Number, Result, Tensor};

/// Folds `axes`, and keeps them with size 1.
#[derive(Debug)]
pub(crate) struct Reduce {
    pub fold: Fold,
    pub axes: Axes,
}

/// Folds the middle axis of `input`, which is `[outer, len, inner]`, into `out`.
fn fold_floats<E: Real + Element>(
    fold: Fold,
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
                fold,
                &input[index * part..block.min((index + 1) * part)],
                inner,
                out,
            );
        });
        return fold_floats(fold, parts.dense(), inner, out);
    }
    threads::for_each_chunk(out, inner, block / 2, |items, out| {
        reduce::middle(level(), fold, &input[items.start * block..items.end * block], inner, out);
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

impl Op for Reduce {
    fn name(&self) -> &'static str {
        match self.fold {
            Fold::Sum => "sum",
            Fold::Max => "max",
            Fold::Min => "min",
        }
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        let order = call.inputs[0].layout.order();
        let mut x = call.inputs.swap_remove(0).arranged(&order)?;
        for Pass { sizes, len, inner } in self.passes(x.sizes(), order)? {
            let mut out = Array::unwritten(x.dtype(), sizes, &order)?;
            match x.dtype() {
                _ if out.len() == 0 => {}
                DType::I64 => {
                    plain::fold_integers(self.fold, x.dense(), len, inner, out.dense_mut())
                }
                float => {
                    with_float!(float, |E| fold_floats::<E>(
                        self.fold,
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
        if self.fold == Fold::Sum { Keeps::Nothing } else { Keeps::Both }
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let sizes = pass.sizes(0);
        pass.give(0, |pass| {
            if self.fold == Fold::Sum {
                return g.broadcast(&sizes);
            }
            let winners = pass
                .input(0)
                .compare(Comparison::Eq, pass.output().broadcast(&sizes)?)?
                .cast(g.dtype())?;
            g.div(winners.clone().sum_keep(self.axes)?)?.broadcast(&sizes)?.mul(winners)
        })
    }
}

/// The position of the extreme along `axis`, which is kept with size 1.
#[derive(Debug)]
pub(crate) struct Locate {
    pub fold: Fold,
    pub axis: usize,
}

impl Op for Locate {
    fn name(&self) -> &'static str {
        if self.fold == Fold::Max { "argmax" } else { "argmin" }
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let x = inputs[0].arranged(&order)?;
        let mut out = Array::unwritten(DType::I64, x.sizes().with(self.axis, 1), &order)?;
        let (len, inner) = (x.sizes()[self.axis], out.layout.strides[self.axis]);
        with_element!(x.dtype(), [(F32, f32), (F64, f64), (I64, i64)], |T| plain::locate::<T>(
            self.fold,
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

#[derive(Clone, Copy, Debug)]
enum Reduction {
    Fold(Fold),
    Mean,
    Locate(Fold),
}

impl RawTensor {
    pub(crate) fn sum_keep(self, axes: Axes) -> Result<Self> {
        Self::apply(Reduce { fold: Fold::Sum, axes }, [self])
    }

    pub(crate) fn mean_keep(self, axes: Axes) -> Result<Self> {
        let count: usize = self.sizes().pick(&axes).iter().product();
        let sum = self.sum_keep(axes)?;
        let count = sum.constant_like(count as f64)?;
        sum.div(count)
    }

    pub(super) fn sum_over(
        self,
        op: &'static str,
        axes: Option<&[isize]>,
        keep: bool,
    ) -> Result<Self> {
        self.reduce(op, Reduction::Fold(Fold::Sum), axes, keep)
    }

    /// Reduces `axes`, or all if there is no list.
    fn reduce(
        self,
        op: &'static str,
        reduction: Reduction,
        axes: Option<&[isize]>,
        keep: bool,
    ) -> Result<Self> {
        if let (Reduction::Locate(_), None) = (reduction, axes) {
            let len = self.array.len();
            return self.reshape(&[len])?.reduce(op, reduction, Some(&[0]), false);
        }
        let (sizes, mut chosen) = (self.sizes(), Axes::default());
        for &axis in axes.unwrap_or_default() {
            match self.axis(op, axis)? {
                index if chosen.contains(&index) => {
                    return self.refuse(op, format!("axis {axis} is named twice"));
                }
                index => chosen.push(index),
            }
        }
        let axes = if axes.is_some() { chosen } else { Axes::in_order(sizes.len()) };
        let kept = match reduction {
            Reduction::Mean => self.mean_keep(axes),
            Reduction::Fold(Fold::Sum) => self.sum_keep(axes),
            _ if sizes.pick(&axes).contains(&0) => {
                self.refuse(op, "an axis of size 0 has no extreme")
            }
            Reduction::Fold(fold) => Self::apply(Reduce { fold, axes }, [self]),
            Reduction::Locate(fold) => Self::apply(Locate { fold, axis: axes[0] }, [self]),
        }?;
        let others: Axes = (0..sizes.len()).filter(|axis| !axes.contains(axis)).collect();
        if keep { Ok(kept) } else { kept.reshape(&sizes.pick(&others)) }
    }
}

macro_rules! reductions {
    ($(
        $(#[$doc:meta])* $all:ident $axis:ident $keep:ident $($axes:ident)?: $bound:ident -> $out:ty = $reduction:expr;
    )*) => {$(
        impl<E: $bound> DynTensor<E> {
            $(#[$doc])*
            ///
            /// # Errors
            /// If an extreme is asked of no elements.
            pub fn $all(&self) -> Result<DynTensor<$out>> {
                self.raw.clone().reduce(stringify!($all), $reduction, None, false).map(DynTensor::from_raw)
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `axis`, which is removed.")]
            ///
            /// # Errors
            /// If there is no such axis, or an extreme is asked of no elements.
            pub fn $axis(&self, axis: isize) -> Result<DynTensor<$out>> {
                self.raw.clone().reduce(stringify!($all), $reduction, Some(&[axis]), false).map(DynTensor::from_raw)
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `axis`, which stays with size 1.")]
            ///
            /// # Errors
            /// If there is no such axis, or an extreme is asked of no elements.
            pub fn $keep(&self, axis: isize) -> Result<DynTensor<$out>> {
                self.raw.clone().reduce(stringify!($all), $reduction, Some(&[axis]), true).map(DynTensor::from_raw)
            }

            $(
                #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over `axes`, which are removed.")]
                ///
                /// # Errors
                /// If an axis is out of range or named twice, or an extreme is asked of no elements.
                pub fn $axes(&self, axes: &[isize]) -> Result<DynTensor<$out>> {
                    self.raw.clone().reduce(stringify!($all), $reduction, Some(axes), false).map(DynTensor::from_raw)
                }
            )?
        }

        impl<S: Shape, E: $bound> Tensor<S, E> {
            $(#[$doc])*
            #[track_caller]
            pub fn $all(&self) -> Tensor<(), $out> {
                Tensor::from_op(self.as_dyn().$all().map(|out| out.raw))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `AXIS`, which is removed.")]
            #[track_caller]
            pub fn $axis<const AXIS: isize>(&self) -> Tensor<S::Without, $out>
            where
                S: HasAxis<AXIS>,
            {
                Tensor::from_op(self.as_dyn().$axis(AXIS).map(|out| out.raw))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `AXIS`, which stays with size 1.")]
            #[track_caller]
            #[doc(alias = "keepdim")]
            pub fn $keep<const AXIS: isize>(&self) -> Tensor<S::With<Const<1>>, $out>
            where
                S: HasAxis<AXIS>,
            {
                Tensor::from_op(self.as_dyn().$keep(AXIS).map(|out| out.raw))
            }
        }
    )*};
}

reductions! {
    /// The sum of all elements.
    sum sum_axis sum_axis_keep sum_axes: Number -> E = Reduction::Fold(Fold::Sum);
    /// The mean of all elements: NaN if there are none.
    mean mean_axis mean_axis_keep mean_axes: Float -> E = Reduction::Mean;
    /// The largest element, or NaN if there is one. Equal ones share the gradient.
    #[doc(alias = "amax")]
    max max_axis max_axis_keep max_axes: Number -> E = Reduction::Fold(Fold::Max);
    /// The smallest element, or NaN if there is one. Equal ones share the gradient.
    #[doc(alias = "amin")]
    min min_axis min_axis_keep min_axes: Number -> E = Reduction::Fold(Fold::Min);
    /// The row-major position of the first largest element, or of the first NaN.
    argmax argmax_axis argmax_axis_keep: Number -> i64 = Reduction::Locate(Fold::Max);
    /// The row-major position of the first smallest element, or of the first NaN.
    argmin argmin_axis argmin_axis_keep: Number -> i64 = Reduction::Locate(Fold::Min);
}
