//! The loop under every elementwise kernel.

use core::marker::PhantomData;
use core::{array, slice};

use super::{Level, MAX_LANES, Real, Vector};

/// Where one argument of an elementwise function comes from.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, E> {
    /// A slice as long as the output.
    Slice(&'a [E]),
    /// The same number throughout.
    Scalar(E),
    /// The output itself, before it is overwritten.
    Output,
}

impl<E: Copy> Operand<'_, E> {
    /// The element at `index`, or `None` if it is the output's.
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<E> {
        match self {
            Self::Slice(values) => Some(values[index]),
            Self::Scalar(value) => Some(value),
            Self::Output => None,
        }
    }
}

/// Whole vectors of `N` operands, and the place for a function of them.
pub struct Vectors<'a, E, const N: usize> {
    /// Every kind of operand is a pointer and a step, so that one loop serves all combinations.
    sources: [(*const E, usize); N],
    target: *mut E,
    count: usize,
    borrow: PhantomData<&'a mut [E]>,
}

impl<E, const N: usize> Vectors<'_, E, N> {
    #[inline(always)]
    pub fn map<V: Vector<Scalar = E>>(self, token: V::Token, function: impl Fn([V; N]) -> V) {
        // As fields, these would be read again after each store.
        let Self { sources, target, count, .. } = self;
        let (whole, mut at) = (count - count % V::LANES, 0);
        while at < whole {
            let (mut values, mut index) = ([V::zero(token); N], 0);
            while index < N {
                let (from, step) = sources[index];
                // SAFETY: a source has `count` numbers if its step is 1, and a vector if it is 0.
                let lanes = unsafe { slice::from_raw_parts(from.add(at * step), V::LANES) };
                values[index] = V::load(token, lanes);
                index += 1;
            }
            // SAFETY: `target` has `count` numbers, and the slices that were read are gone.
            let lanes = unsafe { slice::from_raw_parts_mut(target.add(at), V::LANES) };
            function(values).store(lanes);
            at += V::LANES;
        }
    }
}

/// Fills `out` with what `kernel` makes of the operands.
///
/// What is left after the whole vectors is padded to one more, so that a kernel is only its loop.
#[inline(never)]
pub fn zip<E: Real, const N: usize>(
    level: Level,
    operands: [Operand<'_, E>; N],
    out: &mut [E],
    kernel: fn(Level, Vectors<'_, E, N>),
) {
    let (len, to, lanes) = (out.len(), out.as_mut_ptr(), level.lanes::<E>());
    let mut padded = [[E::default(); MAX_LANES]; N];
    for (operand, padded) in operands.iter().zip(&mut padded) {
        if let Operand::Scalar(value) = operand {
            padded.fill(*value);
        }
    }
    let sources = array::from_fn(|index| match operands[index] {
        Operand::Slice(values) => (values[..len].as_ptr(), 1),
        Operand::Scalar(_) => (padded[index].as_ptr(), 0),
        Operand::Output => (to.cast_const(), 1),
    });
    // The lanes are a power of two.
    let whole = len & !(lanes - 1);
    if whole > 0 {
        kernel(level, Vectors { sources, target: to, count: whole, borrow: PhantomData });
    }
    if whole == len {
        return;
    }
    let (rest, mut last) = (&mut out[whole..], [E::default(); MAX_LANES]);
    for (operand, padded) in operands.iter().zip(&mut padded) {
        match operand {
            Operand::Slice(values) => padded[..rest.len()].copy_from_slice(&values[whole..len]),
            Operand::Scalar(_) => {}
            Operand::Output => padded[..rest.len()].copy_from_slice(rest),
        }
    }
    let sources = padded.each_ref().map(|padded| (padded.as_ptr(), 0));
    let target = last.as_mut_ptr();
    kernel(level, Vectors { sources, target, count: lanes, borrow: PhantomData });
    rest.copy_from_slice(&last[..rest.len()]);
}
