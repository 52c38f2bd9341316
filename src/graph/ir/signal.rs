//! The types of the ops on signals.

use super::infer::Operands;
use super::{Op, TensorType};
use crate::DType::{self, ComplexF32, ComplexF64, F32, F64, I16, I32, I64};
use crate::Result;
use crate::kernels::tflite::signal::GAINS;
use crate::runtime::{Signal, Transform};
use crate::shape::MAX_RANK;

/// The most samples of a transform, and bins of a filter bank.
const LONGEST: usize = 1 << 28;

pub(super) fn output(check: &Operands<'_>) -> Result<TensorType> {
    let (operands, x) = (check.1, check.1[0]);
    let (rank, last) = (x.sizes.len(), x.sizes.last().copied().unwrap_or(0));
    check.need(last > 0, "its last axis must have at least one item")?;
    let ending_in = |dtype, len| TensorType { dtype, sizes: x.sizes.ending_in(&[len]) };
    Ok(match *check.0 {
        Op::Fft { transform, len } => {
            let (real, bins) = (x.dtype.part(), len / 2 + 1);
            let complex = if real == F32 { ComplexF32 } else { ComplexF64 };
            let (from, to) = match transform {
                Transform::Forward | Transform::Inverse => ((complex, len), (complex, len)),
                Transform::Real => ((real, len), (complex, bins)),
                Transform::InverseReal => ((complex, bins), (real, len)),
            };
            check.types(matches!(real, F32 | F64) && x.dtype == from.0)?;
            check.need((1..=LONGEST).contains(&len), "it takes from 1 to 2^28 samples")?;
            check
                .need(last == from.1, &format!("{len} samples need an axis of size {}", from.1))?;
            ending_in(to.0, to.1)
        }
        Op::Frames { len, hop } => {
            check.need(rank < MAX_RANK, "a tensor has at most 6 axes")?;
            check.need(hop > 0 && len > 0, "a frame's length and the hop must be at least 1")?;
            check.need(
                len <= last,
                &format!("a frame of {len} samples is longer than the signal"),
            )?;
            x.with_sizes(x.sizes.ending_in(&[(last - len) / hop + 1]).followed_by(&[len]))
        }
        Op::OverlapAdd { hop } => {
            check.floats()?;
            check.need(
                rank >= 2 && x.sizes[rank - 2] > 0 && hop > 0,
                "it needs at least one frame, and a hop of at least 1",
            )?;
            check.shapes(operands.get(1).is_none_or(|weights| *weights.sizes == [last]))?;
            let samples = (x.sizes[rank - 2] - 1).saturating_mul(hop).saturating_add(last);
            x.with_sizes(x.sizes.without(rank - 1).ending_in(&[samples]))
        }
        Op::FilterBank { .. } => {
            check.floats()?;
            check
                .shapes(matches!(*operands[1].sizes, [(1..), bins @ ..=LONGEST] if bins == last))?;
            ending_in(x.dtype, operands[1].sizes[0])
        }
        Op::Signal { op, len } => ending_in(micro_output(check, op, len)?, len),
        _ => unreachable!("only an op on signals is asked"),
    })
}

/// The places of its other operand for each frame, and of its table.
pub fn roles(op: Signal) -> [Option<usize>; 2] {
    use Signal::*;
    match op {
        Headroom { .. } | Energy { .. } => [None, None],
        ShiftLeft | SquareRoot | NoiseEstimate(_) | SpectralSubtraction(_) => [Some(1), None],
        Window { .. } | Rfft | FilterBank | Log { .. } => [None, Some(1)],
        Pcan { .. } => [Some(1), Some(2)],
    }
}

fn micro_output(check: &Operands<'_>, op: Signal, len: usize) -> Result<DType> {
    use Signal::*;
    let (operands, x, [other, table]) = (check.1, check.1[0], roles(op));
    let (rank, last) = (x.sizes.len(), x.sizes[x.sizes.len() - 1]);
    check.need(
        operands.len() == 1 + other.max(table).unwrap_or(0),
        "it has the wrong number of operands",
    )?;
    let (other, table) = (other.map(|at| operands[at]), table.map(|at| operands[at]));
    check.types(
        other.is_none_or(|own| own.dtype == I32)
            && table.is_none_or(|own| own.dtype == I16 && own.sizes.len() == 1),
    )?;
    let (entries, samples) = (table.map_or(0, |own| own.len()), len.saturating_sub(2));
    let (types, fits, shift) = match op {
        Window { shift } => ((I16, I16), (len, entries) == (last, last), shift),
        Headroom { .. } => ((I16, I32), len == 1, 0),
        ShiftLeft => ((I16, I16), len == last, 0),
        Rfft => (
            (I16, I16),
            samples.is_power_of_two()
                && (4..=LONGEST).contains(&samples)
                && entries == samples / 2 * 3,
            0,
        ),
        Energy { .. } => ((I16, I32), len.checked_mul(2) == Some(last), 0),
        FilterBank => ((I32, I64), len > 0, 0),
        SquareRoot => ((I64, I32), len == last, 0),
        NoiseEstimate(own) | SpectralSubtraction(own) => {
            ((I32, I32), len == last, own.bits.max(own.extra_bits))
        }
        Pcan { shift } => ((I32, I32), (len, entries) == (last, GAINS), shift),
        Log { shift, .. } => ((I32, I16), (len, entries) == (last, 129), shift),
    };
    check.types(x.dtype == types.0).and(check.need(shift < 32, "a shift is over 31"))?;
    let beside = other.is_none_or(|own| match op {
        ShiftLeft | SquareRoot => own.sizes == x.sizes.ending_in(&[1]),
        NoiseEstimate(_) => rank >= 2 && own.sizes == x.sizes.without(rank - 2),
        _ => own.sizes == x.sizes,
    });
    check.shapes(fits && beside).map(|()| types.1)
}
