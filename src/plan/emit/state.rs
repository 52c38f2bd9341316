//! The `State` type of emitted code.

use std::collections::HashSet;

use super::{array_type, fill, flattened, nested};
use crate::Result;
use crate::graph::TensorType;
use crate::plan::program::Program;
use crate::plan::weights::{Bytes, copy_out};
use crate::runtime::QuantParams;
use crate::tensor::Axes;

/// What a reset writes, little-endian. It is empty if that is all zeros.
pub fn initial(program: &Program) -> Result<Vec<u8>> {
    let mut bytes = Bytes::zeros(program.state_bytes())?;
    for state in &program.states {
        let own = &mut bytes[state.range.clone()];
        copy_out(&state.initial, &Axes::in_order(state.initial.sizes().len()), own);
        if cfg!(target_endian = "big") {
            own.chunks_mut(state.initial.dtype().part().size()).for_each(<[u8]>::reverse);
        }
    }
    Ok(if bytes.iter().all(|&byte| byte == 0) { Vec::new() } else { bytes.to_vec() })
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

/// The definitions for the states of these `names`. `file` holds what a reset writes, unless that is zeros.
pub fn definitions(program: &Program, names: &[&str], file: Option<&str>) -> String {
    let (mut taken, mut methods) = (HashSet::new(), String::new());
    for (index, (state, name)) in program.states.iter().zip(names).enumerate() {
        let (ty, range, own) =
            (TensorType::of(&state.initial), &state.range, identifier(name, index, &mut taken));
        if let Some(QuantParams { scale, zero_point }) = state.quant.map(|own| own.params) {
            let own = own.to_ascii_uppercase();
            methods += &format!(
                "\n    /// This state's integers stand for `(integer - zero_point) * scale`.\n    pub const SCALE_{own}: f32 = {scale:?};\n    \
                 /// See the scale.\n    pub const ZERO_POINT_{own}: i8 = {zero_point};\n"
            );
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
    let (initial, reset) = match file {
        Some(file) => (
            format!("*include_bytes!(\"{file}\")"),
            format!("copy_from_slice(include_bytes!(\"{file}\"))"),
        ),
        None => ("[0; STATE_BYTES]".to_owned(), "fill(0)".to_owned()),
    };
    let bytes = program.state_bytes().to_string();
    fill(
        include_str!("state.rs.in"),
        &[("BYTES", &bytes), ("INITIAL", &initial), ("RESET", &reset), ("METHODS", &methods)],
    )
}
