//! The tensor that ops work on.

use std::sync::Arc;

use super::trace::Trace;
use super::{Array, Axes, DType, Node, Scalar, resolve_axis};
use crate::{Error, Result};

/// Values and their history. Its shape and element type are both known only at run time, since
/// one graph holds tensors of many shapes and types.
#[derive(Clone)]
pub struct RawTensor {
    pub(crate) array: Array,
    pub(crate) node: Option<Arc<Node>>,
}

impl From<Array> for RawTensor {
    fn from(array: Array) -> Self {
        Self { array, node: None }
    }
}

impl RawTensor {
    pub(crate) fn sizes(&self) -> Axes {
        self.array.sizes()
    }

    pub(crate) fn rank(&self) -> usize {
        self.array.layout.sizes.len()
    }

    pub(crate) fn dtype(&self) -> DType {
        self.array.dtype()
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.tracked)
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.trace().is_some()
    }

    pub(crate) fn trace(&self) -> Option<&Arc<Trace>> {
        self.node.as_ref()?.trace.as_ref()
    }

    /// Counts `axis` from the front.
    pub(crate) fn axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        resolve_axis(op, &self.sizes(), self.rank(), axis)
    }

    /// Counts each of `axes` from the front. None may come twice.
    pub(crate) fn axes(&self, op: &'static str, axes: &[isize]) -> Result<Axes> {
        let mut chosen = Axes::default();
        for &axis in axes {
            match self.axis(op, axis)? {
                index if chosen.contains(&index) => {
                    return self.refuse(op, format!("axis {axis} is named twice"));
                }
                index => chosen.push(index),
            }
        }
        Ok(chosen)
    }

    /// An error about this tensor as the only argument of `op`.
    #[cold]
    #[inline(never)]
    pub(crate) fn refuse<T>(&self, op: &'static str, reason: impl Into<String>) -> Result<T> {
        Err(Error::op(op, &[&self.sizes()], reason))
    }

    /// An error about this tensor and `other` as the arguments of `op`.
    #[cold]
    #[inline(never)]
    pub(crate) fn refuse_with<T>(
        &self,
        other: &Self,
        op: &'static str,
        reason: impl Into<String>,
    ) -> Result<T> {
        Err(Error::op(op, &[&self.sizes(), &other.sizes()], reason))
    }

    /// A constant of this tensor's shape and element type.
    #[inline(never)]
    pub(crate) fn constant_like(&self, value: f64) -> Result<Self> {
        Array::repeat(self.dtype(), Scalar::Float(value), self.sizes()).map(Self::from)
    }

    pub(crate) fn zeros_like(&self) -> Result<Self> {
        self.constant_like(0.0)
    }
}
