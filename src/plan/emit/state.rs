//! The `State` type of emitted code.

use std::collections::HashSet;

use super::fill;
use super::ports::{array_type, flattened, nested};
use super::weights::Weights;
use crate::Result;
use crate::graph::{Graph, TensorType};
use crate::plan::program::Program;
use crate::plan::weights::{Bytes, copy_out};
use crate::runtime::QuantParams;
use crate::runtime::source::Source;
use crate::tensor::Axes;

/// What a reset writes, little-endian.
fn initial(program: &Program) -> Result<Vec<u8>> {
    let mut bytes = Bytes::zeros(program.state_bytes())?;
    for state in &program.states {
        let own = &mut bytes[state.range.clone()];
        copy_out(&state.initial, &Axes::in_order(state.initial.sizes().len()), own);
        if cfg!(target_endian = "big") {
            own.chunks_mut(state.initial.dtype().part().size()).for_each(<[u8]>::reverse);
        }
    }
    Ok(bytes.to_vec())
}

/// The letters and digits of `name` as part of an identifier, with `index` if it would be empty or is `taken`.
fn identifier(name: &str, index: usize, taken: &mut HashSet<String>) -> String {
    let words: Vec<_> = name
        .split(|own: char| !own.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut own =
        if words.is_empty() { index.to_string() } else { words.join("_").to_ascii_lowercase() };
    while !taken.insert(own.clone()) {
        own = format!("{own}_{index}");
    }
    own
}

/// The definitions for the states, and what `file` must hold if they include it.
pub fn definitions(
    (graph, program): (&Graph, &Program),
    file: &str,
    weights: &mut Weights,
) -> Result<(String, Option<Vec<u8>>)> {
    if graph.states.is_empty() {
        return Ok(Default::default());
    }
    let (mut taken, mut methods, mut items) = (HashSet::new(), String::new(), String::new());
    for (index, (state, name)) in
        program.states.iter().zip(graph.states.iter().map(|own| &own.name)).enumerate()
    {
        let (ty, range, own) =
            (TensorType::of(&state.initial), &state.range, identifier(name, index, &mut taken));
        if let Some(QuantParams { scale, zero_point }) = state.quant.map(|own| own.params) {
            let (own, about) = (
                own.to_ascii_uppercase(),
                "This state's integers stand for `(integer - zero_point) * scale`.",
            );
            let both = weights.declare(about, &format!("SCALE_{own}"), &scale.source())
                + &weights.declare(
                    "See the scale.",
                    &format!("ZERO_POINT_{own}"),
                    &zero_point.source(),
                );
            *(if weights.is_replaceable { &mut items } else { &mut methods }) += &both;
        }
        if ty.len() > 0 {
            let (values, array) = (nested(&ty, &format!("&self.0.0[{range:?}]")), array_type(&ty));
            methods += &format!(
                "\n    /// The state of this name.\n    #[must_use]\n    pub fn get_{own}(&self) -> &{array} {{\n        {values}\n    }}\n\n    \
                 /// Replaces the state of this name.\n    pub fn set_{own}(&mut self, values: &{array}) {{\n        \
                 self.0.0[{range:?}].copy_from_slice({});\n    }}\n",
                flattened(&ty, "values")
            );
        }
    }
    let (bytes, len) = (initial(program)?, program.state_bytes().to_string());
    let is_included = !weights.is_replaceable && bytes.iter().any(|&byte| byte != 0);
    let (initial, reset) = if weights.is_replaceable {
        let own = format!("weights.0.get::<u8>({:?})", weights.push(&bytes, 1));
        (format!("::core::array::from_fn(|at| {own}[at])"), format!("copy_from_slice({own})"))
    } else if is_included {
        (
            format!("*include_bytes!(\"{file}\")"),
            format!("copy_from_slice(include_bytes!(\"{file}\"))"),
        )
    } else {
        ("[0; STATE_BYTES]".to_owned(), "fill(0)".to_owned())
    };
    let [new, given] = if weights.is_replaceable {
        ["fn new(weights: Weights<'_>)", ", weights: Weights<'_>"]
    } else {
        ["const fn new()", ""]
    };
    if !weights.is_replaceable {
        items += "\nimpl Default for State {\n    fn default() -> Self {\n        Self::new()\n    }\n}\n";
    }
    let values = [
        ("BYTES", &*len),
        ("NEW", new),
        ("WEIGHTS", given),
        ("INITIAL", &initial),
        ("RESET", &reset),
        ("METHODS", &methods),
    ];
    Ok((fill(include_str!("state.rs.in"), &values) + &items, is_included.then_some(bytes)))
}
