//! Padding and cropping, along any axes.

use core::ops::Range;

use shapewise_macros::{Source, precompiled};

use super::copy::{copy_runs, is_short};
use crate::MAX_RANK;
use crate::simd::Real;

/// Where padding comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Surround {
    Fill,
    Reflect,
    Replicate,
    Circular,
}

/// An axis, and what is added at each end of it. A negative amount crops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Border {
    pub size: usize,
    pub before: isize,
    pub after: isize,
}

impl Border {
    pub const fn padded(&self) -> usize {
        self.size.wrapping_add_signed(self.before).wrapping_add_signed(self.after)
    }

    /// The padded positions that are the input's own.
    #[inline]
    fn interior(&self) -> Range<usize> {
        let start = self.before.max(0).unsigned_abs().min(self.padded());
        start..self.size.saturating_add_signed(self.before).clamp(start, self.padded())
    }

    /// The input that lands at the padded `position`.
    #[inline]
    fn origin(&self, surround: Surround, position: usize) -> Option<usize> {
        let (index, last) = ((position as isize).wrapping_sub(self.before), self.size as isize - 1);
        match surround {
            Surround::Fill => (0..=last).contains(&index).then_some(index),
            Surround::Reflect => Some(last - (last - index.abs()).abs()),
            Surround::Replicate => Some(index.clamp(0, last)),
            // What is cropped does not come round again.
            Surround::Circular => {
                let first = (-self.before).max(0);
                Some(first + (index - first).rem_euclid(self.interior().len() as isize))
            }
        }
        .map(isize::unsigned_abs)
    }
}

/// The borders of an item that is stored as nested axes, with `inner` elements at each position.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    borders: [Border; MAX_RANK],
    count: usize,
    pub inner: usize,
    pub surround: Surround,
}

impl Frame {
    /// `borders` go from the outermost axis in.
    pub const fn new(borders: &[Border], inner: usize, surround: Surround) -> Self {
        let mut all = [Border { size: 1, before: 0, after: 0 }; MAX_RANK];
        all.split_at_mut(borders.len()).0.copy_from_slice(borders);
        Self { borders: all, count: borders.len(), inner, surround }
    }

    /// The frame of the smallest items that hold all the padded axes of `borders`.
    pub fn tight(borders: &[Border], surround: Surround) -> Self {
        let pads = |border: &Border| border.before != 0 || border.after != 0;
        let end = borders.iter().rposition(pads).map_or(0, |last| last + 1);
        let inner = borders[end..].iter().map(|border| border.size).product();
        Self::new(&borders[borders.iter().position(pads).unwrap_or(0)..end], inner, surround)
    }

    pub fn borders(&self) -> &[Border] {
        &self.borders[..self.count]
    }

    /// The elements of an item, without its padding and with it.
    pub fn lens(&self) -> (usize, usize) {
        let grow =
            |(plain, padded), border: &Border| (plain * border.size, padded * border.padded());
        self.borders().iter().fold((self.inner, self.inner), grow)
    }

    /// Calls `visit` with each run of a padded item, and with where it starts in the plain one.
    fn for_each_run(&self, visit: &mut impl FnMut(Range<usize>, Option<usize>)) {
        match self.count {
            0 => visit(0..self.inner, Some(0)),
            _ => self.descend(0, 0, 0, visit),
        }
    }

    /// `to` and `from` count the positions of the axes outside `axis`.
    fn descend(
        &self,
        axis: usize,
        to: usize,
        from: usize,
        visit: &mut impl FnMut(Range<usize>, Option<usize>),
    ) {
        let (border, below) = (&self.borders[axis], &self.borders()[axis + 1..]);
        let (to, from) = (to * border.padded(), from * border.size);
        let step = below.iter().fold(self.inner, |len, border| len * border.padded());
        let run =
            |positions: Range<usize>| (to + positions.start) * step..(to + positions.end) * step;
        let interior = border.interior();
        let parts = [0..interior.start, interior.clone(), interior.end..border.padded()];
        for (index, part) in parts.into_iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            let origin = |position| border.origin(self.surround, position).map(|at| from + at);
            match origin(part.start) {
                None => visit(run(part), None),
                Some(first) if index == 1 && below.is_empty() => {
                    visit(run(part), Some(first * step))
                }
                Some(_) => {
                    for (position, at) in part.filter_map(|each| Some((each, origin(each)?))) {
                        match below {
                            [] => visit(run(position..position + 1), Some(at * step)),
                            _ => self.descend(axis + 1, to + position, at, visit),
                        }
                    }
                }
            }
        }
    }
}

