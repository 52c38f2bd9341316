//! A model's inputs and outputs for several runs, and the NumPy archives that hold them.

use std::any::Any;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use shapewise::io::StateDict;
use shapewise::plan::import::Tensors;
use shapewise::plan::{DynPlan, DynView, Input, PlanElement, TensorInfo};
use shapewise::rand::rngs::StdRng;
use shapewise::rand::{RngExt, SeedableRng};
use shapewise::runtime::bytes_of;
use shapewise::{Complex, DType, DynTensor, Element, f16};
use shapewise_import::onnx;

use crate::progress;

/// Evaluates `$code` with `$name` as the type of `$dtype`, which a plan can take or return.
macro_rules! with_element {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_element!($dtype, $name, $code, F32 f32, F64 f64, I64 i64, I32 i32, I16 i16, I8 i8, U8 u8, Bool bool, ComplexF32 Complex<f32>, ComplexF64 Complex<f64>)
    };
    ($dtype:expr, $name:ident, $code:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $name = $type;
                $code
            })*
            other => unreachable!("a plan has no port of {other}"),
        }
    };
}

/// The elements of one input or output, run after run.
pub trait Elements: Any {
    fn part(&self, run: usize, len: usize) -> Input<'_>;
    fn extend_from(&mut self, output: DynView<'_>) -> shapewise::Result<()>;
    fn bytes(&self) -> &[u8];
    /// Those of the first run.
    fn first(&self, sizes: &[usize]) -> shapewise::Result<Tensors>;
    fn move_to(
        &mut self,
        archive: &mut StateDict,
        key: &str,
        sizes: &[usize],
    ) -> shapewise::Result<()>;
}

impl<E: Element + PlanElement> Elements for Vec<E> {
    fn part(&self, run: usize, len: usize) -> Input<'_> {
        self[run * len..][..len].into()
    }

    fn extend_from(&mut self, output: DynView<'_>) -> shapewise::Result<()> {
        output.as_slice().map(|own| self.extend_from_slice(own))
    }

    fn bytes(&self) -> &[u8] {
        bytes_of(self)
    }

    fn first(&self, sizes: &[usize]) -> shapewise::Result<Tensors> {
        DynTensor::from_vec(sizes, self.iter().take(sizes.iter().product()).copied().collect())
            .map(Tensors::of)
    }

    fn move_to(
        &mut self,
        archive: &mut StateDict,
        key: &str,
        sizes: &[usize],
    ) -> shapewise::Result<()> {
        DynTensor::from_vec(sizes, std::mem::take(self)).map(|tensor| archive.insert(key, tensor))
    }
}

pub struct Array {
    pub name: String,
    /// Those of one run.
    sizes: Vec<usize>,
    pub elements: Box<dyn Elements>,
}

impl Array {
    fn new(info: TensorInfo<'_>, elements: Box<dyn Elements>) -> Self {
        Self { name: info.name.to_owned(), sizes: info.sizes.to_vec(), elements }
    }

    /// The greatest magnitude, if it holds `f32`.
    pub fn largest(&self) -> Option<f32> {
        let numbers = (&*self.elements as &dyn Any).downcast_ref::<Vec<f32>>()?;
        Some(
            numbers.iter().filter(|own| own.is_finite()).fold(0.0, |most, own| own.abs().max(most)),
        )
    }
}

/// How an archive's arrays fall into runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Runs {
    One,
    /// Each array has one more axis in front.
    Steps,
    /// The same, or they are batches of any size. The archive may have other arrays too.
    Samples,
}

pub struct Arrays {
    pub runs: usize,
    pub each: Vec<Array>,
    /// The outputs that the model has as `f16`, and its plan as `f32`.
    pub halves: Vec<String>,
}

impl Runs {
    /// How many runs an array of these `sizes` has for `input`.
    fn count(self, input: TensorInfo<'_>, sizes: &[usize]) -> Result<usize> {
        let steps =
            sizes.split_first().filter(|(_, rest)| *rest == input.sizes).map(|(&steps, _)| steps);
        match (self, steps, sizes, input.sizes) {
            (Self::One, ..) if sizes == input.sizes => Ok(1),
            (Self::One, Some(_), ..) => bail!(
                "it has the shape {sizes:?}, and the model takes {:?}; `--steps` runs it once for each entry",
                input.sizes
            ),
            (Self::One, ..) => {
                bail!("it has the shape {sizes:?}, and the model takes {:?}", input.sizes)
            }
            (_, Some(steps), ..) => Ok(steps),
            (Self::Samples, _, [samples, rest @ ..], [batch @ (1..), wanted @ ..])
                if rest == wanted && samples.is_multiple_of(*batch) =>
            {
                Ok(samples / batch)
            }
            _ => bail!(
                "it has the shape {sizes:?}, and should have the model's {:?} after one more axis",
                input.sizes
            ),
        }
    }
}

