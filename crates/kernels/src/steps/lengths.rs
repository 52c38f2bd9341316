//! What lets a run use only a part of an axis: the start of a stream, a length that is given at each run, and a cache.
//!
//! A tensor is blocks of `size` items of `inner` elements.

use core::ops::Range;

use shapewise_macros::{Source, step};

use super::{Context, Operand, RunError, Surround};

/// `(length + offset) / divisor × factor + extra`, rounded down, for the length that a run is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct Length {
    pub offset: usize,
    pub divisor: usize,
    pub factor: usize,
    pub extra: isize,
}

#[step]
impl Length {
    pub const GIVEN: Self = Self { offset: 0, divisor: 1, factor: 1, extra: 0 };

    pub const fn of(&self, length: usize) -> usize {
        (length.saturating_add(self.offset) / self.divisor)
            .saturating_mul(self.factor)
            .saturating_add_signed(self.extra)
    }

    pub fn run(&self, context: Context, out: &mut [i64]) {
        out.fill(self.of(context.length) as i64);
    }
}

/// The items of a step's output that a run needs.
#[derive(Clone, Copy, Debug, Source)]
pub struct Prefix {
    pub size: usize,
    pub inner: usize,
    pub length: Length,
    /// The step's.
    pub grain: usize,
}

impl Prefix {
    /// The parts of an output of `total` elements that have those, in order and apart.
    #[inline]
    pub fn parts(&self, length: usize, total: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (Self { size, inner, grain, .. }, items, mut done) = (*self, self.length.of(length), 0);
        let (block, used) =
            if items < size { (size * inner, items * inner) } else { (total.max(1), total) };
        (0..total).step_by(block).filter_map(move |first| {
            let part =
                done.max(first - first % grain)..total.min((first + used).next_multiple_of(grain));
            done = part.end;
            (!part.is_empty()).then_some(part)
        })
    }
}

/// Fails unless a run's `length` is in that range.
#[inline]
pub fn check_length(length: usize, [least, most]: [usize; 2]) -> Result<(), RunError> {
    match (least..=most).contains(&length) {
        true => Ok(()),
        false => {
            Err(RunError::Value { op: "run", reason: "the length is out of the plan's range" })
        }
    }
}

/// Gives the item `to` of `block` the elements of the item `from`, if there is one, and else `fill`.
#[inline(always)]
fn replace<T: Copy>(block: &mut [T], inner: usize, to: usize, from: Option<usize>, fill: T) {
    match from.filter(|&from| from < block.len() / inner) {
        Some(from) => block.copy_within(from * inner..(from + 1) * inner, to * inner),
        None => block[to * inner..][..inner].fill(fill),
    }
}

/// Makes padding of the items that come before a stream's first. Those are `start`, less `advance` for each earlier run.
#[derive(Clone, Copy, Debug, Source)]
pub struct PadStart {
    pub size: usize,
    pub inner: usize,
    pub start: usize,
    pub advance: usize,
    pub mode: Surround,
}

#[step(in_place)]
impl PadStart {
    pub fn run<T: Copy>(
        &self,
        _: Context,
        x: Operand<'_, T>,
        runs: &[i64],
        fill: &[T],
        out: &mut [T],
    ) {
        if let Operand::Slice(x) = x {
            out.copy_from_slice(&x[..out.len()]);
        }
        let first = self.start.saturating_sub(
            usize::try_from(runs[0]).unwrap_or(usize::MAX).saturating_mul(self.advance),
        );
        for block in out.chunks_exact_mut(self.size * self.inner).filter(|_| first > 0) {
            for item in 0..first.min(self.size) {
                let from = match self.mode {
                    Surround::Reflect => first.checked_add(first - item),
                    Surround::Replicate => Some(first),
                    _ => None,
                };
                replace(block, self.inner, item, from, fill[0]);
            }
        }
    }
}

/// Keeps the first `length` items, and makes padding of the next `count`. It may leave the others unwritten.
#[derive(Clone, Copy, Debug, Source)]
pub struct PadEnd {
    pub size: usize,
    pub inner: usize,
    pub count: usize,
    pub mode: Surround,
}

#[step(in_place)]
impl PadEnd {
    pub fn run<T: Copy>(
        &self,
        _: Context,
        x: Operand<'_, T>,
        length: &[i64],
        fill: &[T],
        out: &mut [T],
    ) {
        let (Self { size, inner, count, mode }, length) = (*self, count_of(length, self.size));
        let end = size.min(length.saturating_add(count));
        for (index, block) in out.chunks_exact_mut(size * inner).enumerate() {
            if let Operand::Slice(x) = x {
                block[..length * inner]
                    .copy_from_slice(&x[index * size * inner..][..length * inner]);
            }
            match mode {
                Surround::Reflect => (length..end).for_each(|item| {
                    replace(block, inner, item, (2 * length).checked_sub(item + 2), fill[0])
                }),
                Surround::Replicate => (length..end)
                    .for_each(|item| replace(block, inner, item, length.checked_sub(1), fill[0])),
                _ => block[length * inner..end * inner].fill(fill[0]),
            }
        }
    }
}

/// The first of `numbers`, within 0 to `most`.
#[inline]
pub(super) fn count_of(numbers: &[i64], most: usize) -> usize {
    numbers[0].clamp(0, most as i64) as usize
}

/// Writes the first `count` of `new` items to a cache, after the `filled` ones.
#[derive(Clone, Copy, Debug, Source)]
pub struct Append {
    pub size: usize,
    pub new: usize,
    pub inner: usize,
}

#[step(in_place)]
impl Append {
    /// Where the new items go.
    pub fn room(&self, filled: i64, count: usize) -> Result<usize, RunError> {
        let start = usize::try_from(filled)
            .ok()
            .filter(|&start| start <= self.size && count <= self.size - start);
        start.ok_or(RunError::Value {
            op: "append",
            reason: "the cache has no room for these steps; reset it, or make it longer",
        })
    }

    pub fn run<T: Copy>(
        &self,
        _: Context,
        cache: Operand<'_, T>,
        new: &[T],
        filled: &[i64],
        count: &[i64],
        out: &mut [T],
    ) -> Result<(), RunError> {
        let (inner, count) = (self.inner, count_of(count, self.new));
        let start = self.room(filled[0], count)?;
        if let Operand::Slice(cache) = cache {
            out.copy_from_slice(&cache[..out.len()]);
        }
        for (index, block) in out.chunks_exact_mut((self.size * inner).max(1)).enumerate() {
            block[start * inner..][..count * inner]
                .copy_from_slice(&new[index * self.new * inner..][..count * inner]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn the_parts_of_a_prefix_are_apart_and_have_each_item() {
        for_all(100, |case| {
            let [blocks, size, inner, grain] = [4, 9, 5, 12].map(|most| case.size(1, most));
            let (length, total) = (case.size(0, size), blocks * size * inner);
            let mut times = vec![0; total];
            for part in (Prefix { size, inner, length: Length::GIVEN, grain }).parts(length, total)
            {
                assert!(part.start % grain == 0 && (part.end % grain == 0 || part.end == total));
                times[part].iter_mut().for_each(|own| *own += 1);
            }
            assert!(
                (0..total)
                    .all(|at| times[at] <= 1 && (times[at] == 1 || at / inner % size >= length))
            );
            assert!(times.iter().sum::<usize>() <= blocks * (length * inner + 2 * (grain - 1)));
        });
    }
}
