//! Lets a step overwrite an operand that nothing reads afterwards.

use crate::plan::program::{Program, Step};
use crate::runtime::call::{Form, Slot};

/// Whether `step` reads each element of `slot` just before it writes its own, and in no other way.
pub fn lines_up(step: &Step, slot: Slot) -> bool {
    let mut readers = step.arguments.iter().filter(|argument| argument.slot == slot);
    step.call().is_some_and(|call| {
        call.in_place
            && readers
                .all(|own| (own.form, own.element, own.offset) == (Form::Aligned, call.output, 0))
    })
}

pub fn in_place(program: &mut Program) {
    let mut lifetimes = program.lifetimes();
    let mut renamed: Vec<usize> = (0..program.buffers.len()).collect();
    for (time, step) in program.steps.iter_mut().enumerate() {
        for slot in step
            .arguments
            .iter_mut()
            .map(|own| &mut own.slot)
            .chain(step.guard.as_mut().map(|own| &mut own.slot))
        {
            if let Slot::Buffer(buffer) = slot {
                *buffer = renamed[*buffer];
            }
        }
        let Slot::Buffer(out) = step.out else { continue };
        // An earlier pass may have put a buffer in the place of this one, or had this step write over an operand.
        step.out = Slot::Buffer(renamed[out]);
        if renamed[out] != out || step.arguments.iter().any(|own| own.slot == step.out) {
            continue;
        }
        let reusable = |&buffer: &usize| {
            let dies = lifetimes[buffer].as_ref().is_some_and(|life| life.end == time + 1);
            dies && program.buffers[buffer].bytes == step.ty.bytes()
                && lines_up(step, Slot::Buffer(buffer))
        };
        let mut buffers = step.arguments.iter().filter_map(|argument| match argument.slot {
            Slot::Buffer(buffer) => Some(buffer),
            _ => None,
        });
        if let Some(buffer) = buffers.find(reusable) {
            lifetimes[buffer] = lifetimes[out].take();
            (renamed[out], step.out) = (buffer, Slot::Buffer(buffer));
        }
    }
    program.outputs.iter_mut().for_each(|output| output.buffer = renamed[output.buffer]);
}

#[cfg(test)]
mod tests {
    use crate::plan::program::Step;
    use crate::plan::testing::{checked, conv};
    use crate::{DynTensor, Result};

    /// The steps that write over one of their arguments.
    fn overwriting(model: impl Fn(DynTensor) -> Result<DynTensor>) -> Vec<String> {
        let plan = checked(&[1, 4, 4, 4], model);
        let overwrites =
            |step: &&Step| step.arguments.iter().any(|argument| argument.slot == step.out);
        plan.executor
            .program
            .steps
            .iter()
            .filter(overwrites)
            .map(|step| step.about.name.clone())
            .collect()
    }

    #[test]
    fn a_buffer_is_overwritten_but_the_input_is_not() {
        assert_eq!(
            overwriting(|x| x.exp()?.softmax(-1)?.tanh().and_then(|y| &y * &y)),
            ["tanh + mul"]
        );
    }

    #[test]
    fn what_is_read_later_is_kept() {
        assert_eq!(
            overwriting(|x| x.softmax(-1).and_then(|y| y.clone().tanh()?.softmax(-1)? - y)),
            ["sub"]
        );
    }

    #[test]
    fn an_operand_that_is_also_read_out_of_step_is_kept() {
        let corner = |y: &DynTensor| y.flatten()?.select(0, 0);
        assert_eq!(overwriting(|x| x.exp().and_then(|y| &y / corner(&y)?)), [""; 0]);
        assert_eq!(overwriting(|x| conv(&x, 4, 1).and_then(|y| conv(&y, 4, 4)? + y)), [""; 0]);
    }

    #[test]
    fn a_layer_adds_onto_its_residual() {
        assert_eq!(
            overwriting(|x| conv(&x, 4, 1).and_then(|y| conv(&y, 4, 1)? + y)),
            ["conv + add"]
        );
    }
}
