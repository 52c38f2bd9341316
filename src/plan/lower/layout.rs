//! Chooses layouts. A view only changes strides, and a tensor is copied only when a step needs it
//! in an order that it is not in. Convolutions and pools ask for NHWC and write it, and
//! other steps keep the order that they are given, so a network converts once at each end.

use super::{Lowering, about};
use crate::graph::TensorType;
use crate::graph::ir::view_of;
use crate::plan::program::{About, Buffer, Step, Work};
use crate::plan::weights::{Packing, Part, with_size};
use crate::runtime::call::{Call, Elements, Failure, Form, Slice, Slot};
use crate::runtime::{Plain, StridedCopy};
use crate::tensor::{Array, Axes, Layout};
use crate::{DType, Element, Result};

/// A tensor of the program.
#[derive(Clone, Copy, Debug)]
pub struct Located {
    pub home: Home,
    pub layout: Layout,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug)]
pub enum Home {
    Slot(Slot),
    /// A constant is stored only when a step reads it, in the order that the step wants.
    Data(usize),
}

impl Located {
    pub fn sizes(&self) -> Axes {
        self.layout.sizes
    }

    pub fn ty(&self) -> TensorType {
        TensorType { dtype: self.dtype, sizes: self.sizes() }
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// This constant, to be stored with `packing`.
    pub fn part(&self, packing: Packing) -> Part {
        let Home::Data(data) = self.home else { unreachable!("only a constant is packed") };
        Part { data, layout: self.layout, packing }
    }

    /// The order that suits an elementwise step on `operands`: a constant can take any.
    pub fn common_order(operands: &[Self]) -> Axes {
        let computed = || {
            operands.iter().filter(|own| matches!(own.home, Home::Slot(_))).map(|own| own.layout)
        };
        let with_gaps = || computed().find(|own| own.distinct() == *own).map(|own| own.order());
        computed()
            .find_map(|own| own.dense_order())
            .or_else(with_gaps)
            .unwrap_or_else(|| Axes::in_order(operands[0].sizes().len()))
    }
}

/// Where the first element of an operand is.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub slot: Slot,
    /// In bytes.
    pub offset: usize,
    dtype: DType,
}

impl Place {
    pub const ABSENT: Self = Self { slot: Slot::Absent, offset: 0, dtype: DType::F32 };

    pub fn of(Slice { argument, .. }: Slice<f32>) -> Self {
        Self { slot: argument.slot, offset: argument.offset, dtype: DType::F32 }
    }

    pub fn slice<T: Plain>(self) -> Slice<T> {
        debug_assert!(self.slot == Slot::Absent || size_of::<T>() == self.dtype.size());
        Slice::new(self.slot, self.offset)
    }

    /// As an operand with an element for each of the output's.
    pub fn aligned<T: Plain>(self) -> Elements<T> {
        self.slice().read_as(Form::Aligned)
    }
}

