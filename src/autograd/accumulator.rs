//! Adding up the gradients that reach one node.
//!
//! Many are for a part of it, such as a step of a sequence or a window of a signal. Padding each with
//! zeros would take quadratic time, so a part costs only its own size until the sum is complete.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Result;
use crate::tensor::{Array, Axes, Place, RawTensor, Scalar};

#[derive(Default)]
pub struct Accumulator {
    whole: Option<RawTensor>,
    /// By their axis and their start along it. Those of one axis do not overlap.
    parts: BTreeMap<(usize, usize), Part>,
    /// Those of the node.
    sizes: Axes,
}

struct Part {
    gradient: RawTensor,
    /// The length of the tensor that it is a view of.
    stored: usize,
}

impl Part {
    /// Its items in `range`. They are copied if a view would keep over twice their memory alive.
    fn cut(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let gradient = self.gradient.clone().narrow("", axis as isize, range.start, range.len())?;
        if 2 * range.len() >= self.stored {
            return Ok(Self { gradient, ..*self });
        }
        let nothing = zeros(&gradient, axis, 0)?;
        let gradient = RawTensor::concat(vec![gradient, nothing], axis as isize)?;
        Ok(Self { gradient, stored: range.len() })
    }
}

fn zeros(like: &RawTensor, axis: usize, len: usize) -> Result<RawTensor> {
    Array::repeat(like.dtype(), Scalar::Int(0), like.sizes().with(axis, len)).map(RawTensor::from)
}

fn sum(a: RawTensor, b: RawTensor) -> Result<RawTensor> {
    match a.dtype().size() {
        2 => RawTensor::in_floats([a, b], &|[a, b]| a.add(b)),
        _ => a.add(b),
    }
}

/// The items in `range` along `axis`: `parts`, at their starts, and zeros between them. There is at least one.
fn padded(parts: Vec<(usize, RawTensor)>, axis: usize, range: Range<usize>) -> Result<RawTensor> {
    let (mut joined, mut end) = (Vec::new(), range.start);
    for (start, part) in parts {
        if start > end {
            joined.push(zeros(&part, axis, start - end)?);
        }
        end = start + part.sizes()[axis];
        joined.push(part);
    }
    if end < range.end {
        joined.push(zeros(&joined[0], axis, range.end - end)?);
    }
    RawTensor::concat(joined, axis as isize)
}

impl Accumulator {
    pub fn of(gradient: RawTensor) -> Self {
        Self { whole: Some(gradient), ..Self::default() }
    }

    pub fn add(&mut self, gradient: RawTensor) -> Result<()> {
        self.whole = Some(match self.whole.take() {
            Some(earlier) => sum(earlier, gradient)?,
            None => gradient,
        });
        Ok(())
    }

    pub fn add_part(&mut self, place: Place, mut gradient: RawTensor) -> Result<()> {
        let (Place { sizes, axis, start }, len) = (place, gradient.sizes()[place.axis]);
        if len == 0 {
            return self.add(padded(vec![(start, gradient)], axis, 0..sizes[axis])?);
        }
        let overlapped = self.take(axis, start..start + len)?;
        if !overlapped.is_empty() {
            gradient = sum(padded(overlapped, axis, start..start + len)?, gradient)?;
        }
        self.sizes = sizes;
        self.parts.insert((axis, start), Part { gradient, stored: len });
        Ok(())
    }

    /// Takes out what the parts have in `range`, in order.
    fn take(&mut self, axis: usize, range: Range<usize>) -> Result<Vec<(usize, RawTensor)>> {
        let mut taken = Vec::new();
        while let Some((&(_, start), part)) =
            self.parts.range((axis, 0)..(axis, range.end)).next_back()
            && let end = start + part.gradient.sizes()[axis]
            && end > range.start
            && let Some(part) = self.parts.remove(&(axis, start))
        {
            for outside in [start..range.start, range.end..end] {
                if !outside.is_empty() {
                    let rest = part.cut(axis, outside.start - start..outside.end - start)?;
                    self.parts.insert((axis, outside.start), rest);
                }
            }
            let (from, to) = (start.max(range.start), end.min(range.end));
            taken.push((from, part.gradient.narrow("", axis as isize, from - start, to - from)?));
        }
        taken.reverse();
        Ok(taken)
    }

    pub fn finish(mut self) -> Result<RawTensor> {
        while let Some(&(axis, _)) = self.parts.keys().next_back() {
            let parts = self.parts.split_off(&(axis, 0)).into_iter();
            let parts = parts.map(|((_, start), part)| (start, part.gradient)).collect();
            self.add(padded(parts, axis, 0..self.sizes[axis])?)?;
        }
        Ok(self.whole.expect("a node waits only once it has a gradient"))
    }
}
