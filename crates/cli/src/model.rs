//! The file that each command starts from.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use shapewise::DynTensor;
use shapewise::plan::DynPlan;
use shapewise_import::onnx::{self, Size};
use shapewise_import::{Error, tflite};

use crate::arrays::{Archive, Arrays, Runs};

#[derive(clap::Args)]
pub struct Model {
    /// A `.tflite`, `.onnx` or plan file
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,
    /// The most memory that the model may take [default: 1 GiB, or 4 for a plan file, plus a multiple of its size]
    #[arg(long, value_name = "BYTES")]
    memory_limit: Option<usize>,
    /// Fix a size that an ONNX model names [default: 1 for a batch, or what the arrays have]
    #[arg(long, value_name = "NAME=SIZE", value_parser = assignment::<usize>)]
    size: Vec<(String, usize)>,
    /// Fix all sizes of an ONNX model's input
    #[arg(long, value_name = "INPUT=SIZE,..", value_parser = list::<usize>)]
    shape: Vec<(String, Vec<usize>)>,
    /// Make an ONNX model's input a constant
    #[arg(long, value_name = "INPUT=NUMBER,..", value_parser = list::<f64>)]
    constant: Vec<(String, Vec<f64>)>,
    /// Make an ONNX model's input and output one state, which starts as zeros
    #[arg(long, value_name = "INPUT=OUTPUT", value_parser = assignment::<String>)]
    state: Vec<(String, String)>,
}

fn assignment<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    text: &str,
) -> Result<(String, T)> {
    let (name, value) = text.rsplit_once('=').context("it needs a `=`")?;
    Ok((name.to_owned(), value.parse()?))
}

fn list<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    text: &str,
) -> Result<(String, Vec<T>)> {
    let (name, items) = assignment::<String>(text)?;
    Ok((
        name,
        items
            .split(',')
            .filter(|own| !own.is_empty())
            .map(|own| own.trim().parse())
            .collect::<Result<_, _>>()?,
    ))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Tflite,
    Onnx,
    Plan,
}

impl Model {
    /// The file's contents say what it is. Its name only decides whose error a file of another kind gets.
    pub fn format(&self) -> Result<Format> {
        let (path, mut start) = (&self.path, [0; 8]);
        // The reader says why a file cannot be read.
        let is_read = path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        let format = match (is_read.then_some(start), path.extension().and_then(|own| own.to_str()))
        {
            (Some([.., b'T', b'F', b'L', b'3']), _) => Format::Tflite,
            (Some([0x89, b'S', b'W', b'P', ..]), _) => Format::Plan,
            (Some([8, ..]), _) | (_, Some("onnx" | "ort")) => Format::Onnx,
            (_, Some("plan")) => Format::Plan,
            _ => Format::Tflite,
        };
        let options = self.size.len() + self.shape.len() + self.constant.len() + self.state.len();
        ensure!(
            format == Format::Onnx || options == 0,
            "{}: `--size`, `--shape`, `--constant` and `--state` are for ONNX models",
            path.display()
        );
        Ok(format)
    }

    pub fn onnx(&self) -> Result<onnx::Model> {
        let mut own = self.memory_limit.map_or_else(
            || onnx::Model::open(&self.path),
            |bytes| onnx::Model::open_with_limit(&self.path, bytes),
        )?;
        own = self.size.iter().fold(own, |own, (name, size)| own.with_size(name, *size));
        own = self.shape.iter().fold(own, |own, (name, sizes)| own.with_shape(name, sizes));
        own = self.state.iter().fold(own, |own, (input, output)| own.with_state(input, output));
        for (name, numbers) in &self.constant {
            let declared = own
                .inputs()
                .iter()
                .find(|input| input.name == *name)
                .and_then(|input| input.sizes.as_deref());
            let size = |size: &Size| if let Size::Fixed(own) = size { *own } else { numbers.len() };
            let sizes = self.shape.iter().find(|(input, _)| input == name).map_or_else(
                || declared.into_iter().flatten().map(size).collect(),
                |(_, sizes)| sizes.clone(),
            );
            own = own.with_constant(
                name,
                DynTensor::from_vec(&sizes, numbers.clone())
                    .with_context(|| format!("the constant {name:?}"))?,
            );
        }
        Ok(own)
    }

