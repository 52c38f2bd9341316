//! Lets a step overwrite an operand that nothing reads afterwards.

use super::program::{Argument, Form, Program, Slot};

pub fn in_place(program: &mut Program) {
    let mut lifetimes = program.lifetimes();
    let mut renamed: Vec<usize> = (0..program.buffers.len()).collect();
    let rename = |renamed: &[usize], argument: &mut Argument| {
        if let Slot::Buffer(buffer) = &mut argument.slot {
            *buffer = renamed[*buffer];
        }
    };
    for (time, step) in program.steps.iter_mut().enumerate() {
        step.arguments.iter_mut().for_each(|argument| rename(&renamed, argument));
        if !step.kernel.works_in_place() {
            continue;
        }
        // Each element must be read by the step just before it is written, and in no other way.
        let lines_up = |argument: &Argument| {
            argument.form == Form::Aligned && argument.dtype == step.port.dtype
        };
        let reusable = |buffer: &usize| {
            let dies = lifetimes[*buffer].as_ref().is_some_and(|life| life.end == time + 1);
            let mut readers =
                step.arguments.iter().filter(|argument| argument.slot == Slot::Buffer(*buffer));
            dies && program.buffers[*buffer].bytes == step.port.bytes() && readers.all(lines_up)
        };
        let mut buffers = step.arguments.iter().filter_map(|argument| match argument.slot {
            Slot::Buffer(buffer) => Some(buffer),
            _ => None,
        });
        if let Some(buffer) = buffers.find(reusable) {
            lifetimes[buffer] = lifetimes[step.out].take();
            (renamed[step.out], step.out) = (buffer, buffer);
        }
    }
    program.outputs.iter_mut().for_each(|(_, argument)| rename(&renamed, argument));
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_faithful, conv, program_of};
    use crate::{DynTensor, Result};

    /// The steps that write over one of their arguments.
    fn overwriting(model: impl Fn(DynTensor) -> Result<DynTensor>) -> Vec<String> {
        assert_faithful(&[1, 4, 4, 4], &model);
        let steps = program_of(&[1, 4, 4, 4], model).steps.into_iter();
        let overwrites = |step: &super::super::program::Step| {
            step.arguments.iter().any(|argument| argument.slot == super::Slot::Buffer(step.out))
        };
        steps.filter(overwrites).map(|step| step.name).collect()
    }

    #[test]
    fn a_chain_shares_one_buffer_but_spares_the_input() {
        assert_eq!(overwriting(|x| x.exp()?.tanh().and_then(|y| &y * &y)), ["tanh", "mul"]);
    }

    #[test]
    fn what_is_read_later_is_kept() {
        assert_eq!(overwriting(|x| x.exp().and_then(|y| y.clone().tanh()? - y)), ["sub"]);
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
