//! What `--c` adds: a header, and its functions. Of the model's file, only its ports' names reach them, in comments.

use shapewise::DType;
use shapewise::plan::import::numbered;
use shapewise::plan::{DynPlan, Emitted, TensorInfo};

use super::fill;
use crate::package::Files;

pub struct Library<'a> {
    pub name: &'a str,
    pub plan: &'a DynPlan,
    pub emitted: &'a Emitted,
    pub takes_weights: bool,
    pub has_self_test: bool,
}

/// What the header and the crate have after the functions that all models have.
#[derive(Default)]
struct Functions {
    header: String,
    source: String,
}

/// C's name for an element, or for a part of a complex one.
fn c_type(dtype: DType) -> String {
    match (dtype, dtype.to_string().split_at(1)) {
        (DType::F32 | DType::ComplexF32, _) => "float".to_owned(),
        (DType::F64 | DType::ComplexF64, _) => "double".to_owned(),
        (_, ("i", bits)) => format!("int{bits}_t"),
        (_, ("u", bits)) => format!("uint{bits}_t"),
        _ => "bool".to_owned(),
    }
}

fn only(condition: bool, text: &str) -> String {
    if condition { text } else { "" }.to_owned()
}

impl Library<'_> {
    fn has_state(&self) -> bool {
        self.plan.states().len() > 0
    }

    fn has_length(&self) -> bool {
        self.plan.inputs().any(|own| !own.length_axes.is_empty())
    }

    /// Adds one that takes the model, and perhaps a length. `types` are its result's, in C and in Rust.
    fn define(
        &self,
        to: &mut Functions,
        name: &str,
        types: [&str; 2],
        takes_length: bool,
        body: &str,
    ) {
        let (prefix, space) = (self.name, only(!types[0].ends_with('*'), " "));
        let [c, rust] = [", size_t length", ", length: usize"].map(|own| only(takes_length, own));
        to.header += &format!("{}{space}{prefix}_{name}({prefix}_model *model{c});\n", types[0]);
        let model = if body.contains("model") { "model" } else { "_" };
        to.source += &format!(
            "\n#[unsafe(no_mangle)]\npub unsafe extern \"C\" fn {prefix}_{name}({model}: &mut Model{rust}) -> {} {{\n    {body}\n}}\n",
            types[1]
        );
    }

    /// The functions of the input or output `name`, which is at that `place` among all.
    fn port(&self, to: &mut Functions, name: &str, place: usize, port: TensorInfo<'_>) {
        let parts = if matches!(port.dtype, DType::ComplexF32 | DType::ComplexF64) { 2 } else { 1 };
        let shown = port
            .name
            .replace(|own: char| !own.is_ascii_alphanumeric() && !"_.:-".contains(own), "_");
        let (upper, element, is_output) = (
            format!("{}_{name}", self.name).to_uppercase(),
            c_type(port.dtype),
            name.starts_with("output"),
        );
        to.header += &format!(
            "\n/* {shown}: {}{:?}, in the arena, with the last axis innermost. */\n#define {upper}_LEN {}\n",
            port.dtype,
            port.sizes,
            parts * port.sizes.iter().product::<usize>()
        );
        to.header.extend(port.delay.map(|own| format!("/* So many items come before the first of the whole signal's. */\n#define {upper}_DELAY {own}\n")));
        let pointer = format!("{}{element} *", only(is_output, "const "));
        self.define(
            to,
            name,
            [&pointer, "*mut u8"],
            false,
            &format!("model.arena.as_ptr().cast::<u8>().wrapping_add(model.offsets[{place}])"),
        );
        if port.quantization.is_some() {
            to.header += "/* An integer stands for `(integer - zero_point) * scale`. */\n";
            for (part, types) in
                [("scale", ["float", "f32"]), ("zero_point", [&element, &port.dtype.to_string()])]
            {
                let own = format!("{name}_{part}");
                self.define(
                    to,
                    &own,
                    types,
                    false,
                    &if self.takes_weights {
                        format!("model.weights.{own}()")
                    } else {
                        own.to_uppercase()
                    },
                );
            }
        }
        for (index, axis) in port.length_axes.iter().enumerate().filter(|_| is_output) {
            let own = format!("{name}_{}", numbered("length", index, port.length_axes.len()));
            to.header += &format!("/* How many items on axis {axis} a run has written. */\n");
            self.define(to, &own, ["size_t", "usize"], false, &format!("{own}(model.length)"));
        }
    }

    fn functions(&self, ports: &[String]) -> Functions {
        let mut all = Functions::default();
        for (place, (name, port)) in
            ports.iter().zip(self.plan.inputs().chain(self.plan.outputs())).enumerate()
        {
            self.port(&mut all, name, place, port);
        }
        if self.has_length() {
            all.header += "\n/* Sets the length of the next runs. At first it is the greatest, which the inputs and outputs have room for. */\n";
            let body = "if model.next > 0 {\n        return UNFINISHED;\n    }\n    if !(MIN_LENGTH..=MAX_LENGTH).contains(&length) {\n        return -2;\n    }\n    model.length = length;\n    OK";
            self.define(&mut all, "set_length", ["int32_t", "i32"], true, body);
        }
        if self.has_self_test {
            all.header += "\n/* Whether a run on a recorded input gives the outputs of the computer that emitted this. It resets the model. */\n";
            let more = only(self.has_state(), ", model.state.as_mut()")
                + &only(self.takes_weights, ", model.weights");
            let body = format!(
                "model.next = 0;\n    // SAFETY: nothing else uses the buffers during the call.\n    unsafe {{ self_test(model.arena.as_mut(){more}) }}"
            );
            self.define(&mut all, "self_test", ["bool", "bool"], false, &body);
        }
        all
    }

    pub fn add(&self, files: &mut Files) {
        let names = |kind: &str, count: usize| {
            Vec::from_iter((0..count).map(|index| numbered(kind, index, count)))
        };
        let (inputs, outputs) =
            (names("input", self.plan.inputs().len()), names("output", self.plan.outputs().len()));
        let (ports, upper, emitted) =
            ([&inputs[..], &outputs].concat(), self.name.to_uppercase(), self.emitted);
        let (Functions { header, source }, has) =
            (self.functions(&ports), [self.has_state(), self.takes_weights, self.has_length()]);
        // What a model with state, with replaceable weights, or with a length has.
        let each = |texts: [&str; 3]| {
            String::from_iter(has.into_iter().zip(texts).map(|(has, text)| only(has, text)))
        };
        let offsets = Vec::from_iter(ports.iter().enumerate().map(|(place, own)| {
            format!("offsets[{place}] = core::ptr::from_ref({own}).addr() - first;")
        }));
        let shared = [
            ("NAME", self.name.to_owned()),
            ("ARENA", (emitted.arena_bytes + 7).to_string()),
            ("WORDS", (ports.len() + 6).to_string()),
        ];

        let state = format!(
            "/* Enough for what the model carries from one run to the next, at any address. */\n#define {upper}_STATE_BYTES {}\n",
            emitted.state_bytes.next_multiple_of(64) + 63
        );
        let weights = format!(
            "/* The size of `model.weights`, which must start at a multiple of 8 bytes. */\n#define {upper}_WEIGHT_BYTES {}\n",
            emitted.weight_bytes
        );
        let own = [
            ("UPPER", upper),
            ("VERSION", env!("CARGO_PKG_VERSION").to_owned()),
            ("STACK", (emitted.stack_bytes + 128).to_string()),
            ("DEFINES", each([&state, &weights, ""])),
            (
                "PARAMETERS",
                each([
                    ", void *state, size_t state_bytes",
                    ", const void *weights, size_t weight_bytes",
                    "",
                ]),
            ),
            ("FUNCTIONS", header),
        ];
        files.insert(
            format!("{}.h", self.name),
            fill(include_str!("c.h.in"), &[&shared[..], &own].concat()),
        );

        let fill_inputs =
            format!(", |{}| {{ {} }}", inputs.join(", "), offsets[..inputs.len()].join(" "));
        let outcomes = match emitted.can_fail {
            true => {
                "        Ok(true) => (OK, 0),\n        Ok(false) => (UNFINISHED, run.next),\n        Err(_) => (-2, 0),\n"
            }
            false => "        true => (OK, 0),\n        false => (UNFINISHED, run.next),\n",
        };
        let reset = format!(
            "    // SAFETY: nothing else uses the state during the call.\n    unsafe {{ model.state.as_mut() }}.reset({});\n",
            only(self.takes_weights, "model.weights")
        );
        let own = [
            ("PORTS", ports.len().to_string()),
            (
                "FIELDS",
                each([
                    "    state: NonNull<State>,\n",
                    "    weights: Weights<'static>,\n",
                    "    length: usize,\n",
                ]),
            ),
            (
                "PARAMETERS",
                each([
                    ", state: *mut u8, state_bytes: usize",
                    ", weights: *const u8, weight_bytes: usize",
                    "",
                ]),
            ),
            ("CHECKS", each(["", include_str!("c_weights.rs.in"), ""])),
            (
                "PLACES",
                each([
                    "        let Some(mut state) = place::<State>(state, state_bytes) else { return TOO_SMALL };\n",
                    "",
                    "",
                ]),
            ),
            (
                "ARGUMENTS",
                each([", state.as_mut()", ", weights", ""])
                    + &only(!inputs.is_empty(), &fill_inputs)
                    + &each(["", "", ", MAX_LENGTH"]),
            ),
            ("OUTPUTS", outputs.join(", ")),
            ("UNWRAP", only(emitted.can_fail, ".ok().unwrap()")),
            (
                "OFFSETS",
                offsets[inputs.len()..].iter().map(|own| format!("        {own}\n")).collect(),
            ),
            ("NAMES", each([", state", ", weights", ", length: MAX_LENGTH"])),
            (
                "BORROWS",
                each([
                    ", state: model.state.as_mut()",
                    ", weights: model.weights",
                    ", length: model.length",
                ]),
            ),
            ("OUTCOMES", outcomes.to_owned()),
            ("RESET", each([&reset, "", ""])),
            ("FUNCTIONS", source),
        ];
        files.insert(
            "src/lib.rs".to_owned(),
            fill(include_str!("c.rs.in"), &[&shared[..], &own].concat()),
        );
    }
}
