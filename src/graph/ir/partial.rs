//! The types of the ops that use only a part of an axis.

use super::infer::Operands;
use super::{Op, TensorType};
use crate::DType::{F32, F64, I64};
use crate::Result;
use crate::runtime::Surround;
use crate::tensor::Axes;

pub(super) fn output(check: &Operands<'_>) -> Result<TensorType> {
    let (operands, x, count) =
        (check.1, check.1[0], TensorType { dtype: I64, sizes: Axes::default() });
    let counts = |all: &[TensorType]| {
        check.need(all.iter().all(|own| *own == count), "a count must be one i64")
    };
    let blocks = |axis, size: usize| {
        check.need(
            size > 0 && check.axis(axis)?.is_multiple_of(size),
            "its size does not divide the axis",
        )
    };
    match *check.0 {
        Op::Length { .. } => return Ok(count),
        Op::Bounded { axis, size, .. } => blocks(axis, size)?,
        Op::PadStart { mode: Surround::Circular, .. }
        | Op::PadEnd { mode: Surround::Circular, .. } => {
            check.need(false, "it cannot be circular")?
        }
        Op::PadStart { axis, .. } => check.axis(axis).and(counts(&operands[1..]))?,
        Op::PadEnd { axis, size, .. } => blocks(axis, size).and(counts(&operands[1..]))?,
        Op::Append { axis } => {
            let new = operands[1];
            check.axis(axis).and(counts(&operands[2..])).and(check.types(new.dtype == x.dtype))?;
            check.shapes(
                new.sizes.len() == x.sizes.len()
                    && new.sizes.without(axis) == x.sizes.without(axis),
            )?;
        }
        Op::PartialAttention { .. } => {
            let (rank, [keys, values]) = (x.sizes.len(), [operands[1].sizes, operands[2].sizes]);
            let mut floats = operands[..3].iter().chain(operands.get(5));
            check
                .types(matches!(x.dtype, F32 | F64) && floats.all(|own| own.dtype == x.dtype))
                .and(counts(&operands[3..5]))?;
            check.shapes(
                rank >= 2
                    && keys.len() == rank
                    && values.len() == rank
                    && operands.iter().all(|own| own.len() > 0),
            )?;
            check.shapes(
                keys[rank - 1] == x.sizes[rank - 1] && keys[..rank - 1] == values[..rank - 1],
            )?;
            let fits = |axis: usize| {
                keys[axis] == x.sizes[axis]
                    || axis == rank - 3 && x.sizes[axis].is_multiple_of(keys[axis])
            };
            check.shapes(
                (0..rank - 2).all(fits)
                    && operands
                        .get(5)
                        .is_none_or(|bias| bias.sizes == x.sizes.ending_in(&[keys[rank - 2]])),
            )?;
            return Ok(x.with_sizes(x.sizes.ending_in(&[values[rank - 1]])));
        }
        _ => unreachable!("only such an op is asked"),
    }
    Ok(x)
}
