//! Builds models for microcontrollers, runs them in QEMU, and reports what they cost.

mod case;
mod cores;
mod layers;
mod networks;
mod seeded;

use std::path::{Path, PathBuf};

use case::Case;
use clap::Parser;
use shapewise::plan::{DynPlan, EmitOptions, Favor};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const MLPERF_TINY: [&str; 4] =
    ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"];

/// Builds models for microcontrollers, runs them in QEMU, compares their outputs with this computer's, and reports what they cost
///
/// With no files, it runs seeded models. Flash leaves out the program around the model. RAM has the input and the stack.
#[derive(Parser)]
#[command(name = "examples/firmware/run")]
struct Options {
    /// `.tflite` or `.plan` files
    files: Vec<PathBuf>,
    /// A folder with MLPerf Tiny's four int8 files
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
    /// Some of m0, m3, m4, m33, m55 and rv32 [default for files: m3,m4,m33,m55]
    #[arg(long, value_delimiter = ',', value_parser = cores::ALL.map(|own| own.name), hide_possible_values = true)]
    cores: Vec<String>,
    /// Emit the smaller code
    #[arg(long)]
    favor_flash: bool,
    /// The limit of the arena and the state
    #[arg(long, value_name = "BYTES")]
    ram: Option<usize>,
    /// Cargo's
    #[arg(long, default_value = "3", value_parser = ["0", "1", "2", "3", "s", "z"])]
    opt_level: String,
    /// Print a line of JSON for each model and core
    #[arg(long)]
    json: bool,
    /// Fail if something costs over 3% more than this file says
    #[arg(long, value_name = "FILE")]
    budget: Option<PathBuf>,
    /// Also run clippy on the program, for Arm and for RISC-V
    #[arg(long)]
    lint: bool,
}

fn load(path: &Path) -> Result<DynPlan> {
    Ok(match path.extension().is_some_and(|own| own == "tflite") {
        true => shapewise_import::tflite::load(path)?,
        false => DynPlan::load(path)?,
    })
}

/// Each model's name, with the cores that it runs on.
fn cases(options: &Options) -> Result<Vec<(String, Vec<&str>, Case)>> {
    let mut settings = EmitOptions::default().with_favor(if options.favor_flash {
        Favor::Flash
    } else {
        Favor::Speed
    });
    if let Some(bytes) = options.ram {
        settings = settings.with_ram_limit(bytes);
    }
    let (root, mut cases) = (cores::target_folder()?.join("plans"), Vec::new());
    let mut add = |name: &str, usual: &'static str, plan: DynPlan| -> Result<()> {
        let cores = if options.cores.is_empty() {
            usual.split(' ').collect()
        } else {
            Vec::from_iter(options.cores.iter().map(String::as_str))
        };
        let case = Case::new(&plan, root.join(cases.len().to_string()), &settings)?;
        cases.push((name.to_owned(), cores, case));
        Ok(())
    };
    let four = options
        .models
        .iter()
        .flat_map(|folder| MLPERF_TINY.map(|own| folder.join(format!("{own}.tflite"))));
    let files = Vec::from_iter(four.chain(options.files.iter().cloned()));
    for path in &files {
        add(&path.file_stem().unwrap_or_default().to_string_lossy(), "m3 m4 m33 m55", load(path)?)?;
    }
    if files.is_empty() {
        seeded::ALL.into_iter().try_for_each(|(name, cores, make)| add(name, cores, make()?))?;
    }
    Ok(cases)
}

/// How the `figures` of the line that starts with `label` exceed the `budget`.
fn overruns(budget: &str, label: &str, figures: [u64; 3]) -> Vec<String> {
    let line = budget.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(' '));
    let limits = Vec::from_iter(
        line.into_iter().flat_map(str::split_whitespace).filter_map(|own| own.parse::<u64>().ok()),
    );
    if limits.len() != 3 {
        return vec![format!("{label}: it has no budget")];
    }
    let each = ["instructions", "flash", "RAM"].into_iter().zip(figures).zip(limits);
    each.filter(|((_, found), limit)| found * 100 > limit * 103)
        .map(|((what, found), limit)| format!("{label}: {what} grew from {limit} to {found}"))
        .collect()
}

fn main() -> Result<()> {
    let options = Options::parse();
    let budget = options.budget.as_ref().map(std::fs::read_to_string).transpose()?;
    let (cases, empty, mut faults) =
        (cases(&options)?, cores::target_folder()?.join("plans/empty"), Vec::new());
    case::write_empty(&empty)?;
    if !options.json {
        println!(
            "{:24}{:>5}{:>14}{:>10}{:>10}{:>7}{:>9}  matches the host",
            "model", "core", "instructions", "flash", "RAM", "stack", "patches"
        );
    }
    for core in cores::ALL.iter().filter(|core| cases.iter().any(|own| own.1.contains(&core.name)))
    {
        let around = core.run(&empty, &options.opt_level)?;
        for (index, (name, _, case)) in
            cases.iter().filter(|own| own.1.contains(&core.name)).enumerate()
        {
            let (label, emitted) = (format!("{name} {}", core.name), &case.emitted);
            if options.lint && index == 0 && matches!(core.name, "m4" | "rv32") {
                core.cargo("clippy", &case.folder, &options.opt_level)?;
            }
            let cost = core
                .run(&case.folder, &options.opt_level)
                .map_err(|error| format!("{label}: {error}"))?;
            let flash = cost.flash - around.flash
                + if core.has_weights_apart() { emitted.weight_bytes as u64 } else { 0 };
            let (instructions, stack, patches) = (cost.instructions, cost.stack, emitted.patches);
            let (ram, matches, core) =
                (cost.statics - around.statics + stack, case.matches_host()?, core.name);
            match options.json {
                true => println!(
                    r#"{{"model": {name:?}, "core": "{core}", "instructions": {instructions}, "flash": {flash}, "ram": {ram}, "stack": {stack}, "patches": {patches}, "matches_host": {matches}}}"#
                ),
                false => println!(
                    "{name:24}{core:>5}{instructions:>14}{flash:>10}{ram:>10}{stack:>7}{patches:>9}  {matches}"
                ),
            }

            let promises = [
                (matches, "the outputs differ from the host's"),
                (
                    stack <= emitted.stack_bytes as u64 || options.opt_level == "0",
                    "the stack is over `STACK_BYTES`",
                ),
                (
                    ram - stack <= (emitted.arena_bytes + emitted.state_bytes + 16) as u64,
                    "the arena is larger than `emit` said",
                ),
            ];
            faults.extend(
                promises.iter().filter(|own| !own.0).map(|own| format!("{label}: {}", own.1)),
            );
            faults.extend(
                budget.iter().flat_map(|own| overruns(own, &label, [instructions, flash, ram])),
            );
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ").into()) }
}