/// Pads as many items of `input` as `out` holds.
pub fn pad<T: Copy>(frame: &Frame, fill: T, input: &[T], out: &mut [T]) {
    let (plain, padded) = frame.lens();
    if let (Surround::Fill, &[Border { before: before @ 0.., after: 0.., .. }]) =
        (frame.surround, frame.borders())
        && is_short::<T>(plain)
        && plain > 0
    {
        // So many items stay in the cache between the two passes.
        for (out, input) in out.chunks_mut(64 * padded).zip(input.chunks(64 * plain)) {
            out.fill(fill);
            copy_runs(
                out.len() / padded,
                plain,
                (input, plain),
                (&mut out[before.unsigned_abs() * frame.inner..], padded),
            );
        }
        return;
    }
    for (item, out) in out.chunks_exact_mut(padded).enumerate() {
        let input = &input[item * plain..];
        if let (Surround::Fill, &[y, x], 1..) = (frame.surround, frame.borders(), plain)
            && [y.before, y.after, x.before, x.after].iter().all(|&amount| amount >= 0)
        {
            // The usual case. Between two lines, the padding is one run.
            let (len, pitch) = (x.size * frame.inner, x.padded() * frame.inner);
            let (mut start, mut done) =
                (y.interior().start * pitch + x.interior().start * frame.inner, 0);
            for line in input[..plain].chunks_exact(len) {
                out[done..start].fill(fill);
                out[start..][..len].copy_from_slice(line);
                (done, start) = (start + len, start + pitch);
            }
            out[done..].fill(fill);
            continue;
        }
        frame.for_each_run(&mut |run, from| match (&mut out[run], from) {
            (out, None) => out.fill(fill),
            ([one], Some(from)) => *one = input[from],
            (out, Some(from)) => out.copy_from_slice(&input[from..][..out.len()]),
        });
    }
}

/// The gradient of [`pad`]: sums each padded number of `upstream` where it came from.
#[precompiled]
pub fn unpad<E: Real>(frame: &Frame, upstream: &[E], out: &mut [E]) {
    let (plain, padded) = frame.lens();
    for (item, out) in out.chunks_exact_mut(plain).enumerate() {
        let upstream = &upstream[item * padded..];
        out.fill(E::zero());
        frame.for_each_run(&mut |run, from| {
            if let Some(from) = from {
                out[from..].iter_mut().zip(&upstream[run]).for_each(|(sum, &value)| *sum += value);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn padded(surround: Surround, before: isize, after: isize) -> Vec<i32> {
        let frame = Frame::new(&[Border { size: 4, before, after }], 1, surround);
        let mut out = vec![-1; frame.lens().1];
        pad(&frame, 0, &[1, 2, 3, 4], &mut out);
        out
    }

    #[test]
    fn each_surround_pads_and_crops() {
        assert_eq!(padded(Surround::Fill, 2, -1), [0, 0, 1, 2, 3]);
        assert_eq!(padded(Surround::Fill, -5, 3), [0, 0]);
        assert_eq!(padded(Surround::Reflect, 3, 2), [4, 3, 2, 1, 2, 3, 4, 3, 2]);
        assert_eq!(padded(Surround::Reflect, -2, 3), [3, 4, 3, 2, 1]);
        assert_eq!(padded(Surround::Replicate, 1, 2), [1, 1, 2, 3, 4, 4, 4]);
        assert_eq!(padded(Surround::Circular, 2, 1), [3, 4, 1, 2, 3, 4, 1]);
        assert_eq!(padded(Surround::Circular, -1, 4), [2, 3, 4, 2, 3, 4, 2]);
    }
}