impl Lowering<'_> {
    /// A new buffer, which nothing has written yet.
    pub(super) fn allocate(&mut self, ty: TensorType, order: &[usize]) -> Result<Located> {
        let (layout, buffers) = (Layout::dense(ty.sizes, order)?, &mut self.program.buffers);
        self.store.budget.check(ty.bytes())?;
        buffers.push(Buffer { bytes: ty.bytes(), offset: 0 });
        Ok(Located { home: Home::Slot(Slot::Buffer(buffers.len() - 1)), layout, dtype: ty.dtype })
    }

    /// Adds a step that writes `out`, unless that is empty and the step cannot fail.
    pub(super) fn push(&mut self, mut call: Call, about: About, out: &Located) {
        let Home::Slot(slot) = out.home else { unreachable!("no step writes a constant") };
        debug_assert_eq!(call.output.size, out.dtype.size());
        if out.layout.len() > 0 || call.failure != Failure::Never {
            let (arguments, failure) = (std::mem::take(&mut call.arguments), call.failure);
            self.program.steps.push(Step {
                work: Work::Kernel(call),
                arguments,
                out: slot,
                ty: out.ty(),
                failure,
                epilogue: None,
                bands: None,
                guard: None,
                prefix: None,
                about,
            });
        }
    }

    /// Adds a step whose output is a new tensor, dense in `order`.
    pub(super) fn compute(
        &mut self,
        call: Call,
        about: About,
        ty: TensorType,
        order: &[usize],
    ) -> Result<Located> {
        let out = self.allocate(ty, order)?;
        self.push(call, about, &out);
        Ok(out)
    }

    /// A constant that the graph does not have.
    pub(super) fn constant(&mut self, array: &Array) -> Result<Located> {
        let array = array.contiguous()?;
        let line = Layout {
            offset: array.layout.offset,
            ..Layout::row_major(Axes::from_iter([array.len()]))?
        };
        self.store.data.push(array.view(line));
        Ok(Located {
            home: Home::Data(self.store.data.len() - 1),
            layout: Layout::row_major(array.sizes())?,
            dtype: array.dtype(),
        })
    }

    /// The values of `x`, if it is a constant.
    pub(super) fn array(&self, x: &Located) -> Option<Array> {
        let Home::Data(data) = x.home else { return None };
        Some(view_of(&self.store.data[data], x.layout))
    }

    /// Constant numbers as an operand, which is absent if there are none.
    pub(super) fn numbers<T: Plain>(&mut self, values: &[T]) -> Result<Slice<T>> {
        if values.is_empty() {
            return Ok(Slice::ABSENT);
        }
        Ok(Slice::new(Slot::Constant(self.store.store_bytes(bytemuck::cast_slice(values))?), 0))
    }

    /// `x` with `packing`, which steps do on each run unless it is a constant.
    pub(super) fn packed<T: Plain>(&mut self, x: &Located, packing: Packing) -> Result<Slice<T>> {
        if let Home::Slot(_) = x.home {
            return self.packed_by_steps(x, packing).map(Place::slice);
        }
        Ok(Slice::new(Slot::Constant(self.store.store(&[x.part(packing)])?), 0))
    }

    /// `x` as it lies, with its strides. A constant is stored in `order`, without its repeats.
    pub(super) fn strided(&mut self, x: &Located, order: &[usize]) -> Result<(Place, Layout)> {
        let (slot, layout) = match x.home {
            Home::Slot(slot) => (slot, x.layout),
            Home::Data(_) => {
                let distinct = x.with_layout(x.layout.distinct());
                let part = distinct.part(Packing::Dense(order.iter().copied().collect()));
                (
                    Slot::Constant(self.store.store(&[part])?),
                    Layout::dense(distinct.sizes(), order)?.broadcast(x.sizes())?,
                )
            }
        };
        let offset = if layout.len() == 0 { 0 } else { layout.offset * x.dtype.size() };
        Ok((Place { slot, offset, dtype: x.dtype }, layout))
    }

    /// The step that copies `x`, in `order`, to the element `start` of each row of `row` elements. Each gets an equal share.
    pub(super) fn copy_rows(
        &mut self,
        x: &Located,
        order: &[usize],
        [start, block, row]: [usize; 3],
    ) -> Result<Call> {
        let (place, layout) = self.strided(x, order)?;
        let step = StridedCopy { from: layout.strided_index(order), block, start, row };
        Ok(with_size!(x.dtype, |T| step.bind::<T>(place.slice())))
    }

    /// `x` in a buffer of its own, dense in `order`, by a step of this name.
    pub(super) fn copied(&mut self, name: &str, x: &Located, order: &[usize]) -> Result<Located> {
        let call = self.copy_rows(x, order, [0, x.layout.len(), x.layout.len()])?;
        let copy = self.compute(call, about(name, &[*x]), x.ty(), order)?;
        if let Home::Slot(slot) = x.home {
            self.copies.push((slot, x.layout, copy));
        }
        Ok(copy)
    }

    /// `x` dense in `order`, after a copy if it must be.
    pub(super) fn dense(&mut self, x: &Located, order: &[usize]) -> Result<Place> {
        match self.strided(x, order)? {
            (place, layout) if layout.is_dense_in(order) => Ok(place),
            _ => self.copied("copy", x, order).and_then(|copy| self.dense(&copy, order)),
        }
    }

    /// `x` in row-major order, if it is there.
    pub(super) fn optional(&mut self, x: Option<&Located>) -> Result<Place> {
        x.map_or(Ok(Place::ABSENT), |x| self.dense(x, &Axes::in_order(x.sizes().len())))
    }

    /// `x` as an operand of an elementwise step whose output is dense in `order`.
    pub(super) fn operand(&mut self, x: &Located, order: &[usize]) -> Result<(Place, Form)> {
        Ok(match x.layout.is_repeated() && x.layout.len() > 1 {
            true => (self.strided(x, order)?.0, Form::Repeated),
            false => (self.dense(x, order)?, Form::Aligned),
        })
    }

    /// The elements of the constant `x`.
    pub(super) fn values<T: Element>(&self, x: &Located) -> Result<Vec<T>> {
        self.store.budget.check(x.ty().bytes())?;
        self.array(x).expect("it is a constant").to_vec()
    }
}

pub fn elements<T: Plain>((place, form): (Place, Form)) -> Elements<T> {
    place.slice().read_as(form)
}
