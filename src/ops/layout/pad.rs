//! Padding and cropping.

use crate::graph::Op;
use crate::graph::ir::TrainingOp;
use crate::kernels::layout::pad::{Border, Frame, Surround, pad, unpad};
use crate::shape::{Margins, PadInput, Shape};
use crate::tensor::{
    Array, Axes, Backward, Call, Few, Function, RawTensor, Scalar, Stored, Traced, threads,
    with_element, with_float,
};
use crate::{DynTensor, Element, Result, Tensor};

/// What padding is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "padding_mode")]
pub enum PadMode {
    /// This number, cast to the tensor's element type.
    Constant(f64),
    /// The axis, mirrored at its end item. A margin must be shorter than the axis.
    Reflect,
    /// The end item.
    Replicate,
    /// The other end of the axis.
    Circular,
}

impl PadMode {
    /// The default.
    pub const ZEROS: Self = Self::Constant(0.0);
}

impl Default for PadMode {
    fn default() -> Self {
        Self::ZEROS
    }
}

/// Pads or, `reversed`, sums each padded number where it came from.
#[derive(Clone, Debug)]
pub(crate) struct Pad {
    /// One for each axis.
    borders: Vec<Border>,
    surround: Surround,
    pub fill: f64,
    pub reversed: bool,
}

impl Pad {
    pub fn padded_sizes(&self) -> Axes {
        self.borders.iter().map(Border::padded).collect()
    }

    /// The frame for tensors that are dense in `order`.
    pub fn frame(&self, order: &[usize]) -> Frame {
        let borders: Few<_> = order.iter().map(|&axis| self.borders[axis]).collect();
        Frame::tight(&borders, self.surround)
    }
}

impl Function for Pad {
    fn name(&self) -> &'static str {
        if self.reversed { "pad's gradient" } else { "pad" }
    }

    fn traced(&self, _: Axes) -> Traced {
        let margins = self.borders.iter().map(|border| [border.before, border.after]).collect();
        if self.reversed {
            Traced::Training(TrainingOp::PadGradient(self.clone()))
        } else {
            Traced::Op(Op::Pad { margins, mode: self.surround, fill: self.fill })
        }
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let size = |border: &Border| if self.reversed { border.size } else { border.padded() };
        let mut out =
            Array::unwritten(inputs[0].dtype(), self.borders.iter().map(size).collect(), &order)?;
        if out.len() == 0 || (self.reversed && inputs[0].len() == 0) {
            return Ok(out.zeroed());
        }
        let (x, frame) = (inputs[0].arranged(&order)?, self.frame(&order));
        let (plain, padded) = frame.lens();
        if self.reversed {
            with_float!(x.dtype(), |E| threads::for_each_chunk(
                out.dense_mut::<E>(),
                plain,
                plain + padded,
                |items, out| {
                    unpad(&frame, &x.dense()[items.start * padded..], out);
                }
            ));
        } else {
            with_element!(x.dtype(), |T| threads::for_each_chunk(
                out.dense_mut::<T>(),
                padded,
                padded,
                |items, out| {
                    pad(
                        &frame,
                        T::from_scalar(Scalar::Float(self.fill)),
                        &x.dense()[items.start * plain..],
                        out,
                    );
                }
            ));
        }
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let mut op = Self { fill: 0.0, ..self.clone() };
        if self.surround == Surround::Fill {
            // Nothing was repeated, so the gradient only crops what was added, and the other way round.
            let undo = |border: &Border| Border {
                size: border.padded(),
                before: -border.before,
                after: -border.after,
            };
            op.borders = self.borders.iter().map(undo).collect();
        } else {
            op.reversed = !self.reversed;
        }
        pass.give(0, |_| RawTensor::in_floats([g], &|g| RawTensor::apply(op.clone(), g)))
    }
}

/// Why `border` cannot be made from `surround`, if it cannot.
fn fault(Border { size, before, after }: Border, surround: Surround) -> Option<String> {
    let [size, before, after] = [size as i128, before as i128, after as i128];
    let kept = size + before.min(0) + after.min(0);
    let reason = match surround {
        _ if size + before + after < 0 => "take more than",
        _ if size + before.abs() + after.abs() > isize::MAX as i128 => "are too large for",
        _ if before <= 0 && after <= 0 => return None,
        Surround::Reflect if before.max(after) >= size => "must be less, to be reflected, than",
        Surround::Replicate if size == 0 => "have nothing to repeat in",
        Surround::Circular if kept <= 0 => "leave nothing to repeat of",
        _ => return None,
    };
    Some(format!("margins of {before} and {after} {reason} an axis of size {size}"))
}

impl RawTensor {
    pub(crate) fn pad(self, margins: &[(isize, isize)], mode: PadMode) -> Result<Self> {
        let op = match mode {
            PadMode::Constant(fill) => self.pad_op(margins, Surround::Fill, fill),
            PadMode::Reflect => self.pad_op(margins, Surround::Reflect, 0.0),
            PadMode::Replicate => self.pad_op(margins, Surround::Replicate, 0.0),
            PadMode::Circular => self.pad_op(margins, Surround::Circular, 0.0),
        }?;
        if margins.iter().all(|&margin| margin == (0, 0)) {
            Ok(self)
        } else {
            Self::apply(op, [self])
        }
    }

    pub(crate) fn pad_op(
        &self,
        margins: &[(isize, isize)],
        surround: Surround,
        fill: f64,
    ) -> Result<Pad> {
        let Some(plain) = self.rank().checked_sub(margins.len()) else {
            return self.refuse("pad", format!("there are margins for {} axes", margins.len()));
        };
        let sizes = self.sizes();
        let margins = std::iter::repeat_n(&(0, 0), plain).chain(margins);
        let border = |(&size, &(before, after))| Border { size, before, after };
        let borders: Vec<_> = sizes.iter().zip(margins).map(border).collect();
        if let Some(reason) = borders.iter().find_map(|&border| fault(border, surround)) {
            return self.refuse("pad", reason);
        }
        Ok(Pad { borders, surround, fill, reversed: false })
    }
}

impl<E: Element> DynTensor<E> {
    /// Adds items before and after each of the last axes. A negative amount crops.
    ///
    /// `margins` are in the order of the axes, whereas PyTorch's list begins with the last.
    ///
    /// # Errors
    /// If there are more margins than axes, or they crop too much or are too large for `mode`.
    pub fn pad(&self, margins: &[(isize, isize)], mode: PadMode) -> Result<Self> {
        self.raw.clone().pad(margins, mode).map(Self::from_raw)
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Adds items before and after each of the last axes. A negative amount crops. The layer is
    /// [`Pad`](crate::nn::Pad).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[1_i64, 2, 3, 4]]);
    /// let y: Tensor<s![1, 5], i64> = x.pad([Margin::<2, -1>], PadMode::Reflect);
    /// assert_eq!(y.to_vec(), [3, 2, 1, 2, 3]);
    /// let z: Tensor<s![3, Dyn], i64> = x.pad((Margin::<1>, (0, 6)), PadMode::ZEROS);
    /// ```
    ///
    /// # Panics
    /// If the margins are too large for `mode`, or crop more than a `Dyn` size.
    #[track_caller]
    pub fn pad<M: Margins>(&self, margins: M, mode: PadMode) -> Tensor<<S as PadInput<M>>::Out, E>
    where
        S: PadInput<M>,
    {
        Tensor::from_op(self.raw().clone().pad(margins.amounts().as_ref(), mode))
    }
}
