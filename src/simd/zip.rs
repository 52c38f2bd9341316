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

    // What is left after the whole vectors is padded to one more, and goes through the same loop:
    // a second copy of `function` would double the code.
    let whole = len - len % V::LANES;
    let mut rests = [[V::Scalar::default(); MAX_LANES]; N];
    let mut last = [V::Scalar::default(); MAX_LANES];
    let (mut target, mut count) = (to, whole);
    loop {
        let mut at = 0;
        while at < count {
            let mut values = [V::zero(token); N];
            for (value, (from, step)) in values.iter_mut().zip(sources) {
                // SAFETY: a source has `count` numbers if its step is 1, and a vector if it is 0.
                *value =
                    V::load(token, unsafe { slice::from_raw_parts(from.add(at * step), V::LANES) });
            }
            // SAFETY: `target` has `count` numbers, and the slices that were read are gone.
            function(values).store(unsafe { slice::from_raw_parts_mut(target.add(at), V::LANES) });
            at += V::LANES;
        }
        if whole == len {
            return;
        }
        if target != to {
            return V::load(token, &last).store_some(&mut out[whole..]);
        }
        for (rest, source) in rests.iter_mut().zip(&mut sources).filter(|(_, (_, step))| *step == 1)
        {
            // SAFETY: this source has `len` numbers.
            V::load_some(token, unsafe { slice::from_raw_parts(source.0.add(whole), len - whole) })
                .store(rest);
            source.0 = rest.as_ptr();
        }
        (target, count) = (last.as_mut_ptr(), V::LANES);
    }
}
