//! The steps of the ops on signals.

use super::Lowering;
use super::layout::{Located, Place};
use crate::graph::ir::signal::roles;
use crate::graph::{Node, Op, TensorType};
use crate::ops::signal::frames::Frames;
use crate::ops::signal::micro::MicroOp;
use crate::plan::program::{About, Target};
use crate::runtime::{Fft, FilterBank, OverlapAdd, Transform};
use crate::tensor::Axes;
use crate::{Complex, Result};

impl Lowering<'_> {
    pub(super) fn signal(
        &mut self,
        node: &Node,
        operands: &[Located],
        ty: TensorType,
        mut about: About,
    ) -> Result<Located> {
        let (x, sizes) = (&operands[0], operands[0].sizes());
        let (last, order) = (sizes[sizes.len() - 1], Axes::in_order(ty.sizes.len()));
        if let Op::Frames { len, hop } = node.op {
            return Ok(x.with_layout(Frames { len, hop }.of(&x.layout)));
        }
        if ty.len() == 0 {
            return self.allocate(ty, &order);
        }
        about.inputs.truncate(1);
        let from = self.optional(Some(x))?;
        let call = match node.op {
            Op::Fft { transform, len } => {
                // A microcontroller has no room for a row in each lane.
                let rows = if let Target::Host(_) = self.program.target {
                    x.layout.len() / last
                } else {
                    1
                };
                let step = Fft::new(transform, len, rows);
                self.store.budget.check(step.scratch_bytes().saturating_mul(4))?;
                let table = self.numbers(&step.table())?;
                match transform {
                    Transform::Real => step.bind::<f32, Complex<f32>>(from.slice(), table),
                    Transform::InverseReal => step.bind::<Complex<f32>, f32>(from.slice(), table),
                    _ => step.bind::<Complex<f32>, Complex<f32>>(from.slice(), table),
                }
            }
            Op::OverlapAdd { hop } => OverlapAdd { frames: sizes[sizes.len() - 2], len: last, hop }
                .bind(from.slice(), self.optional(operands.get(1))?.slice()),
            Op::FilterBank { log } => {
                let step = FilterBank { bins: last, filters: operands[1].sizes()[0] };
                let ((bands, weights), log) = (
                    step.bands(&self.values(&operands[1])?),
                    Vec::from_iter(log.into_iter().flatten().map(|own| own as f32)),
                );
                about.multiply_adds = weights.len().saturating_mul(ty.len() / step.filters);
                step.bind(
                    from.slice(),
                    self.numbers(&bands)?,
                    self.numbers(&weights)?,
                    self.numbers(&log)?,
                )
            }
            Op::Signal { op, len } => {
                let (step, mut places) = (MicroOp { op, len }.step(sizes), [Place::ABSENT; 2]);
                for (place, role) in places.iter_mut().zip(roles(op)) {
                    *place = self.optional(role.map(|at| &operands[at]))?;
                }
                macro_rules! with_word {
                    ($dtype:expr, |$name:ident| $code:expr) => {
                        crate::tensor::with_element!(
                            $dtype,
                            [(I16, i16), (I32, i32), (I64, i64)],
                            |$name| $code
                        )
                    };
                }
                with_word!(x.dtype, |T| with_word!(ty.dtype, |U| step.bind::<T, U>(
                    from.slice(),
                    places[0].slice(),
                    places[1].slice()
                )))
            }
            _ => unreachable!("only an op on signals comes here"),
        };
        self.compute(call, about, ty, &order)
    }
}
