//! The ops of spectrograms. A complex tensor gets one more axis, of its two parts.

use shapewise::plan::import::{Op, Step};
use shapewise::runtime::Transform;

use super::Attribute::Int;
use super::{Exporter, Name};
use crate::error::Outcome;

impl Exporter {
    /// `None` if `step` is none of them.
    pub(super) fn on_signals(&self, step: &Step) -> Outcome<Option<Name>> {
        let (value, result) = (step.inputs[0], step.outputs[0]);
        let input = |at: usize| self.get(step.inputs[at]);
        let widened = |x| self.op("Unsqueeze", &[x, self.list(&[value.sizes.len()])]);
        let part = |x, at| self.along("Gather", &[x, self.indices(&[], [at])], value.sizes.len());
        Ok(Some(match step.op {
            Op::Complex {} => {
                self.along("Concat", &[widened(input(0)?), widened(input(1)?)], value.sizes.len())
            }
            Op::ComplexPart { imaginary } => part(input(0)?, imaginary.into()),
            Op::Fft { transform, len } => {
                let mut x =
                    if transform == Transform::Real { widened(input(0)?) } else { input(0)? };
                let axis = value.sizes.len() - 1;
                // Few runtimes have the inverse of a one-sided transform, so it gets the bins that mirror these.
                if transform == Transform::InverseReal {
                    let sources = Vec::from_iter((0..len).map(|bin| bin.min(len - bin)));
                    let signs =
                        (0..len).flat_map(|bin| [1.0, if 2 * bin > len { -1.0 } else { 1.0 }]);
                    x = self.op(
                        "Mul",
                        &[
                            self.along("Gather", &[x, self.list(&sources)], axis),
                            self.floats(result.dtype, &[len, 2], signs)?,
                        ],
                    );
                }
                let is_inverse = matches!(transform, Transform::Inverse | Transform::InverseReal);
                let attributes = [
                    ("inverse", Int(is_inverse.into())),
                    ("onesided", Int((transform == Transform::Real).into())),
                ];
                // ONNX Runtime wants a batch.
                let sizes = [
                    value.sizes[..axis].iter().product(),
                    len,
                    if transform == Transform::Real { 1 } else { 2 },
                ];
                let y = self.reshape(
                    self.with("DFT", &[self.reshape(x, &sizes)], &attributes),
                    &[&*result.sizes, &[2]].concat(),
                );
                if transform == Transform::InverseReal { part(y, 0) } else { y }
            }
            Op::Frames { len, hop } => {
                let count = result.sizes[value.sizes.len() - 1];
                let starts =
                    self.indices(&[count, 1], (0..count).map(|frame| (frame * hop) as i64));
                let places = self.op("Add", &[starts, self.indices(&[len], 0..len as i64)]);
                self.along("Gather", &[input(0)?, places], value.sizes.len() - 1)
            }
            Op::FilterBank { log } => {
                let sums = self.op("MatMul", &[input(0)?, self.permute(input(1)?, &[1, 0])]);
                let Some([floor, offset]) = log else { return Ok(Some(sums)) };
                let least = self.op("Max", &[sums, self.number(value.dtype, floor)?]);
                self.op("Log", &[self.op("Add", &[least, self.number(value.dtype, offset)?])])
            }
            _ => return Ok(None),
        }))
    }
}
