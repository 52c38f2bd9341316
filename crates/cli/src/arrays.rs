//! A model's inputs and outputs for several runs, and the NumPy archives that hold them.

use std::any::Any;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use shapewise::io::StateDict;
use shapewise::plan::{DynPlan, DynView, Input, PlanElement, TensorInfo};
use shapewise::rand::rngs::StdRng;
use shapewise::rand::{RngExt, SeedableRng};
use shapewise::runtime::bytes_of;
use shapewise::{Complex, DType, DynTensor, Element};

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

/// The key in `archive` of each of the plan's inputs.
fn keys(plan: &DynPlan, archive: &StateDict, runs: Runs) -> Result<Vec<String>> {
    let named = Vec::from_iter(plan.inputs().map(|own| own.name.to_owned()));
    let numbered = Vec::from_iter((0..named.len()).map(|index| format!("arr_{index}")));
    let has = |keys: &[String]| keys.iter().all(|key| archive.dtype(key).is_some());
    if has(&named) && (archive.len() == named.len() || runs == Runs::Samples) {
        return Ok(named);
    }
    ensure!(
        has(&numbered) && archive.len() == named.len(),
        "it has the arrays {:?}, and the model takes {named:?}, by those names or in that order as {numbered:?}",
        Vec::from_iter(archive.keys().take(20)),
    );
    Ok(numbered)
}

impl Arrays {
    /// The plan's inputs from an archive.
    pub fn load(plan: &DynPlan, path: &Path, runs: Runs) -> Result<Self> {
        let archive = StateDict::load_npz(path)?;
        let keys = keys(plan, &archive, runs).with_context(|| path.display().to_string())?;
        let (mut each, mut count) = (Vec::new(), None);
        for (input, key) in plan.inputs().zip(&keys) {
            let mut read = || {
                let found = archive.dtype(key).expect("the archive has it");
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
                let (sizes, elements) = with_element!(input.dtype, |E| archive.get::<E>(key).map(
                    |own| (own.sizes().to_vec(), Box::new(own.to_vec()) as Box<dyn Elements>)
                )?);
                let own = runs.count(input, &sizes)?;
                let first = *count.get_or_insert(own);
                ensure!(own == first, "it has {own} entries, and {:?} has {first}", keys[0]);
                ensure!(
                    own == 0 || !elements.bytes().is_empty() || runs == Runs::One,
                    "it has no elements"
                );
                Ok(Array::new(input, elements))
            };
            each.push(read().with_context(|| format!("{}: the array {key:?}", path.display()))?);
        }
        Ok(Self { runs: count.unwrap_or(1), each })
    }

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
        Self { runs, each: plan.inputs().map(array).collect() }
    }

    /// The inputs of one run.
    pub fn of_run(&self, run: usize) -> Vec<(&str, Input<'_>)> {
        self.each
            .iter()
            .map(|own| (own.name.as_str(), own.elements.part(run, own.sizes.iter().product())))
            .collect()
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
        Ok(Self { runs: self.runs, each })
    }

    pub fn save(mut self, path: &Path, runs: Runs) -> Result<()> {
        let (mut archive, front) =
            (StateDict::new(), Vec::from_iter((runs != Runs::One).then_some(self.runs)));
        for Array { name, sizes, elements } in &mut self.each {
            elements.move_to(&mut archive, name, &[&front[..], sizes].concat())?;
        }
        Ok(archive.save_npz_in_order(
            path,
            &Vec::from_iter(self.each.iter().map(|own| own.name.as_str())),
        )?)
    }
}
