//! The source itself. Names from a model's file become identifiers or quoted text, and never code.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use shapewise::DType;

use super::modules::{Statement, within};
use super::sizes::{Dim, Net, Type};
use super::structs::Struct;
use crate::onnx::step_name;

/// An expression that is used once goes where it is used, if it is no longer.
const INLINE: usize = 44;
/// The marks of a statement's inputs.
const USES: &str = "$%@^";

pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    Vec::from_iter(items.into_iter().map(|own| own.to_string())).join(", ")
}

fn tuple(items: &[String]) -> String {
    if let [only] = items { only.clone() } else { format!("({})", list(items)) }
}

/// `template` with what `fill` gives for each of the `marks` that has a number after it.
pub fn substitute(
    template: &str,
    marks: &str,
    mut fill: impl FnMut(char, usize) -> String,
) -> String {
    let (mut text, mut rest) = (String::new(), template);
    while let Some(mark) = rest.chars().next() {
        rest = &rest[mark.len_utf8()..];
        let digits = rest.len() - rest.trim_start_matches(|own: char| own.is_ascii_digit()).len();
        match rest[..digits].parse() {
            Ok(number) if marks.contains(mark) => {
                (text, rest) = (text + &fill(mark, number), &rest[digits..])
            }
            _ => text.push(mark),
        }
    }
    text
}

fn mentions(code: &str) -> Vec<(char, usize)> {
    let mut all = Vec::new();
    substitute(code, USES, |mark, number| {
        all.push((mark, number));
        String::new()
    });
    all
}

fn words(name: &str) -> Vec<String> {
    step_name(name)
        .split(|own: char| !own.is_ascii_alphanumeric())
        .filter(|own| !own.is_empty())
        .map(str::to_owned)
        .collect()
}

/// It starts with `stem` if it would not with a letter.
pub fn camel_case(name: &str, stem: &str) -> String {
    let own: String =
        words(name).iter().map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    if own.starts_with(char::is_alphabetic) { own } else { format!("{stem}{own}") }
}

fn snake_case(name: &str, stem: &str) -> String {
    const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final fn for gen if impl in let \
        loop macro match mod move mut override priv pub ref return self static struct super trait true try type typed typeof unsafe unsized use virtual \
        where while yield";
    match words(name).join("_") {
        own if own.is_empty() => stem.to_owned(),
        own if !own.starts_with(char::is_alphabetic) => format!("{stem}_{own}"),
        own if KEYWORDS.split(' ').any(|word| word == own) => format!("{own}_{stem}"),
        own => own,
    }
}

/// Whether the source may need a type of this name for something else.
pub fn is_reserved(name: &str) -> bool {
    const NAMES: &str = "AttentionMask Buffer Const Dim DivisibleBy Divisor Dyn DynTensor Element Embedding Extent Forward GridPadding Gru Interpolation \
        LayerNorm Linear Lstm Model Module NoAffine NoBias None Output PadMode Param RmsNorm Rnn Self Shape Some SortOrder Stride Strided Tensor WindowSizes";
    name.len() < 3 || name.starts_with("BatchNorm") || NAMES.split(' ').any(|own| own == name)
}

/// In `s![..]`. The first named dim is `` `0 ``, until the file is written.
pub fn dim(own: Dim) -> String {
    match own.number() {
        Some(size) => size.to_string(),
        None if own.is_dyn() => "Dyn".to_owned(),
        None => format!("`{}", own.names.trailing_zeros()),
    }
}

/// As a `usize`.
pub fn size(own: Dim) -> String {
    let names = (0..4).filter(|bit| own.names & 1 << bit != 0).map(|bit| format!("?{bit}.size()"));
    Vec::from_iter(names.chain((own.factor != 1 || own.names == 0).then(|| own.factor.to_string())))
        .join(" * ")
}

pub fn size_as(own: Dim, dtype: DType) -> String {
    if own.is_dyn() {
        format!("({}) as {dtype}", size(own))
    } else {
        format!("{} as {dtype}", size(own))
    }
}

pub fn shape(dims: &[Dim]) -> String {
    format!("s![{}]", list(dims.iter().map(|&own| dim(own))))
}

