//! Keeps rounding errors from pushing an operand out of its function's domain, where a finite result would become
//! infinite or NaN.

use super::{Calibration, Structure};
use crate::graph::passes::Rewrite;
use crate::graph::{Builder, Node, Op, Origin, ValueId};
use crate::runtime::{Binary, Comparison, Unary};
use crate::tensor::{Array, Scalar};
use crate::{DType, Result};

/// A divisor that is this many times smaller than any that was seen is taken for a rounding error.
const FAR_BELOW: f32 = 65_536.0;

/// A comparison with a number that an operand must meet.
type Bound = (Comparison, f32);

/// Which operand of `node` has a domain, and its bounds.
fn domain(structure: &Structure<'_>, node: &Node) -> Option<(usize, &'static [Bound])> {
    use Comparison::{Ge, Gt, Le, Lt, Ne};
    Some(match node.op {
        Op::Unary { function } => (
            0,
            match function {
                Unary::Ln | Unary::Log2 | Unary::Log10 | Unary::Rsqrt => &[(Gt, 0.0)],
                Unary::Sqrt => &[(Ge, 0.0)],
                Unary::Recip => &[(Ne, 0.0)],
                Unary::Ln1p => &[(Gt, -1.0)],
                Unary::Acosh => &[(Ge, 1.0)],
                Unary::Asin | Unary::Acos => &[(Ge, -1.0), (Le, 1.0)],
                Unary::Atanh => &[(Gt, -1.0), (Lt, 1.0)],
                Unary::Logit => &[(Gt, 0.0), (Lt, 1.0)],
                Unary::Ln1mExp => &[(Lt, 0.0)],
                _ => return None,
            },
        ),
        Op::Binary { function: Binary::Div } => (1, &[(Ne, 0.0)]),
        Op::Binary { function: Binary::Pow } => (
            0,
            match structure.graph.scalar(node.inputs[1]) {
                Some(power) if power.fract() == 0.0 => (power < 0.0).then_some(&[(Ne, 0.0)])?,
                Some(0.0..) => &[(Ge, 0.0)],
                _ => &[(Gt, 0.0)],
            },
        ),
        _ => return None,
    })
}

/// `value` in the shape of the new value `like`.
pub fn number(builder: &mut Builder, value: f32, like: ValueId) -> Result<ValueId> {
    let sizes = builder.graph.ty(like).sizes;
    builder.constant(&Array::repeat(DType::F32, Scalar::Float(value.into()), sizes)?)
}

/// The new value `x` plus a number, by a node that users do not see.
pub fn shifted(builder: &mut Builder, x: ValueId, offset: f32) -> Result<ValueId> {
    if offset == 0.0 {
        return Ok(x);
    }
    let inputs = [x, number(builder, offset, x)?];
    Ok(builder.node(Op::Binary { function: Binary::Add }, &inputs, &Origin::default())?[0])
}

/// Copies `node`. If its operand `is_inexact`, and kept a bound during calibration, what breaks that bound is replaced
/// by the nearest value that was seen.
pub fn guarded(
    rewrite: &mut Rewrite<'_>,
    (structure, calibration): (&Structure<'_>, Option<&Calibration>),
    node: &Node,
    is_inexact: &[bool],
) -> Result<ValueId> {
    let mut inputs = rewrite.inputs(node)?;
    if let Some((operand, bounds)) = domain(structure, node)
        && is_inexact[node.inputs[operand]]
        && let Some(seen) =
            calibration.and_then(|own| own.statistics[structure.key(node.inputs[operand])].as_ref())
    {
        let (builder, [low, high]) = (&mut rewrite.builder, seen.range_with_outliers);
        for &(comparison, end) in bounds {
            let (comparison, end, nearest) = match comparison {
                // A divisor may have a tiny floor of its own, which is as bad as zero.
                Comparison::Ne if low > 0.0 => (Comparison::Gt, low / FAR_BELOW, low),
                Comparison::Ne if high < 0.0 => (Comparison::Lt, high / FAR_BELOW, high),
                Comparison::Ne if seen.least_magnitude > 0.0 => {
                    (comparison, end, seen.least_magnitude)
                }
                Comparison::Gt if low > end => (comparison, end, low),
                Comparison::Lt if high < end => (comparison, end, high),
                Comparison::Ge if low >= end => (comparison, end, end),
                Comparison::Le if high <= end => (comparison, end, end),
                _ => continue,
            };
            let x = inputs[operand];
            let (end, nearest) = (number(builder, end, x)?, number(builder, nearest, x)?);
            let holds = builder.node(Op::Compare { comparison }, &[x, end], &Origin::default())?[0];
            inputs[operand] =
                builder.node(Op::Select {}, &[holds, x, nearest], &Origin::default())?[0];
        }
    }
    rewrite.copy_with(node, &inputs)
}
