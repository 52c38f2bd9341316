//! A model as firmware, with seeded inputs and what the host makes of them.

use std::fs;
use std::path::{Path, PathBuf};

use shapewise::DType;
use shapewise::plan::{DynView, EmitOptions, Emitted, Input, TensorInfo};
use shapewise::prelude::*;
use shapewise::rand::RngExt;
use shapewise::runtime::bytes_of;

use crate::Result;

const RUNS: usize = 2;

pub struct Case {
    pub folder: PathBuf,
    pub emitted: Emitted,
    /// Each output of each run, and whether it is of floats that another CPU may round otherwise.
    expected: Vec<(Vec<u8>, bool)>,
}

/// An input, with its bytes.
trait Values {
    fn both(&self) -> (Input<'_>, &[u8]);
}

impl<E: shapewise::Element + shapewise::plan::PlanElement> Values for Vec<E> {
    fn both(&self) -> (Input<'_>, &[u8]) {
        (self.into(), bytes_of(self))
    }
}

fn seeded(input: TensorInfo<'_>, rng: &mut StdRng) -> Result<Box<dyn Values>> {
    let each = 0..input.sizes.iter().product();
    Ok(match input.dtype {
        DType::F32 => Box::new(Vec::from_iter(each.map(|_| rng.random::<f32>()))),
        DType::I8 => Box::new(Vec::from_iter(each.map(|_| rng.random::<i8>()))),
        DType::U8 => Box::new(Vec::from_iter(each.map(|_| rng.random::<u8>()))),
        DType::I16 => Box::new(Vec::from_iter(each.map(|_| rng.random::<i16>()))),
        DType::Bool => Box::new(Vec::from_iter(each.map(|_| rng.random::<bool>()))),
        // These are indices.
        DType::I64 => Box::new(Vec::from_iter(each.map(|_| rng.random_range(0..2_i64)))),
        other => return Err(format!("there are no seeded inputs of {other}").into()),
    })
}

fn bytes(output: DynView<'_>) -> Result<Vec<u8>> {
    Ok(match output.info().dtype {
        DType::F32 => bytes_of(output.as_slice::<f32>()?),
        DType::I8 => bytes_of(output.as_slice::<i8>()?),
        DType::U8 => output.as_slice()?,
        DType::I16 => bytes_of(output.as_slice::<i16>()?),
        DType::Bool => bytes_of(output.as_slice::<bool>()?),
        _ => bytes_of(output.as_slice::<i64>()?),
    }
    .to_vec())
}

/// Whether floats are within 1e-4 of the largest that is `expected`.
fn is_near(found: &[u8], expected: &[u8]) -> bool {
    let [found, expected] = [found, expected]
        .map(|own| Vec::from_iter(own.as_chunks().0.iter().copied().map(f32::from_le_bytes)));
    let tolerance = 1e-4 * expected.iter().fold(0.0, |most, own| own.abs().max(most));
    found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance)
}

/// The program's function `run`.
fn source(plan: &DynPlan, can_fail: bool) -> String {
    let names = |count: usize| Vec::from_iter((0..count).map(|index| format!("x{index}")));
    let (inputs, outputs) = (names(plan.inputs().len()), names(plan.outputs().len()));
    let calls = |method: &str, names: &[String]| {
        String::from_iter(names.iter().map(|own| format!("board.{method}({own}); ")))
    };
    let (reads, writes, inputs, outputs) =
        (calls("read", &inputs), calls("write", &outputs), inputs.join(", "), outputs.join(", "));
    let (start, state) = if plan.states().len() > 0 {
        ("static mut STATE: model::State = model::State::new();", "unsafe { &mut STATE }, ")
    } else {
        ("", "")
    };
    let length =
        if plan.inputs().any(|own| !own.length_axes.is_empty()) { "model::MAX_LENGTH" } else { "" };
    let result = if can_fail { "run.finish().ok()" } else { "Some(run.finish())" };
    format!(
        "mod model {{ include!(\"model.rs\"); }}
#[allow(static_mut_refs, unused_parens)]
fn run(board: &mut Board) {{
    static mut ARENA: model::Arena = model::Arena::new();
    {start}
    for _ in 0..{RUNS} {{
        let run = model::start(unsafe {{ &mut ARENA }}, {state}|{inputs}| {{ {reads}}}, {length});
        let ({outputs}) = board.timed(|| {result});
        {writes}
    }}
}}"
    )
}

/// Writes the program that has no model to `folder`.
pub fn write_empty(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("inputs.bin"), [0])?;
    let source = "fn run(board: &mut Board) { let mut x = 0_u8; board.read(&mut x); x = board.timed(|| Some(x)); board.write(&x); }";
    Ok(fs::write(folder.join("run.rs"), source)?)
}

impl Case {
    pub fn new(plan: &DynPlan, folder: PathBuf, options: &EmitOptions) -> Result<Self> {
        fs::create_dir_all(&folder)?;
        let options = options
            .clone()
            .with_folder(&folder)
            .with_inputs_in_arena(true)
            .with_section(".rodata.weights");
        let emitted = plan.emit_with("model", &options)?;
        fs::write(folder.join("run.rs"), source(plan, emitted.can_fail))?;

        let (mut plan, mut rng) = (plan.portable()?, StdRng::seed_from_u64(0));
        let is_rounded =
            plan.summary().steps.iter().all(|step| !matches!(step.dtype, DType::I8 | DType::I16));
        let (names, mut given, mut expected) = (
            Vec::from_iter(plan.inputs().map(|own| own.name.to_owned())),
            Vec::<u8>::new(),
            Vec::new(),
        );
        for _ in 0..RUNS {
            let values =
                plan.inputs().map(|own| seeded(own, &mut rng)).collect::<Result<Vec<_>>>()?;
            given.extend(values.iter().flat_map(|own| own.both().1));
            let inputs = Vec::from_iter(
                names.iter().zip(&values).map(|(name, own)| (name.as_str(), own.both().0)),
            );
            for output in plan.run(&inputs)?.iter() {
                expected.push((bytes(output)?, is_rounded && output.info().dtype == DType::F32));
            }
        }
        fs::write(folder.join("inputs.bin"), given)?;
        Ok(Self { folder, emitted, expected })
    }

    /// Whether the outputs that the firmware has just written are the host's: for a model in integers, to the bit.
    pub fn matches_host(&self) -> Result<bool> {
        let all = fs::read(self.folder.join("outputs.bin"))?;
        let mut rest = all.as_slice();
        let matches = self.expected.iter().all(|(expected, is_rounded)| {
            rest.split_off(..expected.len())
                .is_some_and(|own| own == expected || *is_rounded && is_near(own, expected))
        });
        Ok(matches && rest.is_empty())
    }
}
