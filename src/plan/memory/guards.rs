//! Lets a host skip the steps whose results only one side of a choice reads, when one truth value makes that choice. An ONNX `If` is such a choice.

use crate::plan::program::{Guard, Program, Role};
use crate::runtime::call::{Failure, Slot};

/// When a buffer is read.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Never,
    If(Guard),
    Always,
}

pub fn attach(program: &mut Program) {
    let (mut needs, mut written) =
        (vec![Need::Never; program.buffers.len()], vec![usize::MAX; program.buffers.len()]);
    program.outputs.iter().for_each(|own| needs[own.buffer] = Need::Always);
    for (time, step) in program.steps.iter().enumerate() {
        if let Slot::Buffer(buffer) = step.out {
            written[buffer] = time;
        }
    }
    for (time, step) in program.steps.iter_mut().enumerate().rev() {
        let is_known = |guard: &Guard| {
            if let Slot::Buffer(buffer) = guard.slot {
                written[buffer] < time
            } else {
                !matches!(guard.slot, Slot::State(_))
            }
        };
        step.guard = match step.out {
            Slot::Buffer(buffer) if step.failure == Failure::Never => match needs[buffer] {
                Need::If(guard) if is_known(&guard) => Some(guard),
                _ => None,
            },
            _ => None,
        };
        let own = step.guard.map_or(Need::Always, Need::If);
        let sides = step.arguments.iter().enumerate().map(|(index, argument)| {
            match (step.about.role, index, own) {
                (Role::Choice(guard), 1 | 2, Need::Always) => {
                    (argument.slot, Need::If(Guard { holds: index == 1, ..guard }))
                }
                _ => (argument.slot, own),
            }
        });
        for (slot, need) in sides.chain(step.guard.map(|guard| (guard.slot, Need::Always))) {
            if let Slot::Buffer(buffer) = slot {
                needs[buffer] =
                    if [Need::Never, need].contains(&needs[buffer]) { need } else { Need::Always };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::testing::{checked, conv};

    #[test]
    fn only_what_one_side_reads_is_skipped() {
        for limit in [-1e9, 1e9] {
            let plan = checked(&[1, 4, 5, 5], |x| {
                let (condition, shared) =
                    (x.sum()?.gt(&crate::DynTensor::full(&[], limit)?)?, conv(&x, 4, 1)?);
                let (yes, no) = (conv(&shared.softmax(1)?, 4, 4)?, shared.softmax(2)?);
                condition.choose(&yes, &no)
            });
            let steps = plan.executor.program.steps.iter();
            let guarded = Vec::from_iter(
                steps
                    .filter_map(|own| Some((own.about.name.as_str(), own.guard?.holds)))
                    .filter(|own| own.0 != "copy"),
            );
            assert_eq!(
                guarded,
                [("softmax", true), ("depthwise", true), ("softmax", false)],
                "{}",
                plan.summary()
            );
        }
    }
}
