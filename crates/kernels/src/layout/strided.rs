//! Offsets into a slice, in the order of nested loops.

/// The most loops that a strided index has: one per axis of a tensor.
const LOOPS: usize = crate::MAX_RANK;
const INNER: usize = LOOPS - 1;

/// The offsets `i0 * step0 + i1 * step1 + ..` that nested loops visit.
///
/// A matrix's rows are a strided index of one loop, and a convolution's windows or taps are strided indices of
/// several, which is how one kernel serves both without copying patches.
#[derive(Clone, Copy, Debug)]
pub struct StridedIndex {
    /// (count, step), outermost first. Unused loops come first, and have a count of 1.
    loops: [(usize, usize); LOOPS],
    len: usize,
}

impl StridedIndex {
    /// From (count, step) pairs, outermost first. Loops that continue each other are merged.
    pub const fn new(outermost_first: &[(usize, usize)]) -> Self {
        let mut strided = Self { loops: [(1, 1); LOOPS], len: 1 };
        let (mut outermost, mut rest) = (LOOPS, outermost_first);
        while let [outer @ .., (count, step)] = rest {
            rest = outer;
            strided.len = strided.len.checked_mul(*count).expect("a walk's length overflows");
            if *count == 1 {
                continue;
            }
            if outermost < LOOPS
                && strided.loops[outermost].0.saturating_mul(strided.loops[outermost].1) == *step
            {
                strided.loops[outermost].0 *= *count;
            } else {
                outermost -= 1;
                strided.loops[outermost] = (*count, *step);
            }
        }
        strided
    }

    pub const fn line(count: usize, step: usize) -> Self {
        Self::new(&[(count, step)])
    }

    pub const fn len(&self) -> usize {
        self.len
    }

    pub const fn loops(&self) -> &[(usize, usize)] {
        &self.loops
    }

    /// The step of the innermost loop.
    pub const fn step(&self) -> usize {
        self.loops[INNER].1
    }

    /// Whether it is 0, 1, 2 and so on.
    pub const fn is_dense(&self) -> bool {
        self.loops[INNER].0 == self.len && self.step() == 1
    }

    /// The largest offset, or `usize::MAX` if that overflows.
    pub fn reach(&self) -> usize {
        let far = |&(count, step): &(usize, usize)| count.saturating_sub(1).saturating_mul(step);
        self.loops.iter().map(far).fold(0, usize::saturating_add)
    }

    /// A cursor at the `position`th offset.
    #[inline]
    pub fn at(&self, mut position: usize) -> Cursor<'_> {
        let mut cursor = Cursor { strided: self, indices: [0; LOOPS], offset: 0 };
        for (index, &(count, step)) in cursor.indices.iter_mut().zip(&self.loops).rev() {
            if position == 0 || count == 0 {
                break;
            }
            (*index, position) = (position % count, position / count);
            cursor.offset += *index * step;
        }
        cursor
    }
}

/// A place in a [`StridedIndex`]. Past the end it starts over, so its offset never exceeds the reach.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    strided: &'a StridedIndex,
    indices: [usize; LOOPS],
    offset: usize,
}

impl Cursor<'_> {
    /// Takes up to `limit` offsets from the innermost loop: the first of them, and how many.
    #[inline(always)]
    pub fn run(&mut self, limit: usize) -> (usize, usize) {
        let (count, step) = self.strided.loops[INNER];
        let (first, taken) = (self.offset, limit.min(count - self.indices[INNER]));
        if self.indices[INNER] + taken < count {
            self.indices[INNER] += taken;
            self.offset += taken * step;
        } else {
            self.carry();
        }
        (first, taken)
    }

    /// Takes an offset for each element of `offsets`.
    #[inline(always)]
    pub fn fill(&mut self, mut offsets: &mut [usize]) {
        let [.., (outer, down), (inner, across)] = self.strided.loops;
        // The 2×2 pixels of a pool would carry after every other offset.
        while (outer, inner, self.indices[INNER - 1], self.indices[INNER]) == (2, 2, 0, 0)
            && let Some([a, b, c, d]) = offsets.split_off_mut(..4)
        {
            (*a, *b, *c, *d) = (
                self.offset,
                self.offset + across,
                self.offset + down,
                self.offset + down + across,
            );
            self.advance(INNER - 1);
        }
        while !offsets.is_empty() {
            let (mut offset, len) = self.run(offsets.len());
            for slot in offsets.split_off_mut(..len).into_iter().flatten() {
                *slot = offset;
                offset = offset.wrapping_add(self.strided.step());
            }
        }
    }

    /// Takes one offset.
    #[inline(always)]
    pub fn step(&mut self) -> usize {
        self.run(1).0
    }

    #[inline]
    fn carry(&mut self) {
        self.offset -= core::mem::take(&mut self.indices[INNER]) * self.strided.loops[INNER].1;
        self.advance(INNER);
    }

    /// Takes a step in the outermost `loops`.
    #[inline]
    fn advance(&mut self, loops: usize) {
        for (index, &(count, step)) in
            self.indices[..loops].iter_mut().zip(&self.strided.loops).rev()
        {
            if *index + 1 < count {
                *index += 1;
                self.offset += step;
                return;
            }
            self.offset -= core::mem::take(index) * step;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visits_what_nested_loops_do_from_any_start() {
        let strided = StridedIndex::new(&[(2, 100), (1, 7), (3, 10), (2, 5), (2, 1)]);
        let mut expected = Vec::new();
        for a in 0..2 {
            for b in 0..6 {
                expected.extend([a * 100 + b * 5, a * 100 + b * 5 + 1]);
            }
        }
        assert_eq!((strided.len(), strided.reach()), (24, 126));
        for start in 0..24 {
            let mut cursor = strided.at(start);
            let offsets: Vec<_> = (start..24).map(|_| cursor.step()).collect();
            assert_eq!(offsets, expected[start..]);
            assert_eq!(cursor.step(), 0);
            let (mut cursor, mut filled) = (strided.at(start), vec![0; 24 - start]);
            filled.chunks_mut(10).for_each(|part| cursor.fill(part));
            assert_eq!(filled, offsets);
        }
    }

    #[test]
    fn fills_in_squares_of_four_from_any_start() {
        let strided = StridedIndex::new(&[(2, 100), (3, 2), (2, 10), (2, 1)]);
        for start in 0..24 {
            let (mut cursor, mut filled) = (strided.at(start), [0; 30]);
            filled.chunks_mut(10).for_each(|part| cursor.fill(part));
            assert_eq!(
                filled,
                core::array::from_fn(|index| strided.at((start + index) % 24).step())
            );
        }
    }
}
