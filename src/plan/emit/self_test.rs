//! The function that compares a device's results with this computer's.

use super::ports::{flattened, nested};
use super::weights::Weights;
use crate::DType;
use crate::graph::trace::numbered;
use crate::plan::program::Program;

/// The row-major bytes of each input and of each output.
pub struct Recording {
    pub inputs: Vec<Vec<u8>>,
    pub outputs: Vec<Vec<u8>>,
}

pub fn definition(
    program: &Program,
    recording: &Recording,
    can_fail: bool,
    weights: &mut Weights,
) -> String {
    // Not all CPUs round floats alike, and a float that is then quantized may land on the next integer.
    let is_mixed = program.is_quantized
        && program
            .steps
            .iter()
            .any(|step| step.ty.dtype.is_float() && step.about.name != "dequantize");
    let share = if is_mixed { 0.02 } else { 1e-4 };
    let mut stored = |bytes: &[u8], dtype: DType| {
        format!("{}.get::<u8>({:?})", weights.name(), weights.push(bytes, dtype.part().size()))
    };
    let inputs = Vec::from_iter(
        program
            .inputs
            .iter()
            .zip(&recording.inputs)
            .map(|(ty, bytes)| nested(ty, &stored(bytes, ty.dtype))),
    );
    let names = Vec::from_iter(
        (0..program.outputs.len()).map(|index| numbered("output", index, program.outputs.len())),
    );
    let checks = Vec::from_iter(program.outputs.iter().zip(&recording.outputs).zip(&names).map(
        |((own, bytes), name)| {
            let (found, expected) = (flattened(&own.ty, name), stored(bytes, own.ty.dtype));
            match own.ty.dtype.part() {
                DType::F32 => format!(
                    "rt::blob::is_near(rt::slice_of({found}), rt::slice_of({expected}), {share:?})"
                ),
                _ => format!("{found} == {expected}"),
            }
        },
    ));
    let (mut parameters, mut arguments, mut reset) = (String::new(), String::new(), "");
    if !program.states.is_empty() {
        (parameters, arguments) = (", state: &mut State".to_owned(), ", state".to_owned());
        reset = if weights.is_replaceable {
            "    state.reset(weights);\n"
        } else {
            "    state.reset();\n"
        };
    }
    if weights.is_replaceable {
        (parameters, arguments) = (parameters + ", weights: Weights<'_>", arguments + ", weights");
    }
    if program.input_buffers.is_empty() {
        arguments.extend(inputs.iter().map(|own| format!(", {own}")));
    } else {
        let names =
            Vec::from_iter((0..inputs.len()).map(|index| numbered("input", index, inputs.len())));
        let copies = String::from_iter(
            names.iter().zip(&inputs).map(|(name, own)| format!(" {name}.clone_from({own});")),
        );
        arguments += &format!(", |{}| {{{copies} }}", names.join(", "));
    }
    arguments.extend(program.lengths.iter().map(|_| ", MAX_LENGTH"));
    let (outputs, checks) = (super::one_or_tuple(names), checks.join("\n        && "));
    let judged = match can_fail {
        true => format!("let passes = run(arena{arguments}).is_ok_and(|{outputs}| {checks});"),
        false => format!("let {outputs} = run(arena{arguments});\n    let passes = {checks};"),
    };
    format!(
        "\n/// Whether a run on a recorded input gives the outputs of the computer that emitted this. It resets any state.\n\
         #[allow(dead_code, clippy::let_and_return, clippy::pedantic)]\n#[must_use]\n\
         pub fn self_test(arena: &mut Arena{parameters}) -> bool {{\n{reset}    {judged}\n{reset}    passes\n}}\n"
    )
}
