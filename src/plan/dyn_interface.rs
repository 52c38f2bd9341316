//! What goes into a [`DynPlan`] and comes out of it.

use std::fmt::{self, Debug, Display};

use super::DynPlan;
use super::interface::sealed::Leaf;
use crate::graph::TensorType;
use crate::runtime::{PlanElement, bytes_of, values_of};
use crate::{DType, DynTensor, Element, Error, Result, Shape, Tensor};

/// The name and type of one of a plan's inputs, outputs or states. It prints as `image: f32[1, 3, 224, 224]`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorInfo<'a> {
    /// Its name.
    pub name: &'a str,
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each axis.
    pub sizes: &'a [usize],
    /// For a quantized input or output of an imported model, `(scale, zero_point)`: an integer stands for
    /// `(integer - zero_point) * scale`.
    pub quantization: Option<(f32, i32)>,
    /// In a [bounded](super::Plan::bounded) plan, the axes that follow each run's length. Their sizes here are the greatest, apart
    /// from those of a run's [`Outputs`].
    pub length_axes: &'a [usize],
    /// For an output of a [stream](super::Plan::streaming), how many zeros come before the first item of the whole signal's output.
    pub delay: Option<usize>,
}

impl Display for TensorInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name, self.dtype, self.sizes)
    }
}

/// Borrowed data for a [`DynPlan`]: a tensor, or a slice, array or vector of elements in row-major order. `.into()` makes one.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    dtype: DType,
    pub(super) leaf: Leaf<'a>,
}

impl Input<'_> {
    /// Checks what a typed plan knows from its types: the element type, and the number of axes.
    pub(super) fn check(
        &self,
        op: &'static str,
        name: &str,
        ty: TensorType,
        length_axis: Option<usize>,
    ) -> Result<()> {
        let fits = |own: TensorType| match length_axis {
            Some(axis) => {
                own.sizes.len() == ty.sizes.len()
                    && own.with_sizes(own.sizes.with(axis, ty.sizes[axis])) == ty
            }
            None => own == ty,
        };
        let given = match self.leaf {
            Leaf::Tensor(tensor) if !fits(TensorType::of(&tensor.array)) => {
                TensorType::of(&tensor.array).to_string()
            }
            Leaf::Bytes(bytes)
                if self.dtype != ty.dtype || bytes.len() != ty.bytes() && length_axis.is_none() =>
            {
                format!("{} elements of {}", bytes.len() / self.dtype.size(), self.dtype)
            }
            _ => return Ok(()),
        };
        Err(Error::op(op, &[], format!("{name:?} is {ty}, and was given {given}")))
    }
}

macro_rules! inputs {
    ($([$($generics:tt)*] $data:ty => |$own:ident| $leaf:expr;)*) => {$(
        impl<'a, E: Element + PlanElement, $($generics)*> From<&'a $data> for Input<'a> {
            fn from($own: &'a $data) -> Self {
                Self { dtype: E::DTYPE, leaf: $leaf }
            }
        }
    )*};
}

inputs! {
    [] [E] => |values| Leaf::Bytes(bytes_of(values));
    [const N: usize] [E; N] => |values| Leaf::Bytes(bytes_of(values));
    [] Vec<E> => |values| Leaf::Bytes(bytes_of(values));
    [] DynTensor<E> => |tensor| Leaf::Tensor(&tensor.raw);
    [S: Shape] Tensor<S, E> => |tensor| Leaf::Tensor(tensor.raw());
}

/// An output or a state of a [`DynPlan`], borrowed until the next run.
#[derive(Clone, Copy)]
pub struct DynView<'a> {
    pub(super) info: TensorInfo<'a>,
    pub(super) bytes: &'a [u8],
}

impl<'a> DynView<'a> {
    /// Its name and type.
    pub fn info(&self) -> TensorInfo<'a> {
        self.info
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// If they are of another type.
    pub fn as_slice<E: Element + PlanElement>(&self) -> Result<&'a [E]> {
        let TensorInfo { name, dtype, .. } = self.info;
        if E::DTYPE != dtype {
            return Err(Error::op(
                "as_slice",
                &[],
                format!("{name:?} holds {dtype}, not {}", E::DTYPE),
            ));
        }
        Ok(values_of(self.bytes))
    }

    /// A copy as a tensor.
    ///
    /// # Errors
    /// If its elements are of another type.
    pub fn to_tensor<E: Element + PlanElement>(&self) -> Result<DynTensor<E>> {
        DynTensor::from_vec(self.info.sizes, self.as_slice()?.to_vec())
    }
}

impl Debug for DynView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DynView({})", self.info)
    }
}

/// The outputs of a run of a [`DynPlan`].
#[derive(Clone, Copy)]
pub struct Outputs<'a>(pub(super) &'a DynPlan);

impl<'a> Outputs<'a> {
    /// The output of this name.
    ///
    /// # Errors
    /// If there is none.
    pub fn get(&self, name: &str) -> Result<DynView<'a>> {
        self.iter()
            .find(|own| own.info.name == name)
            .ok_or_else(|| missing("get", "output", name, self.0.outputs()))
    }

    /// Each output, in the model's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = DynView<'a>> + use<'a> {
        let plan = self.0;
        plan.outputs().enumerate().map(|(index, info)| {
            let (sizes, bytes) = plan.executor.output(index);
            DynView { info: TensorInfo { sizes, ..info }, bytes }
        })
    }
}

impl Debug for Outputs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The error for a `name` that none of `all` has.
pub(super) fn missing<'a>(
    op: &'static str,
    kind: &str,
    name: &str,
    all: impl Iterator<Item = TensorInfo<'a>>,
) -> Error {
    let names: Vec<_> = all.map(|own| own.name).take(20).collect();
    Error::op(op, &[], format!("the plan has no {kind} {name:?}; it has {names:?}"))
}
