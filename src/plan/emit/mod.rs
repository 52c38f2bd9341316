//! Writes a program as `no_std` Rust. Nothing in the result depends on this machine's CPU.

mod state;

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::io::Write as _;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::memory::ALIGNMENT;
use super::program::{Lengths, Program, Step, Work};
use super::summary::StepSummary;
use crate::graph::trace::numbered;
use crate::graph::{Graph, TensorType};
use crate::io::{atomic, build_inputs};
use crate::runtime::call::{Argument, Failure, Form, Slot};
use crate::runtime::source::Source;
use crate::{DType, Error, Result};

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::op("emit", &[], reason))
}

/// Where a build script writes. It also tells cargo which files to watch.
pub fn cargo_folder() -> Result<PathBuf> {
    let (Some(folder), Some(loaded)) = (std::env::var_os("OUT_DIR"), build_inputs::files()) else {
        return refuse("this is not a build script; `emit_to` writes to a folder of your choice");
    };
    for path in loaded {
        // Cargo reads one instruction per line.
        match path.to_str().filter(|path| !path.contains(['\n', '\r'])) {
            Some(path) => println!("cargo::rerun-if-changed={path}"),
            None => {
                return refuse(format!(
                    "cargo cannot watch the file {path:?}; give it a plainer name"
                ));
            }
        }
    }
    Ok(folder.into())
}

pub fn to_folder(program: &Program, graph: &Graph, folder: &Path, name: &str) -> Result<()> {
    if name.is_empty()
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return refuse(format!(
            "the name {name:?} may have only ASCII letters, digits, `_` and `-`"
        ));
    }
    if let Some(output) = program.outputs.iter().find(|output| output.ty.len() == 0) {
        return refuse(format!("an output of shape {:?} has no elements", output.ty.sizes));
    }
    let mut emitter = Emitter {
        program,
        weights: Vec::new(),
        stored: HashMap::new(),
        definitions: String::new(),
        body: String::new(),
        scratch: Vec::new(),
    };
    for (index, step) in program.steps.iter().flat_map(Step::parts).enumerate() {
        emitter.step(index, step)?;
    }
    let (initial, file) = (state::initial(program)?, format!("{name}.state"));
    let file = Some(file.as_str()).filter(|_| !initial.is_empty());
    let states: Vec<_> = graph.states.iter().map(|state| state.name.as_str()).collect();
    let state =
        if states.is_empty() { String::new() } else { state::definitions(program, &states, file) };
    let code = emitter.module(name, &(ports(graph) + &lengths(program) + &state));
    let files = [("weights", emitter.weights.as_slice()), ("rs", code.as_bytes())];
    for (extension, contents) in
        file.map(|_| ("state", initial.as_slice())).into_iter().chain(files)
    {
        let path = folder.join(format!("{name}.{extension}"));
        atomic::replace(&path, |file| file.write_all(contents)).map_err(Error::io(&path))?;
    }
    Ok(())
}

struct Emitter<'a> {
    program: &'a Program,
    /// Little-endian.
    weights: Vec<u8>,
    /// Where in `weights` each constant is, as numbers of each size.
    stored: HashMap<(usize, usize), Range<usize>>,
    definitions: String,
    body: String,
    /// What each step needs that takes scratch. That depends on the CPU which the code is built for.
    scratch: Vec<String>,
}

/// Appends a line to a string.
macro_rules! push_line {
    ($to:expr, $($format:tt)*) => { writeln!($to, $($format)*).expect("writing to a string cannot fail") };
}

fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::ComplexF32 => "::shapewise::Complex<f32>",
        DType::ComplexF64 => "::shapewise::Complex<f64>",
        other => other.name(),
    }
}

/// `[[f32; 10]; 1]` for the shape `[1, 10]`.
fn array_type(ty: &TensorType) -> String {
    ty.sizes
        .iter()
        .rev()
        .fold(type_name(ty.dtype).to_owned(), |inner, size| format!("[{inner}; {size}]"))
}

/// The bytes of the reference `name` to such an array.
fn flattened(ty: &TensorType, name: &str) -> String {
    match ty.sizes.len() {
        0 => format!("rt::bytes_of(::core::slice::from_ref({name}))"),
        rank => format!("rt::bytes_of({name}{})", ".as_flattened()".repeat(rank - 1)),
    }
}

/// A reference to such an array, from its `bytes`.
fn nested(ty: &TensorType, bytes: &str) -> String {
    let chunks: String =
        ty.sizes.iter().rev().map(|size| format!(".as_chunks::<{size}>().0")).collect();
    format!("&rt::values_of::<{}>({bytes}){chunks}[0]", type_name(ty.dtype))
}

/// `template` with each `@KEY@` replaced. What is put in is not searched for keys.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let value = |key| values.iter().find(|own| own.0 == key).expect("each key has a value").1;
    template
        .split('@')
        .enumerate()
        .map(|(index, part)| if index % 2 == 0 { part } else { value(part) })
        .collect()
}

/// A name may come from a file, and must stay inside its comment.
fn comment(name: &str) -> String {
    name.chars().map(|own| if own == ' ' || own.is_ascii_graphic() { own } else { '?' }).collect()
}