/// An archive of a model's inputs.
pub struct Archive {
    path: PathBuf,
    arrays: StateDict,
    /// The name of each input, with its key.
    keys: Vec<(String, String)>,
    runs: Runs,
}

impl Archive {
    pub fn open<'a>(
        path: &Path,
        inputs: impl Iterator<Item = &'a str>,
        runs: Runs,
    ) -> Result<Self> {
        let (arrays, named) =
            (StateDict::load_npz(path)?, Vec::from_iter(inputs.map(str::to_owned)));
        // This says why one cannot be read.
        if let Some(key) = arrays.keys().find(|key| {
            arrays.dtype(key).is_none()
                && (runs != Runs::Samples || named.iter().any(|own| own == key))
        }) {
            drop(arrays.get::<f32>(key).with_context(|| path.display().to_string())?);
        }
        let numbered = Vec::from_iter((0..named.len()).map(|index| format!("arr_{index}")));
        let has = |keys: &[String]| keys.iter().all(|key| arrays.dtype(key).is_some());
        let is_named = has(&named) && (arrays.len() == named.len() || runs == Runs::Samples);
        ensure!(
            is_named || has(&numbered) && arrays.len() == named.len(),
            "{}: it has the arrays {:?}, and the model takes {named:?}, by those names or in that order as {numbered:?}",
            path.display(),
            Vec::from_iter(arrays.keys().take(20)),
        );
        let keys =
            named.iter().cloned().zip(if is_named { named.clone() } else { numbered }).collect();
        Ok(Self { path: path.to_owned(), arrays, keys, runs })
    }

    fn key(&self, input: &str) -> &str {
        &self
            .keys
            .iter()
            .find(|(name, _)| name == input)
            .expect("it was opened for the model's inputs")
            .1
    }

    /// Its type, with halves as the `f32` that a plan takes.
    fn dtype(&self, key: &str) -> DType {
        match self.arrays.dtype(key).expect("the archive has it") {
            DType::F16 | DType::BF16 => DType::F32,
            other => other,
        }
    }

    fn about(&self, key: &str) -> String {
        format!("{}: the array {key:?}", self.path.display())
    }

    /// Gives `model` the first run's array for `input`. Samples with no axis of their own are taken a `batch` at a time.
    pub fn give_example(
        &self,
        model: onnx::Model,
        input: &onnx::Declaration,
        batch: usize,
    ) -> Result<onnx::Model> {
        let key = self.key(&input.name);
        with_element!(self.dtype(key), |E| {
            let all = self.arrays.get::<E>(key)?;
            let first = match self.runs {
                Runs::One => Ok(all),
                Runs::Samples
                    if input.sizes.as_ref().is_some_and(|sizes| sizes.len() == all.rank()) =>
                {
                    all.narrow(0, 0, batch)
                }
                _ => all.select(0, 0),
            };
            Ok(model.with_example(
                &input.name,
                first.with_context(|| format!("{} has no first entry", self.about(key)))?,
            ))
        })
    }

    /// An input that the plan does not take has become a constant, which every run must have.
    fn check_constants(&self, plan: &DynPlan) -> Result<()> {
        for (_, key) in self
            .keys
            .iter()
            .filter(|(name, _)| self.runs != Runs::One && plan.inputs().all(|own| own.name != name))
        {
            let is_constant = with_element!(self.dtype(key), |E| {
                let all = self.arrays.get::<E>(key)?;
                all.select(0, 0)?.broadcast(all.sizes())?.to_vec() == all.to_vec()
            });
            ensure!(
                is_constant,
                "{}: it decides the model's sizes, so all its entries must be equal",
                self.about(key)
            );
        }
        Ok(())
    }

    pub fn inputs(&self, plan: &DynPlan) -> Result<Arrays> {
        self.check_constants(plan)?;
        let (mut each, mut count) = (Vec::new(), None);
        for input in plan.inputs() {
            let key = self.key(input.name);
            let mut read = || {
                let found = self.dtype(key);
                let hint = input.quantization.map(|(scale, zero_point)| {
                    format!(", which is `round(number / {scale}) + {zero_point}`")
                });
                // NumPy's floats are `f64` unless it is told otherwise.
                let fits = found == input.dtype || (found, input.dtype) == (DType::F64, DType::F32);
                ensure!(
                    fits,
                    "it holds {found}, and the model takes {}{}",
                    input.dtype,
                    hint.unwrap_or_default()
                );
                let (sizes, elements) =
                    with_element!(input.dtype, |E| self.arrays.get::<E>(key).map(|own| (
                        own.sizes().to_vec(),
                        Box::new(own.to_vec()) as Box<dyn Elements>
                    ))?);
                let own = self.runs.count(input, &sizes)?;
                let (first, first_key) = *count.get_or_insert((own, key));
                ensure!(own == first, "it has {own} entries, and {first_key:?} has {first}");
                ensure!(
                    own == 0 || !elements.bytes().is_empty() || self.runs == Runs::One,
                    "it has no elements"
                );
                Ok(Array::new(input, elements))
            };
            each.push(read().with_context(|| self.about(key))?);
        }
        Ok(Arrays { runs: count.map_or(1, |(runs, _)| runs), each, halves: Vec::new() })
    }
}