pub fn shape_value(dims: &[Dim]) -> String {
    let value = |&own: &Dim| match own.number() {
        Some(size) => format!("Const::<{size}>"),
        None if own.is_dyn() => format!("Dyn({})", size(own)),
        None => format!("?{}", own.names.trailing_zeros()),
    };
    format!("({}{})", list(dims.iter().map(value)), if dims.len() == 1 { "," } else { "" })
}

pub fn tensor_of(shape: &str, dtype: DType) -> String {
    if dtype == DType::F32 {
        format!("Tensor<{shape}>")
    } else {
        format!("Tensor<{shape}, {dtype}>")
    }
}

pub fn tensor(ty: &Type) -> String {
    tensor_of(&shape(&ty.dims), ty.dtype)
}

pub fn literal(number: f64, dtype: DType) -> String {
    match dtype {
        DType::Bool => (number != 0.0).to_string(),
        _ if !dtype.is_float() => format!("{number}_{dtype}"),
        _ if number.is_nan() => format!("{dtype}::NAN"),
        _ if number.is_infinite() => {
            format!("{dtype}::{}INFINITY", if number < 0.0 { "NEG_" } else { "" })
        }
        DType::F32 if number == f64::from(f32::MIN) => "f32::MIN".to_owned(),
        DType::F32 => format!("{:?}_f32", number as f32),
        _ => format!("{number:?}"),
    }
}

/// The first of `stem`, `stem_2` and so on that is not taken.
pub fn free(stem: &str, is_taken: impl Fn(&String) -> bool) -> String {
    (1..)
        .map(|at| if at == 1 { stem.to_owned() } else { format!("{stem}_{at}") })
        .find(|own| !is_taken(own))
        .expect("one is free")
}

fn is_operator(code: &str) -> bool {
    let mut depth = 0;
    code.starts_with(['-', '{'])
        || code.chars().any(|own| {
            depth += i32::from("([<".contains(own)) - i32::from(")]>".contains(own));
            depth == 0 && own == ' '
        })
}

/// Each statement that is not inlined, with its code. Its marks have the numbers of statements, and not of its inputs.
fn expressions(own: &Struct, fields: &HashMap<usize, String>) -> Vec<(usize, String)> {
    let (body, mut inlined, mut lines) =
        (&own.module.body, HashMap::<usize, String>::new(), Vec::new());
    let mut uses = HashMap::<usize, usize>::new();
    for Statement { code, inputs, .. } in body.values() {
        for (mark, at) in mentions(code) {
            *uses.entry(inputs[at]).or_default() += 1 + usize::from(mark == '^');
        }
    }
    for (&id, statement) in body {
        let template = statement
            .code
            .replace('#', &format!("self.{}", fields.get(&id).map_or("", String::as_str)));
        let code = substitute(&template, USES, |mark, at| {
            let Some(inner) = inlined.get(&statement.inputs[at]) else {
                return format!("{mark}{}", statement.inputs[at]);
            };
            let is_argument = mark != '%'
                && !is_operator(&template)
                && !template.contains(&format!("{mark}{at}."));
            // A parameter is a tensor as it is.
            let inner = inner.strip_suffix(".clone()").filter(|_| mark != '$').unwrap_or(inner);
            let inner = if is_operator(inner) && !is_argument {
                format!("({inner})")
            } else {
                inner.to_owned()
            };
            if mark == '%' { format!("&{inner}") } else { inner }
        });
        let is_short =
            code.len() <= INLINE && !statement.is_annotated && !own.module.outputs.contains(&id);
        if is_short && uses.get(&id) == Some(&1) {
            drop(inlined.insert(id, code))
        } else {
            lines.push((id, code))
        }
    }
    lines
}

