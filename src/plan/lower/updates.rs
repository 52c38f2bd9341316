//! The steps that end a training step, and move each weight where it lies.

use super::gemm::Epilogue;
use super::layout::{Home, Located};
use super::{Lowering, about};
use crate::graph::TensorType;
use crate::graph::train::{Settings, TrainingGraph};
use crate::plan::program::{About, Role};
use crate::runtime::Update;
use crate::runtime::call::Slot;
use crate::tensor::{Axes, Layout};
use crate::{DType, Result};

/// A gradient that is kept as two factors is computed in up to so many parts, of at least so many elements.
const MOST_PARTS: usize = 16;
const LEAST_PART: usize = 1 << 9;

impl Lowering<'_> {
    pub(super) fn update_weights(&mut self, step: &TrainingGraph) -> Result<()> {
        let mut outputs = Vec::new();
        for port in &step.graph.outputs[step.reported..] {
            let own = self.plain(port.value)?;
            // A weight may have moved by the time that it is read.
            let is_state = matches!(own.home, Home::Slot(Slot::State(_)));
            outputs.push(if is_state {
                self.copied("copy", &own, &own.layout.order())?
            } else {
                own
            });
        }
        let rate = self.plain(step.graph.inputs[step.graph.inputs.len() - 1].value)?;
        let [is_taken, scale, rate] = [
            self.optional(outputs.first())?,
            self.optional(outputs.get(1))?,
            self.optional(Some(&rate))?,
        ];
        let [first, second, third] = step.moments.map(|own| own.is_some());
        let has = [first, second, third, step.average_decay.is_some()];

        for update in &step.updates {
            let slot = Slot::States(
                update.state,
                update.state + 1 + has.iter().filter(|&&own| own).count(),
            );
            let layout = Layout::row_major(Axes::from_iter([self.program.range(slot).len()]))?;
            let (out, states) = (
                Located { home: Home::Slot(slot), layout, dtype: DType::U8 },
                &self.program.states[update.state..],
            );
            let (pitch, ty) = (states[1].range.start - states[0].range.start, states[0].ty());
            let name = step.graph.states[update.state].name.replacen("model/", "update ", 1);
            let apply = |lowering: &mut Self, gradient: Located, start: usize| {
                let (Settings { rate: rates, weight_decay, average_start }, len) =
                    (update.settings, gradient.layout.len());
                let average_decay = step.average_decay.unwrap_or(0.0);
                let own = Update {
                    rule: step.rule,
                    rate: rates,
                    weight_decay,
                    has,
                    average_decay,
                    average_start,
                    start,
                    len,
                    pitch,
                };
                let call = own.bind(
                    lowering.optional(Some(&gradient))?.slice(),
                    is_taken.slice(),
                    scale.slice(),
                    rate.slice(),
                );
                lowering.push(call, about(&name, &[gradient]), &out);
                Result::<_>::Ok(())
            };
            let [lhs, rhs] = match outputs
                [update.gradient.start - step.reported..update.gradient.end - step.reported]
            {
                [lhs, rhs] => [lhs, rhs],
                ref whole => {
                    apply(self, whole[0], 0)?;
                    continue;
                }
            };
            let (rows, columns) = (ty.sizes[0], ty.sizes[1]);
            // A whole number of microkernels.
            let height = rows
                .div_ceil(MOST_PARTS)
                .max(LEAST_PART.div_ceil(columns))
                .next_multiple_of(if rows > 12 { 6 } else { 4 });
            for first in (0..rows).step_by(height) {
                let lhs = lhs.with_layout(lhs.layout.narrowed(0, first, height.min(rows - first)));
                let part = TensorType {
                    dtype: DType::F32,
                    sizes: Axes::from_iter([lhs.sizes()[0], columns]),
                };
                let own = About {
                    multiply_adds: part.len().saturating_mul(lhs.sizes()[1]),
                    role: Role::Layer,
                    ..about("matmul", &[lhs, rhs])
                };
                let call = self.product([&lhs, &rhs], Epilogue::NONE)?;
                self.compute(call, own, part, &[0, 1])
                    .and_then(|part| apply(self, part, first * columns))?;
            }
        }
        Ok(())
    }
}
