//! Each step as a function of its own, which bounds the stack and lets a run pause between them.

use std::fmt::Write;
use std::ops::Range;

use super::ports::flattened;
use super::weights::Weights;
use super::{comment, push_line, refuse};
use crate::Result;
use crate::graph::trace::numbered;
use crate::plan::program::{Program, Step, Target, Work};
use crate::plan::summary::StepSummary;
use crate::runtime::call::{Argument, Failure, Form, Slot};
use crate::runtime::source::Source;

pub struct Steps<'a> {
    pub program: &'a Program,
    pub weights: &'a mut Weights,
    /// What each function returns, after its arrow.
    pub outcome: &'a str,
    /// Their functions, and apart from those their constants.
    pub functions: String,
    pub constants: String,
    /// For each that takes scratch, where that ends. It depends on the CPU which the code is built for.
    pub ends: Vec<String>,
}

impl Steps<'_> {
    fn argument(
        &mut self,
        step: &Step,
        &Argument { slot, offset, element, form }: &Argument,
    ) -> String {
        let range = |bytes: Range<usize>| bytes.start + offset..bytes.end;
        let get =
            |place: &str, bytes| format!("{place}.get::<{}>({:?})", element.name, range(bytes));
        let within = |memory: &str, bytes: String| {
            format!("rt::slice_of::<{}>(&{memory}[{bytes}])", element.name)
        };
        let slice = match (slot, step.out) {
            _ if slot == step.out => return "rt::Operand::Output".to_owned(),
            (Slot::Buffer(_), Slot::Buffer(_))
            | (Slot::State(_), Slot::State(_) | Slot::States(..)) => {
                get("rest", self.program.range(slot))
            }
            (Slot::Buffer(_), _) => {
                within("arena", format!("{:?}", range(self.program.range(slot))))
            }
            (Slot::State(_) | Slot::States(..), _) => {
                within("state", format!("{:?}", range(self.program.range(slot))))
            }
            (Slot::Constant(constant), _) => get(
                self.weights.name(),
                self.weights.constant(constant, &self.program.constants[constant], element.word),
            ),
            (Slot::Input(input), _) => {
                within(&numbered("input", input, self.program.inputs.len()), format!("{offset}.."))
            }
            (Slot::Absent, _) => "&[]".to_owned(),
        };
        match form {
            Form::Slice => slice,
            Form::Aligned | Form::Strided => format!("rt::Operand::Slice({slice})"),
            Form::Repeated => format!("rt::Operand::Scalar({slice}[0])"),
        }
    }

    /// The statements that give names to the memories that `step` uses.
    fn memories(&self, step: &Step, is_first: bool) -> String {
        let (program, mut code) = (self.program, String::new());
        let uses = |is_it: &dyn Fn(Slot) -> bool| {
            is_it(step.out) || step.arguments.iter().any(|own| is_it(own.slot))
        };
        if is_first && program.lengths.is_some() {
            push_line!(code, "    rt::check_length(run.length, [MIN_LENGTH, MAX_LENGTH])?;");
        }
        let settings = [
            (program.lengths.is_some(), "length: run.length, "),
            (matches!(program.target, Target::Portable(own) if own.compact), "compact: true, "),
        ];
        match String::from_iter(settings.iter().filter(|own| own.0).map(|own| own.1)) {
            own if own.is_empty() => push_line!(code, "    let context = rt::Context::detect();"),
            own => push_line!(
                code,
                "    let context = rt::Context {{ {own}..rt::Context::detect() }};"
            ),
        }
        if uses(&Slot::is_state) {
            push_line!(code, "    let state = run.state.0.0.as_mut_slice();");
        }
        for (index, ty) in program
            .inputs
            .iter()
            .enumerate()
            .filter(|&(index, _)| uses(&|slot| slot == Slot::Input(index)))
        {
            let name = numbered("input", index, program.inputs.len());
            push_line!(code, "    let {name} = {};", flattened(ty, &format!("run.{name}")));
        }
        code
    }

    /// Adds the function of this number. The arena is free from `top` on.
    pub fn push(&mut self, index: usize, step: &Step, top: usize) -> Result<()> {
        let (name, inputs) = (&step.about.name, StepSummary::of(step).input_shapes());
        let (call, source) = match &step.work {
            Work::Kernel(call) => {
                (call, call.source.as_ref().expect("the program is portable").source())
            }
            Work::Eager { operands, .. } => {
                let dtype = operands[0].dtype;
                return refuse(format!(
                    "`{name}` of {inputs} in {dtype} has no planned step, so it runs only on a host"
                ));
            }
        };
        let (about, mut body) = (
            format!("{}: {inputs} to {:?}", comment(name), step.ty.sizes),
            self.memories(step, index == 0),
        );
        push_line!(
            self.constants,
            "\n// {about}\n#[allow(dead_code, clippy::approx_constant, clippy::unreadable_literal)]\nconst STEP_{index}: &rt::{} = &{source};",
            call.kind
        );
        let own =
            if self.weights.is_replaceable { "step".to_owned() } else { format!("STEP_{index}") };
        // The fingerprint is of the functions, which so have all that replaceable weights must agree on.
        if self.weights.is_replaceable {
            push_line!(
                body,
                "    let step = &{};",
                self.weights.take_numbers(&source).unwrap_or(source).replace('\n', "\n    ")
            );
        }
        let mut arguments: Vec<_> =
            step.arguments.iter().map(|argument| self.argument(step, argument)).collect();
        if call.is_variadic {
            arguments = vec![format!("&[{}]", arguments.join(", "))];
        }
        let (memory, range) =
            (if step.out.is_state() { "state" } else { "arena" }, self.program.range(step.out));
        let reads = |word: &str| arguments.iter().any(|own| own.contains(word));
        let (rest, arena) = (
            if reads("rest.") { "rest" } else { "_" },
            if memory == "arena" || reads("&arena[") { "arena" } else { "_" },
        );
        if body.contains("weights.0") || reads("weights.0") {
            body.insert_str(0, "    let weights = run.weights;\n");
        }
        if call.scratch_bytes.is_some() {
            push_line!(body, "    let ({arena}, scratch) = run.arena.0.0.split_at_mut({});", top);
            arguments.push("scratch".to_owned());
            self.ends.push(if top == 0 {
                format!("STEP_{index}.scratch_bytes()")
            } else {
                format!("{top} + STEP_{index}.scratch_bytes()")
            });
        } else if arena == "arena" {
            push_line!(body, "    let arena = run.arena.0.0.as_mut_slice();");
        }
        let arguments: String = arguments.iter().map(|own| format!("        {own},\n")).collect();
        let check = match (step.failure, call.failure) {
            (_, Failure::Never) => "",
            (Failure::Never, _) => ".ok()",
            _ => "?",
        };
        push_line!(
            body,
            "    let (out, {rest}) = rt::split::<{}>({memory}, {range:?});",
            call.output.name
        );
        match step.prefix {
            None => push_line!(
                body,
                "    {own}.run(\n        context,\n{arguments}        out,\n    ){check};"
            ),
            Some(prefix) => push_line!(
                body,
                "    let prefix = {};\n    for part in prefix.parts(context.length, out.len()) {{\n        {own}.run(\n            rt::Context {{ start: part.start, ..context }},\n{}            &mut out[part],\n        ){check};\n    }}",
                prefix.source().replace('\n', "\n    "),
                arguments.replace("        ", "            ")
            ),
        }
        let (outcome, end) =
            (self.outcome, if self.outcome.is_empty() { "" } else { "    Ok(())\n" });
        push_line!(
            self.functions,
            "\n// {about}\n#[allow(clippy::pedantic, clippy::approx_constant)]\nfn step_{index}(run: &mut Run<'_, '_>){outcome} {{\n{body}{end}}}"
        );
        Ok(())
    }
}
