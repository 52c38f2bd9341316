//! The orders in which steps read their weights.

use super::copy_out;
use crate::Result;
use crate::kernels::conv::winograd::Winograd;
use crate::kernels::gemm::packing::{Matrix, Panels, pack};
use crate::kernels::gemm::weight_only::{BAND, Banding};
use crate::kernels::int8;
use crate::kernels::rnn::BLOCK;
use crate::ops::sequence::rnn::blocked;
use crate::runtime::{RnnLayer, slice_of_mut};
use crate::simd::Level;
use crate::simd::integers::TERMS;
use crate::tensor::{Array, Axes};

/// How to store an array. Where there are `columns`, its elements in row-major order are a matrix of so many.
#[derive(Clone, Copy, Debug)]
pub enum Packing {
    /// Dense in this order.
    Dense(Axes),
    /// Row-major, and then so many zeros, so that a kernel can read whole vectors to the end.
    Rows {
        spare: usize,
    },
    /// In bands of `width` columns, each of which lies by rows. If they are `padded`, the last is as wide as the others.
    Bands {
        columns: usize,
        width: usize,
        padded: bool,
    },
    /// For the `f32` microkernels, group by group.
    Panels {
        level: Level,
        columns: usize,
        groups: usize,
    },
    /// For this CPU's int8 microkernels.
    Int8Panels {
        panels: int8::packed::Panels,
        columns: usize,
    },
    /// For the portable ones, group by group.
    Int8 {
        columns: usize,
        groups: usize,
    },
    /// For the weight-only kernels, with two numbers in a byte if they are `nibbles`.
    Narrow {
        columns: usize,
        nibbles: bool,
    },
    /// A recurrent layer's units in blocks.
    Rnn {
        layer: RnnLayer,
    },
    Winograd {
        level: Level,
        tiles: Winograd,
    },
}

impl Packing {
    /// Whether it only moves elements, and so can be undone.
    pub fn is_lossless(&self) -> bool {
        !matches!(self, Self::Winograd { .. })
    }

    /// The elements that `len` become.
    pub fn len(&self, len: usize) -> usize {
        match *self {
            Self::Dense(_) | Self::Bands { padded: false, .. } => len,
            Self::Rows { spare } => len + spare,
            Self::Bands { columns, width, padded: true } => {
                len / columns * columns.next_multiple_of(width)
            }
            Self::Panels { columns, groups, .. } => {
                groups * Panels::<f32>::packed_len(len / columns, columns / groups)
            }
            Self::Int8 { columns, groups } => {
                groups
                    * (columns / groups).next_multiple_of(2)
                    * (len / columns).next_multiple_of(TERMS)
                    + size_of::<i32>() * int8::gemm::spare_len(len / columns, columns / groups)
            }
            Self::Int8Panels { panels, .. } => panels.len(),
            Self::Narrow { columns, nibbles } => banding(len, columns, nibbles).stored_len(),
            Self::Rnn { layer } => len / layer.hidden * layer.hidden.next_multiple_of(BLOCK),
            Self::Winograd { tiles, .. } => tiles.weights_len(),
        }
    }

    /// Packs `array` into `out`, which holds zeros.
    pub fn write(&self, array: &Array, out: &mut [u8]) -> Result<()> {
        let row_major = Axes::in_order(array.sizes().len());
        match *self {
            _ if array.len() == 0 => {}
            Self::Dense(order) => copy_out(array, &order, out),
            Self::Rows { .. } => copy_out(array, &row_major, out),
            Self::Bands { columns, width, padded } => {
                let (array, mut out) = (array.contiguous()?, slice_of_mut::<f32>(out));
                for first in (0..columns).step_by(width) {
                    let len = width.min(columns - first);
                    for row in array.dense::<f32>().chunks(columns) {
                        let to = out
                            .split_off_mut(..if padded { width } else { len })
                            .expect("there is room");
                        to[..len].copy_from_slice(&row[first..first + len]);
                    }
                }
            }
            Self::Panels { level, columns, groups } => {
                let (array, width) = (as_matrix(array, columns)?, columns / groups);
                let (matrix, out): (Matrix<'_, f32>, _) = (array.matrix(0), slice_of_mut(out));
                for (group, out) in
                    out.chunks_exact_mut(Panels::<f32>::packed_len(matrix.rows, width)).enumerate()
                {
                    pack(level, matrix.column_range(group * width..(group + 1) * width), out);
                }
            }
            Self::Int8 { columns, groups } => {
                let (array, width) = (array.contiguous()?, columns / groups);
                let bytes = array.dense::<i8>();
                let words = (0..groups).flat_map(|group| {
                    int8::gemm::pack(bytes.len() / columns, width, move |term, column| {
                        bytes[term * columns + group * width + column]
                    })
                });
                slice_of_mut(out).iter_mut().zip(words).for_each(|(to, word)| *to = word);
            }
            Self::Int8Panels { panels, columns } => {
                let array = array.contiguous()?;
                let bytes = array.dense::<i8>();
                panels.pack(|term, column| bytes[term * columns + column], slice_of_mut(out));
            }
            Self::Narrow { columns, nibbles } => {
                let (array, size) = (array.contiguous()?, array.dtype().size());
                for (row, all) in array.bytes().chunks(columns * size).enumerate() {
                    for (band, own) in all.chunks(BAND * size).enumerate() {
                        let start = banding(array.len(), columns, nibbles).place(row, band * BAND);
                        if nibbles {
                            own.iter().enumerate().for_each(|(at, own)| {
                                out[start + at % (BAND / 2)] |= (own & 15) << (at / (BAND / 2) * 4)
                            });
                        } else {
                            out[start * size..][..own.len()].copy_from_slice(own);
                        }
                    }
                }
            }
            Self::Rnn { layer } => copy_out(&blocked(array, layer)?, &[0, 1, 2, 3], out),
            Self::Winograd { level, tiles } => {
                tiles.transform_weights(level, array.contiguous()?.dense(), slice_of_mut(out))
            }
        }
        Ok(())
    }
}

fn banding(len: usize, columns: usize, nibbles: bool) -> Banding {
    Banding { depth: len / columns, columns, per_row: if nibbles { BAND / 2 } else { BAND } }
}

/// The reverse of [`Packing::Narrow`] with `nibbles`: fills the row-major `out`.
pub fn read_nibbles(packed: &[u8], columns: usize, out: &mut [i8]) {
    let banding = banding(out.len(), columns, true);
    for (at, out) in out.iter_mut().enumerate() {
        let (row, column) = (at / columns, at % columns);
        *out = (packed[banding.place(row, column)] << (4 - column % BAND / (BAND / 2) * 4))
            .cast_signed()
            >> 4;
    }
}

/// `array` as a matrix whose rows or columns are contiguous, after a copy if it must be.
fn as_matrix(array: &Array, columns: usize) -> Result<Array> {
    let sizes = Axes::from_iter([array.len() / columns, columns]);
    match array.layout.reshaped(sizes)?.filter(|layout| layout.dense_order().is_some()) {
        Some(layout) => Ok(array.view(layout)),
        None => as_matrix(&array.contiguous()?, columns),
    }
}