/// The type of each input and output and, if it is quantized, its scale and zero point.
fn ports(graph: &Graph) -> String {
    let mut code = String::new();
    for (kind, ports) in [("Input", &graph.inputs), ("Output", &graph.outputs)] {
        for (index, port) in ports.iter().enumerate() {
            let (ty, own) = (graph.ty(port.value), numbered(kind, index, ports.len()));
            let (alias, prefix, allow) = (
                own.replace('_', ""),
                own.to_uppercase(),
                "#[allow(dead_code, clippy::approx_constant, clippy::unreadable_literal)]",
            );
            push_line!(
                code,
                "\n// In the model: {}\n/// One of the {}s of [`run`].\n{allow}\npub type {alias} = {};",
                comment(&port.name),
                kind.to_lowercase(),
                array_type(&ty)
            );
            if let Some(delay) = port.delay {
                push_line!(
                    code,
                    "/// So many items of [`{alias}`] are zeros, before the first of the whole signal's.\n{allow}\npub const {prefix}_DELAY: usize = {delay};"
                );
            }
            if let Some((scale, zero_point)) = port.quantization {
                push_line!(
                    code,
                    "/// The integers of [`{alias}`] stand for `(integer - zero_point) * scale`.\n{allow}\npub const {prefix}_SCALE: f32 = {scale:?};"
                );
                push_line!(
                    code,
                    "/// See the scale.\n{allow}\npub const {prefix}_ZERO_POINT: {} = {zero_point};",
                    ty.dtype
                );
            }
        }
    }
    code
}

/// The range of a run's length, and the sizes that each output then has.
fn lengths(program: &Program) -> String {
    let Some(Lengths { range: [least, most], outputs, .. }) = &program.lengths else {
        return String::new();
    };
    let mut code = format!(
        "\n/// The least `length` of a run.\npub const MIN_LENGTH: usize = {least};\n/// The greatest, which the types of the inputs and outputs have room for.\npub const MAX_LENGTH: usize = {most};\n"
    );
    for (index, extents) in outputs.iter().enumerate() {
        let name = numbered("output", index, outputs.len());
        for (place, extent) in extents.iter().enumerate() {
            push_line!(
                code,
                "\n/// How many of each {} items on axis {} of this output a run of that `length` gives.\n#[allow(dead_code)]\n#[must_use]\npub const fn {name}_{}(length: usize) -> usize {{\n    {}.of(length)\n}}",
                extent.size,
                extent.axis,
                numbered("length", place, extents.len()),
                extent.length.source()
            );
        }
    }
    code
}

fn one_or_tuple(items: Vec<String>) -> String {
    if items.len() == 1 { items.concat() } else { format!("({})", items.join(", ")) }
}