impl Arrays {
    /// Inputs for when none are given: floats from 0 to 1, any bytes and `i16`, and zeros where they may be indices.
    pub fn seeded(plan: &DynPlan, runs: usize) -> Self {
        let mut rng = StdRng::seed_from_u64(0);
        let array = |input: TensorInfo<'_>| {
            let len = runs * input.sizes.iter().product::<usize>();
            macro_rules! random {
                ($type:ty) => {
                    Box::new(Vec::from_iter((0..len).map(|_| rng.random::<$type>())))
                };
            }
            let elements: Box<dyn Elements> = match input.dtype {
                DType::F32 => random!(f32),
                DType::I16 => random!(i16),
                DType::I8 => random!(i8),
                DType::U8 => random!(u8),
                other => with_element!(other, |E| Box::new(vec![E::default(); len])),
            };
            Array::new(input, elements)
        };
        Self { runs, each: plan.inputs().map(array).collect(), halves: Vec::new() }
    }

    /// The inputs of one run.
    pub fn of_run(&self, run: usize) -> Vec<(&str, Input<'_>)> {
        self.each
            .iter()
            .map(|own| (own.name.as_str(), own.elements.part(run, own.sizes.iter().product())))
            .collect()
    }

    /// Those of the first run, as tensors.
    pub fn first(&self) -> shapewise::Result<Vec<Tensors>> {
        self.each.iter().map(|own| own.elements.first(&own.sizes)).collect()
    }

    /// The outputs of `plan` for these inputs, with its state carried from run to run.
    pub fn through(&self, plan: &mut DynPlan) -> Result<Self> {
        let empty = |output: TensorInfo<'_>| {
            Array::new(output, with_element!(output.dtype, |E| Box::new(Vec::<E>::new())))
        };
        let (mut each, bar) =
            (Vec::from_iter(plan.outputs().map(empty)), progress::bar("running", self.runs));
        for run in bar.wrap_iter(0..self.runs) {
            let outputs = plan.run(&self.of_run(run)).with_context(|| format!("in run {run}"))?;
            each.iter_mut()
                .zip(outputs.iter())
                .try_for_each(|(own, output)| own.elements.extend_from(output))?;
        }
        Ok(Self { runs: self.runs, each, halves: self.halves.clone() })
    }

    pub fn save(mut self, path: &Path, runs: Runs) -> Result<()> {
        let (mut archive, front) =
            (StateDict::new(), Vec::from_iter((runs != Runs::One).then_some(self.runs)));
        for Array { name, sizes, elements } in &mut self.each {
            elements.move_to(&mut archive, name, &[&front[..], sizes].concat())?;
            if self.halves.contains(name) {
                archive.insert(&*name, archive.get::<f32>(name)?.cast::<f16>()?);
            }
        }
        Ok(archive.save_npz_in_order(
            path,
            &Vec::from_iter(self.each.iter().map(|own| own.name.as_str())),
        )?)
    }
}