/// The parameter and the body of `forward`.
fn forward(
    own: &Struct,
    fields: &HashMap<usize, String>,
    given: &[String],
    sizes: &[String],
) -> (String, String) {
    let (module, mut lines) = (&own.module, expressions(own, fields));
    let result = match (&*module.outputs, lines.last()) {
        (&[only], Some(&(last, _))) if only == last => lines.pop().expect("it is there").1,
        (all, _) => tuple(&Vec::from_iter(all.iter().map(|id| format!("${id}")))),
    };
    lines.push((usize::MAX, result));
    let last: HashMap<_, _> = lines
        .iter()
        .enumerate()
        .flat_map(|(line, (_, code))| mentions(code).into_iter().map(move |(_, id)| (id, line)))
        .collect();
    let (mut names, mut body, mut known) = (HashMap::<usize, String>::new(), String::new(), 0);
    for ((id, ty), name) in module.inputs.iter().zip(given) {
        let name =
            free(name, |own| names.values().any(|other| other == own) || sizes.contains(own));
        let mut is_read = last.contains_key(id);
        let size = |own: &Dim| {
            let bit = own.names.trailing_zeros();
            let is_new = own.names & !known != 0
                && !own.is_dyn()
                && lines.iter().any(|(_, code)| code.contains(&format!("?{bit}")));
            known |= if is_new { own.names } else { 0 };
            if is_new { format!("?{bit}") } else { "_".to_owned() }
        };
        let pattern = Vec::from_iter(ty.dims.iter().map(size));
        if let Some(end) = pattern.iter().rposition(|own| own != "_") {
            let rest = if end + 1 < pattern.len() {
                ", .."
            } else if end == 0 {
                ","
            } else {
                ""
            };
            body += &format!("let ({}{rest}) = {name}.shape();\n", list(&pattern[..=end]));
            is_read = true;
        }
        names.insert(*id, if is_read { name } else { format!("_{name}") });
    }
    let parameter = tuple(&Vec::from_iter(module.inputs.iter().map(|(id, _)| names[id].clone())));
    for (line, (id, code)) in lines.iter().enumerate() {
        let (all, mut at) = (mentions(code), 0);
        let code = substitute(code, USES, |mark, id| {
            at += 1;
            // Its last use can move it, unless that line has borrowed it.
            let is_last = last[&id] == line
                && all
                    .iter()
                    .enumerate()
                    .all(|(place, &(own, other))| other != id || own == '$' && place < at);
            match mark {
                '%' => format!("&{}", names[&id]),
                '$' | '^' if !is_last => format!("{}.clone()", names[&id]),
                _ => names[&id].clone(),
            }
        });
        let Some(statement) = module.body.get(id) else { return (parameter, body + &code) };
        names.retain(|id, _| last.get(id).is_some_and(|own| *own > line));
        let is_taken =
            |own: &String| names.values().any(|other| other == own) || sizes.contains(own);
        let name = ["x", "y", "z"]
            .map(str::to_owned)
            .into_iter()
            .find(|own| !is_taken(own))
            .unwrap_or_else(|| free("t", is_taken));
        let annotation = if statement.is_annotated {
            format!(": {}", tensor(&statement.ty))
        } else {
            String::new()
        };
        body += &format!("let {name}{annotation} = {code};\n");
        names.insert(*id, name);
    }
    unreachable!("the last line is the result")
}

fn definition(own: &Struct, about: &str, given: &[String], sizes: &[String]) -> String {
    let (mut names, mut taken, mut fields) = (HashMap::new(), HashSet::new(), String::new());
    for (&id, field) in
        own.module.body.iter().filter_map(|(id, own)| Some((id, own.field.as_ref()?)))
    {
        let key = within(&field.key, &own.module.path).expect("it is in the module");
        // Of a long path, the end says enough.
        let short =
            Vec::from_iter(key.rsplit('.').take(3)).into_iter().rev().collect::<Vec<_>>().join("_");
        let name = free(
            &snake_case(short.get(short.len().saturating_sub(40)..).unwrap_or(&short), &field.kind),
            |own| taken.contains(own),
        );
        let attributes = Vec::from_iter(
            [
                (name != key).then(|| format!("rename = {key:?}")),
                Some(field.attribute.clone()).filter(|own| !own.is_empty()),
            ]
            .into_iter()
            .flatten(),
        );
        fields += &if attributes.is_empty() {
            String::new()
        } else {
            format!("#[module({})]\n", list(attributes))
        };
        fields += &format!("pub {name}: {},\n", field.ty);
        taken.insert(name.clone());
        names.insert(id, name);
    }
    let angled = |items: Vec<String>| {
        if items.is_empty() { String::new() } else { format!("<{}>", list(items)) }
    };
    let constants = Vec::from_iter(own.constants.iter().map(|own| format!("const {own}: usize")));
    let (declared, generics, arguments) = (
        angled(constants.clone()),
        angled([own.dims.clone(), constants].concat()),
        angled(own.constants.clone()),
    );
    let bounds =
        if own.bounds.is_empty() { String::new() } else { format!(" where {}", list(&own.bounds)) };
    let ([input, output], (parameter, body), name) =
        (own.ports.each_ref().map(|own| tuple(own)), forward(own, &names, given, sizes), &own.name);
    format!(
        "\n/// {about}\n#[derive(Clone, Module)]\npub struct {name}{declared} {{\n{fields}}}\n\n\
         impl{generics} Forward<{input}> for {name}{arguments}{bounds} {{\ntype Output = {output};\n\n\
         fn forward(&self, {parameter}: {input}) -> Self::Output {{\n{body}\n}}\n}}\n"
    )
}

