//! A plan's graph, whose weights are in the plan's constants and nowhere else.

use std::ops::Range;
use std::sync::Arc;

use super::{Bytes, Packing, Part, load};
use crate::graph::ir::view_of;
use crate::graph::{Graph, TensorType};
use crate::tensor::{Array, Layout, Scalar};
use crate::{DType, Result};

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
            other => other.is_lossless() && matches!(data.dtype(), DType::F32 | DType::I8),
        };
        (is_whole && can_be_undone).then(|| Self { part, bytes: Arc::clone(bytes), range })
    }

    /// The data again, which was of the type `ty`.
    fn unpack(&self, ty: TensorType) -> Result<Array> {
        let (Part { layout, packing, .. }, bytes) = (self.part, &self.bytes[self.range.clone()]);
        if let Packing::Dense(order) = packing {
            let stored = load(ty, bytes)?;
            let view = view_of(&stored, Layout::dense(layout.sizes, &order)?);
            let dense = view.arranged(&layout.order())?;
            return Ok(dense.view(Layout { offset: dense.layout.offset, ..stored.layout }));
        }
        // Packing each element's number shows where it went, so no packing needs an inverse of its own. Padding is
        // 0, and the numbers start at 1. An `i8` takes one byte of them at a time.
        let size = ty.dtype.size();
        let (mut origins, mut packed) =
            (vec![0_u32; bytes.len() / size], Bytes::zeros(bytes.len())?);
        let mut data = Array::row_major(ty.dtype, &ty.sizes)?;
        for shift in (0..u32::BITS).step_by(8 * size).take_while(|shift| ty.len() >> shift > 0) {
            match ty.dtype {
                DType::I8 => data
                    .dense_mut()
                    .iter_mut()
                    .zip(1_u32..)
                    .for_each(|(to, own)| *to = (own >> shift) as i8),
                _ => data
                    .dense_mut()
                    .iter_mut()
                    .zip(1..)
                    .for_each(|(to, own)| *to = f32::from_bits(own)),
            }
            packing.write(&view_of(&data, layout), &mut packed)?;
            match ty.dtype {
                DType::I8 => origins
                    .iter_mut()
                    .zip(&*packed)
                    .for_each(|(origin, &byte)| *origin |= u32::from(byte) << shift),
                _ => origins.copy_from_slice(bytemuck::cast_slice(&packed)),
            }
        }
        match ty.dtype {
            DType::I8 => scatter::<i8>(&origins, bytemuck::cast_slice(bytes), data.dense_mut()),
            _ => scatter::<f32>(&origins, bytemuck::cast_slice(bytes), data.dense_mut()),
        }
        Ok(data)
    }
}

fn scatter<T: Copy>(origins: &[u32], packed: &[T], data: &mut [T]) {
    for (&origin, &value) in origins.iter().zip(packed).filter(|(origin, _)| **origin > 0) {
        data[origin as usize - 1] = value;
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
