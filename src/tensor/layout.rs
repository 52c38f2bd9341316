//! Where each element of a tensor lies in its storage.

use super::Axes;
use crate::kernels::layout::strided::StridedIndex;
use crate::shape::MAX_RANK;
use crate::{Error, Result};

/// Element `[i, j, ..]` is at `offset + i * strides[0] + j * strides[1] + ..`.
///
/// An *order* lists the axes from the outermost in memory to the innermost. A layout is *dense* in
/// an order if its elements follow each other in that order with no gap or repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub sizes: Axes,
    pub strides: Axes,
    pub offset: usize,
}

impl Layout {
    /// Refuses sizes whose product could overflow, even if another size is 0.
    fn check(sizes: Axes) -> Result<()> {
        let count = sizes.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)));
        let fits = count.is_some_and(|count| count <= isize::MAX as usize / size_of::<[f64; 2]>());
        if fits { Ok(()) } else { Err(Error::too_large(&sizes)) }
    }

    pub fn dense(sizes: Axes, order: &[usize]) -> Result<Self> {
        Self::check(sizes)?;
        let (mut strides, mut stride) = (sizes, 1);
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride *= sizes[axis].max(1);
        }
        Ok(Self { sizes, strides, offset: 0 })
    }

    pub fn row_major(sizes: Axes) -> Result<Self> {
        Self::dense(sizes, &Axes::in_order(sizes.len()))
    }

    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn is_dense_in(&self, order: &[usize]) -> bool {
        let mut stride = 1;
        self.len() == 0
            || order.iter().rev().all(|&axis| {
                let follows = self.sizes[axis] == 1 || self.strides[axis] == stride;
                stride *= self.sizes[axis];
                follows
            })
    }

    /// The order in which this layout is dense, if there is one.
    pub fn dense_order(&self) -> Option<Axes> {
        let order = Axes::in_order(self.sizes.len());
        if self.is_dense_in(&order) {
            return Some(order);
        }
        Some(self.by_stride()).filter(|order| self.is_dense_in(order))
    }

    /// The axes, from the longest stride to the shortest.
    fn by_stride(&self) -> Axes {
        Axes::ranking(&self.strides.iter().map(|stride| usize::MAX - stride).collect::<Axes>())
    }

    /// The order in which to compute something of this shape with the least copying.
    pub fn order(&self) -> Axes {
        self.dense_order().unwrap_or_else(|| {
            // Gaps leave the order plain to see, but repeats do not.
            match self.strides.contains(&0) {
                true => Axes::in_order(self.sizes.len()),
                false => self.by_stride(),
            }
        })
    }

    /// [`order`](Self::order), with `axis` moved innermost.
    pub fn order_along(&self, axis: usize) -> Axes {
        self.order().iter().copied().filter(|&other| other != axis).chain([axis]).collect()
    }

    /// For images: whether to work on them channels last, rather than plane by plane.
    pub fn suits_channels_last(&self) -> bool {
        self.sizes[1] > 1 && self.strides[1] == 1
    }

    /// The same without its repeats: an axis that is broadcast has size 1.
    pub fn distinct(&self) -> Self {
        let size =
            |(&size, &stride): (&usize, &usize)| if stride == 0 { size.min(1) } else { size };
        Self { sizes: self.sizes.iter().zip(&*self.strides).map(size).collect(), ..*self }
    }

    /// Whether all elements are one and the same.
    pub fn is_repeated(&self) -> bool {
        self.len() > 0
            && self
                .sizes
                .iter()
                .zip(&*self.strides)
                .all(|(&size, &stride)| size == 1 || stride == 0)
    }

    /// The offsets, from `self.offset`, that loops over `axes` visit.
    pub fn strided_index(&self, axes: &[usize]) -> StridedIndex {
        let mut loops = [(1, 1); MAX_RANK];
        for (each, &axis) in loops.iter_mut().zip(axes) {
            *each = (self.sizes[axis], self.strides[axis]);
        }
        StridedIndex::new(&loops[..axes.len()])
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { sizes: self.sizes.pick(order), strides: self.strides.pick(order), ..*self }
    }

    pub fn narrowed(&self, axis: usize, start: usize, len: usize) -> Self {
        let offset =
            self.offset + if len == 0 || self.len() == 0 { 0 } else { start * self.strides[axis] };
        Self { sizes: self.sizes.with(axis, len), offset, ..*self }
    }

    /// `sizes` must end in this layout's sizes, or in any size where that is 1.
    pub fn broadcast(&self, sizes: Axes) -> Result<Self> {
        Self::check(sizes)?;
        let added = sizes.len() - self.sizes.len();
        let stride = |axis: usize| match axis.checked_sub(added) {
            Some(own) if self.sizes[own] == sizes[axis] => self.strides[own],
            _ => 0,
        };
        Ok(Self { sizes, strides: (0..sizes.len()).map(stride).collect(), ..*self })
    }

    /// The same elements, in the same row-major sequence, as `sizes`; `None` if that needs a copy.
    pub fn reshaped(&self, sizes: Axes) -> Result<Option<Self>> {
        let mut new = Self { offset: self.offset, ..Self::row_major(sizes)? };
        if self.len() <= 1 {
            return Ok(Some(new));
        }
        // From the innermost axis out, each new axis is cut from a run of evenly spaced elements.
        let mut old = self.sizes.iter().zip(&*self.strides).rev().filter(|(size, _)| **size > 1);
        let (mut run, mut stride) = (1_usize, 1);
        for axis in (0..sizes.len()).rev() {
            while !run.is_multiple_of(sizes[axis]) {
                match old.next() {
                    Some((&size, &step)) if run == 1 => (run, stride) = (size, step),
                    Some((&size, &step)) if step == run * stride => run *= size,
                    _ => return Ok(None),
                }
            }
            new.strides[axis] = stride;
            (run, stride) = (run / sizes[axis], stride * sizes[axis]);
        }
        Ok(Some(new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axes(items: &[usize]) -> Axes {
        items.iter().copied().collect()
    }

    fn offsets(layout: &Layout) -> Vec<usize> {
        let strided = layout.strided_index(&Axes::in_order(layout.sizes.len()));
        let mut cursor = strided.at(0);
        (0..strided.len()).map(|_| layout.offset + cursor.step()).collect()
    }

    #[test]
    fn a_reshaped_view_has_the_same_sequence() {
        let whole = Layout::row_major(axes(&[4, 3, 4])).unwrap();
        let repeated = whole.narrowed(0, 1, 1).broadcast(axes(&[2, 3, 4])).unwrap();
        let sources = [
            whole.narrowed(0, 1, 2),
            whole.narrowed(2, 1, 2),
            whole.narrowed(0, 0, 2).permuted(&[2, 0, 1]),
            repeated,
        ];
        let targets: [&[usize]; 7] =
            [&[24], &[2, 12], &[4, 6], &[12, 2], &[2, 2, 1, 6], &[3, 8], &[1, 2, 3, 2, 2]];
        let views = sources.map(|source| {
            let views = targets.iter().filter_map(|sizes| source.reshaped(axes(sizes)).unwrap());
            views.inspect(|view| assert_eq!(offsets(view), offsets(&source))).count()
        });
        assert_eq!(views, [7, 2, 2, 3]);
    }
}
