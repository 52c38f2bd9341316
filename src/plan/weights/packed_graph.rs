//! A plan's graph, whose weights are in the plan's constants and nowhere else.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_traits::AsPrimitive;

use super::packing::read_nibbles;
use super::{Bytes, Packing, Part, load};
use crate::graph::ir::view_of;
use crate::graph::{Graph, TensorType};
use crate::tensor::{Array, Axes, Layout, Scalar};
use crate::{DType, Element, Result};

/// Where a constant has every element of a piece of data.
#[derive(Clone, Debug)]
pub struct Packed {
    part: Part,
    bytes: Arc<Bytes>,
    range: Range<usize>,
}

impl Packed {
    /// `None` unless `part` has all of `data`.
    pub fn new(data: &Array, part: Part, bytes: &Arc<Bytes>, range: Range<usize>) -> Option<Self> {
        let distinct = part.layout.distinct();
        let is_whole = distinct.dense_order().is_some()
            && distinct.len() == data.len()
            && (1..u32::MAX as usize).contains(&data.len());
        let can_be_undone = match part.packing {
            Packing::Dense(_) => distinct == part.layout,
            Packing::Narrow { nibbles: true, .. } => distinct == part.layout,
            other => {
                other.is_lossless()
                    && matches!(data.dtype(), DType::F32 | DType::F16 | DType::BF16 | DType::I8)
            }
        };
        (is_whole && can_be_undone).then(|| Self { part, bytes: Arc::clone(bytes), range })
    }

    /// The data again, which was of the type `ty`.
    fn unpack(&self, ty: TensorType) -> Result<Array> {
        let (Part { layout, packing, .. }, bytes) = (self.part, &self.bytes[self.range.clone()]);
        let in_own_order = |stored: Array, order: &[usize]| {
            let dense =
                view_of(&stored, Layout::dense(layout.sizes, order)?).arranged(&layout.order())?;
            Ok(dense.view(Layout { offset: dense.layout.offset, ..stored.layout }))
        };
        match (packing, ty.dtype) {
            (Packing::Dense(order), _) => in_own_order(load(ty, bytes)?, &order),
            (Packing::Narrow { columns, nibbles: true }, _) => {
                let mut stored = Array::row_major(ty.dtype, &ty.sizes)?;
                read_nibbles(bytes, columns, stored.dense_mut());
                in_own_order(stored, &Axes::in_order(layout.sizes.len()))
            }
            (_, DType::I8) => self.by_numbers::<i8, u8>(ty),
            (_, DType::F16) => self.by_numbers::<half::f16, u16>(ty),
            (_, DType::BF16) => self.by_numbers::<half::bf16, u16>(ty),
            _ => self.by_numbers::<f32, u32>(ty),
        }
    }

    /// Packing each element's number shows where it went, so a packing needs no inverse of its own. Padding is 0, and the
    /// numbers start at 1. An element takes as many of their bits at a time as it has.
    fn by_numbers<E: Element + Pod, Bits: Pod + Into<u32>>(&self, ty: TensorType) -> Result<Array>
    where
        u32: AsPrimitive<Bits>,
    {
        let (Part { layout, packing, .. }, stored) =
            (self.part, cast_slice::<u8, E>(&self.bytes[self.range.clone()]));
        let (mut origins, mut packed) =
            (vec![0_u32; stored.len()], Bytes::zeros(self.range.len())?);
        let mut data = Array::row_major(ty.dtype, &ty.sizes)?;
        for shift in
            (0..u32::BITS).step_by(8 * size_of::<E>()).take_while(|shift| ty.len() >> shift > 0)
        {
            cast_slice_mut::<E, Bits>(data.dense_mut())
                .iter_mut()
                .zip(1_u32..)
                .for_each(|(to, own)| *to = (own >> shift).as_());
            packing.write(&view_of(&data, layout), &mut packed)?;
            origins
                .iter_mut()
                .zip(cast_slice::<u8, Bits>(&packed))
                .for_each(|(origin, &bits)| *origin |= bits.into() << shift);
        }
        let elements = data.dense_mut::<E>();
        origins
            .iter()
            .zip(stored)
            .filter(|(origin, _)| **origin > 0)
            .for_each(|(&origin, &own)| elements[origin as usize - 1] = own);
        Ok(data)
    }
}

#[derive(Clone, Debug)]
pub struct PackedGraph {
    /// Where its data is packed, it has only the right type.
    pub skeleton: Graph,
    packed: Vec<Option<Packed>>,
}

impl PackedGraph {
    pub fn new(mut graph: Graph, packed: Vec<Option<Packed>>) -> Result<Self> {
        for (data, packed) in graph.data.iter_mut().zip(&packed) {
            // Even what stays is copied: it may be a small view of one of the model's large tensors.
            *data = match packed {
                Some(_) => Array::repeat(data.dtype(), Scalar::Int(0), data.sizes())?,
                None => data.copied(&[0])?,
            };
        }
        Ok(Self { skeleton: graph, packed })
    }

    pub fn data(&self, index: usize) -> Result<Array> {
        let own = &self.skeleton.data[index];
        self.packed[index]
            .as_ref()
            .map_or_else(|| Ok(own.clone()), |packed| packed.unpack(TensorType::of(own)))
    }

    pub fn data_bytes(&self) -> usize {
        self.skeleton.data.iter().map(|data| TensorType::of(data).bytes()).sum()
    }

    pub fn unpack(&self) -> Result<Graph> {
        let data = (0..self.packed.len()).map(|index| self.data(index)).collect::<Result<_>>()?;
        Ok(Graph { data, ..self.skeleton.clone() })
    }
}