impl Emitter<'_> {
    /// The place in `weights` of a constant that is made of numbers of `word` bytes.
    fn constant(&mut self, constant: usize, word: usize) -> Range<usize> {
        let (program, weights) = (self.program, &mut self.weights);
        let word = if cfg!(target_endian = "big") { word } else { 1 };
        let store = || {
            let start = weights.len().next_multiple_of(ALIGNMENT);
            weights.resize(start, 0);
            weights.extend(&**program.constants[constant]);
            weights[start..].chunks_mut(word).for_each(<[u8]>::reverse);
            start..weights.len()
        };
        self.stored.entry((constant, word)).or_insert_with(store).clone()
    }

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
            (Slot::Buffer(_), Slot::Buffer(_)) | (Slot::State(_), Slot::State(_)) => {
                get("rest", self.program.range(slot))
            }
            (Slot::Buffer(_), _) => {
                within("arena", format!("{:?}", range(self.program.range(slot))))
            }
            (Slot::State(_), _) => {
                within("state", format!("{:?}", range(self.program.range(slot))))
            }
            (Slot::Constant(constant), _) => get("WEIGHTS", self.constant(constant, element.word)),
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

    fn step(&mut self, index: usize, step: &Step) -> Result<()> {
        let (name, inputs) = (&step.about.name, StepSummary::of(step).input_shapes());
        let (call, source) = match &step.work {
            Work::Kernel(call) => (call, call.source.as_ref().expect("the program is portable")),
            Work::Eager { operands, .. } => {
                let dtype = operands[0].dtype;
                return refuse(format!(
                    "`{name}` of {inputs} in {dtype} has no planned step, so it runs only on a host"
                ));
            }
        };
        let about = format!("{}: {inputs} to {:?}", comment(name), step.ty.sizes);
        push_line!(
            self.definitions,
            "\n// {about}\n#[allow(clippy::approx_constant, clippy::unreadable_literal)]\nconst STEP_{index}: &rt::{} = &{};",
            call.kind,
            source.source()
        );

        let mut arguments: Vec<_> =
            step.arguments.iter().map(|argument| self.argument(step, argument)).collect();
        if call.is_variadic {
            arguments = vec![format!("&[{}]", arguments.join(", "))];
        }
        if call.scratch_bytes.is_some() {
            arguments.push("scratch".to_owned());
            self.scratch.push(format!("STEP_{index}.scratch_bytes()"));
        }
        let arguments: String = arguments.iter().map(|own| format!("        {own},\n")).collect();
        let rest = if arguments.contains("rest.") { "rest" } else { "_" };
        let check = match (step.failure, call.failure) {
            (_, Failure::Never) => "",
            (Failure::Never, _) => ".ok()",
            _ => "?",
        };
        let (memory, range) = (
            if let Slot::State(_) = step.out { "state" } else { "arena" },
            self.program.range(step.out),
        );
        push_line!(
            self.body,
            "\n    // {about}\n    let (out, {rest}) = rt::split::<{}>({memory}, {range:?});",
            call.output.name
        );
        let Some(prefix) = step.prefix else {
            push_line!(
                self.body,
                "    STEP_{index}.run(\n        context,\n{arguments}        out,\n    ){check};"
            );
            return Ok(());
        };
        push_line!(self.definitions, "const PREFIX_{index}: rt::Prefix = {};", prefix.source());
        push_line!(
            self.body,
            "    for part in PREFIX_{index}.parts(length, out.len()) {{\n        STEP_{index}.run(\n            rt::Context {{ start: part.start, ..context }},\n{}            &mut out[part],\n        ){check};\n    }}",
            arguments.replace("        ", "            ")
        );
        Ok(())
    }

    /// The parameters of `run` after the arena, and the statements that turn those that steps use into bytes.
    fn parameters(&self) -> (String, String) {
        let (program, mut parameters, mut statements) =
            (self.program, String::new(), String::new());
        let parts = || program.steps.iter().flat_map(Step::parts);
        let used: HashSet<_> = parts()
            .flat_map(|step| step.arguments.iter().map(|own| own.slot).chain([step.out]))
            .collect();
        if used.iter().any(|slot| matches!(slot, Slot::State(_))) {
            push_line!(parameters, "    state: &mut State,");
            push_line!(statements, "    let state = state.0.0.as_mut_slice();");
        } else if !program.states.is_empty() {
            push_line!(parameters, "    _state: &mut State,");
        }
        for (index, ty) in program.inputs.iter().enumerate() {
            let (name, is_read) = (
                numbered("input", index, program.inputs.len()),
                used.contains(&Slot::Input(index)),
            );
            push_line!(
                parameters,
                "    {}{name}: &{},",
                if is_read { "" } else { "_" },
                array_type(ty)
            );
            if is_read {
                push_line!(statements, "    let {name} = {};", flattened(ty, &name));
            }
        }
        if program.lengths.is_some() {
            push_line!(parameters, "    length: usize,");
            push_line!(
                statements,
                "    rt::check_length(length, [MIN_LENGTH, MAX_LENGTH])?;\n    let context = rt::Context {{ length, ..context }};"
            );
        }
        (parameters, statements)
    }

    /// The type that `run` returns, and the statements that end it.
    fn outputs(&self) -> (String, String) {
        let (program, mut statements) = (self.program, String::new());
        let (mut types, mut values) = (Vec::new(), Vec::new());
        for (index, output) in program.outputs.iter().enumerate() {
            let name = numbered("output", index, program.outputs.len());
            push_line!(statements, "    let {name} = &arena[{:?}];", program.output_range(output));
            types.push(format!("&'a {}", array_type(&output.ty)));
            values.push(nested(&output.ty, &name));
        }
        let (types, values) = (one_or_tuple(types), one_or_tuple(values));
        let error = match program
            .steps
            .iter()
            .map(|step| step.failure)
            .chain(program.lengths.iter().map(|_| Failure::Value))
            .max()
        {
            None | Some(Failure::Never) => return (types, format!("{statements}    {values}")),
            Some(Failure::Index) => "IndexError",
            Some(Failure::Value) => "RunError",
        };
        (format!("Result<{types}, ::shapewise::{error}>"), format!("{statements}    Ok({values})"))
    }

    fn module(&self, name: &str, state: &str) -> String {
        let ((parameters, flatten), (returns, finish)) = (self.parameters(), self.outputs());
        let errors = if returns.starts_with("Result") {
            "\n///\n/// # Errors\n/// If an index or a value is out of range."
        } else {
            ""
        };
        let tensors = self.program.arena_bytes;
        let (arena, split) = match self.scratch.as_slice() {
            [] => (tensors.to_string(), String::new()),
            each => (
                format!("{tensors} + rt::room_for(&[{}])", each.join(", ")),
                format!("    let (arena, scratch) = arena.split_at_mut({tensors});\n"),
            ),
        };
        let values = [
            ("VERSION", env!("CARGO_PKG_VERSION")),
            ("NAME", name),
            ("ARENA", &arena),
            ("WEIGHTS", &self.weights.len().to_string()),
            ("STATE", state),
            ("DEFINITIONS", &self.definitions),
            ("ERRORS", errors),
            ("PARAMETERS", &parameters),
            ("RETURNS", &returns),
            ("BODY", &format!("{split}{flatten}{}\n{finish}", self.body)),
        ];
        fill(include_str!("module.rs.in"), &values)
    }
}