/// Text from a file, as it can stand in a comment.
fn quoted(text: &str) -> String {
    format!(
        "`{}`",
        text.replace(|own: char| !own.is_ascii_alphanumeric() && !"_./:- ".contains(own), "_")
    )
}

pub fn library(title: &str, net: &Net<'_>, structs: &[Struct]) -> String {
    let mut dims = Vec::<String>::new();
    for name in &net.names {
        let own = camel_case(name, "Size");
        let own = if is_reserved(&own) { format!("Size{own}") } else { own };
        dims.push(
            free(&own, |own| dims.contains(own) || structs.iter().any(|other| other.name == *own))
                .replace('_', ""),
        );
    }
    let sizes = Vec::from_iter(dims.iter().map(|own| snake_case(own, "size")));
    let (model, others) = structs.split_last().expect("there is a model");
    let ports = |all: &[(String, usize)]| list(all.iter().map(|(name, _)| quoted(name)));
    let about = format!(
        "The whole model. It takes {}, and returns {}.",
        ports(&net.inputs),
        ports(&net.outputs)
    );
    let mut code = definition(
        model,
        &about,
        &Vec::from_iter(net.inputs.iter().map(|(name, _)| snake_case(name, "input"))),
        &sizes,
    );
    for own in others.iter().rev() {
        let about = match &*own.paths {
            [first, _, ..] => {
                format!("The type of {} and {} more.", quoted(first), own.paths.len() - 1)
            }
            all => format!("The type of {}.", quoted(&all[0])),
        };
        code += &definition(own, &about, &["x", "y", "z", "w"].map(str::to_owned), &sizes);
    }
    // Only the code has marks: a comment's backticks are before other things.
    let fill = |line: &str| {
        if line.starts_with("///") {
            line.to_owned()
        } else {
            substitute(line, "`?", |mark, at| if mark == '?' { &sizes } else { &dims }[at].clone())
        }
    };
    let mut code = Vec::from_iter(code.lines().map(fill)).join("\n") + "\n";
    if code.contains("typed(") {
        code += "\n/// Gives the result of an op on a `DynTensor` its type, and checks its sizes.\n#[track_caller]\n\
            fn typed<S: Shape, E: Element>(result: shapewise::Result<DynTensor<E>>) -> Tensor<S, E> {\n\
            result.and_then(DynTensor::typed).expect(\"the shapes fit each other\")\n}\n";
    }
    let header = [
        Some(format!(
            "//! The model of {}. `Model::load(\"model.safetensors\")` gives it its weights.\n",
            quoted(title)
        )),
        code.contains("_f32").then(|| {
            "#![allow(clippy::approx_constant, reason = \"the numbers are the model's own\")]\n"
                .to_owned()
        }),
        Some("\nuse shapewise::prelude::*;\n".to_owned()),
        code.contains("DivisibleBy").then(|| "use shapewise::shape::DivisibleBy;\n".to_owned()),
        (!dims.is_empty())
            .then(|| format!("\ndims!({});\n", list(dims.iter().map(|own| format!("pub {own}"))))),
    ];
    header.into_iter().flatten().collect::<String>() + &code
}
