//! Copies inputs to scratch, as a dot product takes them. Copies go in whole chunks, and may write past their end.

use crate::simd::dot::{DotProduct, MOST_LANES};
use crate::simd::integers::Integers;

const CHUNK: usize = 32;
/// The bytes that may be written, or read, after the last input.
pub const SPARE: usize = 4 * MOST_LANES * size_of::<i32>();

#[inline(always)]
fn convert_chunk<D: DotProduct>(from: &[i8; CHUNK], to: &mut [u8]) {
    match D::TERMS {
        4 => to[..CHUNK].copy_from_slice(&core::array::from_fn::<_, CHUNK, _>(|at| {
            from[at].cast_unsigned() ^ D::OFFSET
        })),
        _ => {
            to[..2 * CHUNK].copy_from_slice(bytemuck::bytes_of(
                &core::array::from_fn::<_, CHUNK, _>(|at| i16::from(from[at])),
            ))
        }
    }
}

/// Writes the first `len` inputs of `from`.
#[inline(always)]
pub fn convert<D: DotProduct>(from: &[i8], len: usize, to: &mut [u8]) {
    let (size, (whole, rest)) = (size_of::<i32>() / D::TERMS, from.as_chunks::<CHUNK>());
    let to = &mut to[..len.next_multiple_of(CHUNK) * size];
    for (from, to) in whole.iter().zip(to.chunks_exact_mut(CHUNK * size)) {
        convert_chunk::<D>(from, to);
    }
    if len > whole.len() * CHUNK {
        let mut last = [0; CHUNK];
        last[..rest.len()].copy_from_slice(rest);
        convert_chunk::<D>(&last, &mut to[whole.len() * CHUNK * size..]);
    }
}

/// Writes `value` as `len` inputs.
#[inline(always)]
pub fn fill<D: DotProduct>(value: i8, len: usize, to: &mut [u8]) {
    let size = size_of::<i32>() / D::TERMS;
    for to in to[..len.next_multiple_of(CHUNK) * size].chunks_exact_mut(CHUNK * size) {
        convert_chunk::<D>(core::hint::black_box(&[value; CHUNK]), to);
    }
}

/// Writes a word for each of the first `len` places of `rows`, whose terms are what each of them has there.
#[inline(always)]
pub fn interleave<D: DotProduct>(dot: D, [a, b, c, d]: [&[i8]; 4], len: usize, to: &mut [i32]) {
    let chunk = 4 * D::Vector::LANES;
    let room = a.len().min(b.len()).min(c.len()).min(d.len());
    let whole = len.div_ceil(chunk).min(room / chunk) * chunk;
    let (first, second) = (
        a[..whole].chunks_exact(chunk).zip(b[..whole].chunks_exact(chunk)),
        c[..whole].chunks_exact(chunk).zip(d[..whole].chunks_exact(chunk)),
    );
    for (((a, b), (c, d)), to) in first.zip(second).zip(to[..whole].chunks_exact_mut(chunk)) {
        dot.interleave([a, b, c, d], to);
    }
    if whole < len {
        let mut last = [[0; 4 * MOST_LANES]; 4];
        for (last, row) in last.iter_mut().zip([a, b, c, d]) {
            last[..len - whole].copy_from_slice(&row[whole..len]);
        }
        dot.interleave([&last[0], &last[1], &last[2], &last[3]], &mut to[whole..]);
    }
}
