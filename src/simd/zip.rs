//! The loop under every elementwise kernel.

use core::slice;

use super::{MAX_LANES, Vector};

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

/// Fills `out` with `function` of the operands.
///
/// Every kind of operand becomes a pointer and a step, so that one loop serves all combinations.
#[inline(always)]
pub fn zip<V: Vector, const N: usize>(
    token: V::Token,
    operands: [Operand<'_, V::Scalar>; N],
    out: &mut [V::Scalar],
    function: impl Fn([V; N]) -> V,
) {
    let (len, to) = (out.len(), out.as_mut_ptr());
    let mut repeated = [[V::Scalar::default(); MAX_LANES]; N];
    for (operand, lanes) in operands.iter().zip(&mut repeated) {
        if let Operand::Scalar(value) = operand {
            lanes.fill(*value);
        }
    }
    let mut sources = [(to.cast_const(), 1); N];
    for index in 0..N {
        match operands[index] {
            Operand::Slice(values) => sources[index].0 = values[..len].as_ptr(),
            Operand::Scalar(_) => sources[index] = (repeated[index].as_ptr(), 0),
            Operand::Output => {}
        }
    }

    macro_rules! step {
        ($at:expr, $count:expr) => {{
            let mut values = [V::zero(token); N];
            for (value, (from, step)) in values.iter_mut().zip(sources) {
                // SAFETY: `at + count <= len` and `count <= MAX_LANES`. A source has `len` numbers
                // if its step is 1, and `MAX_LANES` if it is 0.
                *value = V::load_some(token, unsafe {
                    slice::from_raw_parts(from.add($at * step), $count)
                });
            }
            // SAFETY: the range is within `out`, and the slices that were read are gone.
            function(values).store_some(unsafe { slice::from_raw_parts_mut(to.add($at), $count) });
        }};
    }
    let whole = len - len % V::LANES;
    let mut at = 0;
    while at < whole {
        step!(at, V::LANES);
        at += V::LANES;
    }
    if whole < len {
        step!(whole, len - whole);
    }
}
