//! The program that `--firmware` adds.

use anyhow::{Result, ensure};
use shapewise::DType;
use shapewise::plan::DynPlan;

use crate::arrays::Arrays;
use crate::package::Files;

/// An output is printed if it has no more elements than this.
const SHORT: usize = 32;
/// How far a float may be from the host's, as a share of its output's largest.
const TOLERANCE: f32 = 1e-4;

/// Adds it to the `files` of the crate `name`. Nothing from the model's file is in its source.
pub fn add(
    files: &mut Files,
    name: &str,
    plan: &mut DynPlan,
    inputs: &Arrays,
    [can_fail, inputs_in_arena]: [bool; 2],
) -> Result<()> {
    let is_complex =
        plan.outputs().any(|own| matches!(own.dtype, DType::ComplexF32 | DType::ComplexF64));
    ensure!(
        !is_complex && inputs.runs > 0,
        "the firmware needs at least one run, and outputs that are not complex"
    );
    ensure!(
        plan.inputs().all(|own| own.length_axes.is_empty()),
        "the firmware's program cannot give each run a length; leave out `--firmware`, and call `run` from your own"
    );
    let (outputs, has_state) = (inputs.through(plan)?, plan.states().len() > 0);
    let mut statics = String::new();
    let mut record = |kind: &str, arrays: &Arrays| {
        let numbers = (0..arrays.each.len())
            .map(|index| if arrays.each.len() == 1 { String::new() } else { format!("_{index}") });
        let variables = numbers.zip(&arrays.each).map(|(number, array)| {
            let own = format!("{}{number}", kind.to_lowercase());
            files.insert(format!("recorded/{own}.bin"), array.elements.bytes().to_vec());
            statics += &format!(
                "static {}: [model::{kind}{}; RUNS] = recorded!(\"../recorded/{own}.bin\");\n",
                own.to_uppercase(),
                number.replace('_', "")
            );
            own
        });
        Vec::from_iter(variables)
    };
    let (given, found) = (record("Input", inputs), record("Output", &outputs));

    let memories =
        ["ARENA", "STATE"].into_iter().take(1 + usize::from(has_state)).map(str::to_owned);
    let sources = given.iter().map(|own| format!("&{}[run]", own.to_uppercase()));
    let arguments = Vec::from_iter(memories.chain(if inputs_in_arena {
        let copies = String::from_iter(
            given.iter().zip(sources).map(|(own, source)| format!(" {own}.clone_from({source});")),
        );
        vec![format!("|{}| {{{copies} }}", given.join(", "))]
    } else {
        sources.collect()
    }));
    let short = found
        .iter()
        .zip(plan.outputs())
        .filter(|(_, info)| info.sizes.iter().product::<usize>() <= SHORT);
    let show: String =
        short.map(|(own, _)| format!("        println!(\"{own}: {{{own}:?}}\");\n")).collect();
    let matches = found.iter().zip(&outputs.each).map(|(own, array)| {
        format!(
            "{own}.matches(&{}[run], {:?})",
            own.to_uppercase(),
            TOLERANCE * array.largest().unwrap_or(0.0)
        )
    });
    let values = [
        ("NAME", name.to_owned()),
        ("RUNS", inputs.runs.to_string()),
        ("STATICS", statics),
        (
            "STATE",
            if has_state {
                "    static mut STATE: model::State = model::State::new();\n"
            } else {
                ""
            }
            .to_owned(),
        ),
        (
            "OUTPUTS",
            if let [only] = &*found { only.clone() } else { format!("({})", found.join(", ")) },
        ),
        ("ARGUMENTS", arguments.join(", ")),
        ("CHECK", if can_fail { ".expect(\"the host took these inputs\")" } else { "" }.to_owned()),
        ("SHOW", show),
        ("MATCH", Vec::from_iter(matches).join(" && ")),
    ];
    files.insert("src/main.rs".to_owned(), super::fill(include_str!("main.rs.in"), &values));
    files.insert("memory.x".to_owned(), include_bytes!("memory.x").into());
    files.insert(".cargo/config.toml".to_owned(), include_bytes!("config.toml").into());
    Ok(())
}
