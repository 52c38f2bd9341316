//! The types of the inputs and outputs, and what a user's code must know of them.

use std::fmt::Write;

use super::weights::Weights;
use super::{comment, push_line};
use crate::DType;
use crate::graph::trace::numbered;
use crate::graph::{Graph, TensorType};
use crate::plan::program::{Lengths, Program};
use crate::runtime::source::Source;

fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::ComplexF32 => "::shapewise::Complex<f32>",
        DType::ComplexF64 => "::shapewise::Complex<f64>",
        other => other.name(),
    }
}

/// `[[f32; 10]; 1]` for the shape `[1, 10]`.
pub fn array_type(ty: &TensorType) -> String {
    ty.sizes
        .iter()
        .rev()
        .fold(type_name(ty.dtype).to_owned(), |inner, size| format!("[{inner}; {size}]"))
}

/// The bytes of the reference `name` to such an array.
pub fn flattened(ty: &TensorType, name: &str) -> String {
    match ty.sizes.len() {
        0 => format!("rt::bytes_of(::core::slice::from_ref({name}))"),
        rank => format!("rt::bytes_of({name}{})", ".as_flattened()".repeat(rank - 1)),
    }
}

/// A reference to such an array, from its `bytes`.
pub fn nested(ty: &TensorType, bytes: &str) -> String {
    let chunks: String =
        ty.sizes.iter().rev().map(|size| format!(".as_chunks::<{size}>().0")).collect();
    format!("&rt::values_of::<{}>({bytes}){chunks}[0]", type_name(ty.dtype))
}

/// The type of each input and of the first `outputs` and, if it is quantized, its scale and zero point.
pub fn ports(graph: &Graph, outputs: usize, weights: &mut Weights) -> String {
    let mut code = String::new();
    for (kind, ports) in [("Input", &graph.inputs[..]), ("Output", &graph.outputs[..outputs])] {
        for (index, port) in ports.iter().enumerate() {
            let (ty, own) = (graph.ty(port.value), numbered(kind, index, ports.len()));
            let (alias, prefix, allow) = (
                own.replace('_', ""),
                own.to_uppercase(),
                "#[allow(dead_code, clippy::unreadable_literal)]",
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
                let about = format!(
                    "The integers of [`{alias}`] stand for `(integer - zero_point) * scale`."
                );
                code += &weights.declare(&about, &format!("{prefix}_SCALE"), &scale.source());
                code += &weights.declare(
                    "See the scale.",
                    &format!("{prefix}_ZERO_POINT"),
                    &format!("{zero_point}_{}", ty.dtype),
                );
            }
        }
    }
    code
}

/// The range of a run's length, and the sizes that each output then has.
pub fn lengths(program: &Program) -> String {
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

/// The same as [`nested`], for writing.
pub fn nested_mut(ty: &TensorType, bytes: &str) -> String {
    nested(ty, bytes)
        .replacen("&rt::values_of", "&mut rt::values_of_mut", 1)
        .replace(".as_chunks::", ".as_chunks_mut::")
}