    pub fn load(&self) -> Result<DynPlan> {
        let path = &self.path;
        Ok(match (self.format()?, self.memory_limit) {
            (Format::Onnx, _) => self.onnx()?.compile()?,
            (Format::Plan, None) => DynPlan::load(path)?,
            (Format::Plan, Some(bytes)) => DynPlan::load_with_limit(path, bytes)?,
            (Format::Tflite, None) => tflite::load(path)?,
            (Format::Tflite, Some(bytes)) => tflite::load_with_limit(path, bytes)?,
        })
    }

    /// The plan, and its inputs from the archive at `path`. Those give an ONNX model its sizes.
    pub fn load_for(&self, path: &Path, runs: Runs) -> Result<(DynPlan, Arrays)> {
        if self.format()? != Format::Onnx {
            let plan = self.load()?;
            let arrays =
                Archive::open(path, plan.inputs().map(|own| own.name), runs)?.inputs(&plan)?;
            return Ok((plan, arrays));
        }
        let model = self.onnx()?;
        let is_given = |name: &String| {
            self.constant
                .iter()
                .map(|(own, _)| own)
                .chain(self.state.iter().map(|(own, _)| own))
                .any(|own| own == name)
        };
        let open = Vec::from_iter(model.inputs().iter().filter(|own| !is_given(&own.name)));
        // If an input is not supported, no archive can help.
        let archive =
            Archive::open(path, open.iter().map(|own| &*own.name), runs).map_err(|error| {
                match model.compile() {
                    Err(Error::Unsupported(own))
                        if own.missing.iter().any(|missing| missing.op == "input") =>
                    {
                        Error::Unsupported(own).into()
                    }
                    _ => error,
                }
            })?;
        let batch = |input: &onnx::Declaration| match input.sizes.as_deref()?.first()? {
            Size::Fixed(size) => Some(*size),
            Size::Named(name) => {
                self.size.iter().find(|(own, _)| own == name).map(|(_, size)| *size)
            }
            Size::Unknown => None,
        };
        let example = |model, input: &&onnx::Declaration| {
            archive.give_example(model, input, batch(input).unwrap_or(1))
        };
        let plan = open
            .iter()
            .filter(|input| input.is_supported())
            .try_fold(model.clone(), example)?
            .compile()?;
        let arrays = Arrays {
            halves: model
                .outputs()
                .iter()
                .filter(|own| own.dtype == "f16")
                .map(|own| own.name.clone())
                .collect(),
            ..archive.inputs(&plan)?
        };
        Ok((plan, arrays))
    }

    /// [`load_for`](Self::load_for) or, with no archive, so many `seeded` runs.
    pub fn load_with(
        &self,
        path: Option<&Path>,
        runs: Runs,
        seeded: fn(&DynPlan) -> usize,
    ) -> Result<(DynPlan, Arrays)> {
        let Some(path) = path else {
            let plan = self.load()?;
            let arrays = Arrays::seeded(&plan, seeded(&plan));
            return Ok((plan, arrays));
        };
        self.load_for(path, runs)
    }
}

/// Fails if writing `target` would replace one of the command's `sources`.
pub fn keep_sources(target: &Path, sources: &[&Path]) -> Result<()> {
    let is_source = fs::canonicalize(target).is_ok_and(|target| {
        sources.iter().any(|own| fs::canonicalize(own).is_ok_and(|own| own == target))
    });
    ensure!(
        !is_source,
        "{}: it is read by this command, and would be lost; write to another file",
        target.display()
    );
    Ok(())
}

/// Replaces a file all at once, or not at all.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    Ok(shapewise::plan::import::replace_file(path, contents)?)
}
