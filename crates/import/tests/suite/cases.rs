//! The committed models, with their inputs and the reference's outputs.

use shapewise::DType;
use shapewise::io::StateDict;
use shapewise::plan::{DynPlan, DynView, Input};

pub struct Cases(pub StateDict);

/// Evaluates `$code` with `$name` as the type of `$dtype`.
macro_rules! with_type {
    ($dtype:expr, |$name:ident| $code:expr) => {
        with_type!($dtype, $name, $code, F32 f32, F64 f64, I8 i8, U8 u8, I16 i16, I32 i32, I64 i64, Bool bool)
    };
    ($dtype:expr, $name:ident, $code:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $name = $type;
                $code
            })*
            other => panic!("no model has {other}"),
        }
    };
}

/// Elements of any type.
pub trait Elements {
    fn input(&self) -> Input<'_>;
}

impl<E: shapewise::Element + shapewise::plan::PlanElement> Elements for Vec<E> {
    fn input(&self) -> Input<'_> {
        self.into()
    }
}

pub fn zeros(plan: &DynPlan) -> Vec<Box<dyn Elements>> {
    plan.inputs()
        .map(|own| {
            with_type!(own.dtype, |E| Box::new(vec![E::default(); own.sizes.iter().product()])
                as Box<dyn Elements>)
        })
        .collect()
}

fn numbers(view: DynView<'_>) -> Vec<f64> {
    with_type!(view.info().dtype, |E| view
        .to_tensor::<E>()
        .unwrap()
        .cast::<f64>()
        .unwrap()
        .to_vec())
}

/// One run's outputs.
pub fn run(plan: &mut DynPlan, inputs: &[Box<dyn Elements>]) -> shapewise::Result<Vec<Vec<f64>>> {
    let names: Vec<_> = plan.inputs().map(|own| own.name.to_owned()).collect();
    let given: Vec<_> =
        names.iter().zip(inputs).map(|(name, own)| (name.as_str(), own.input())).collect();
    Ok(plan.run(&given)?.iter().map(numbers).collect())
}

impl Cases {
    /// `TFLITE_CASES` or `ONNX_CASES` names another archive of the generator's.
    fn of(format: &str) -> Self {
        let committed = format!("{}/tests/fixtures/{format}.npz", env!("CARGO_MANIFEST_DIR"));
        let other = std::env::var_os(format!("{}_CASES", format.to_uppercase()));
        Self(StateDict::load_npz(other.unwrap_or(committed.into())).unwrap())
    }

    pub fn tflite() -> Self {
        Self::of("tflite")
    }

    pub fn onnx() -> Self {
        Self::of("onnx")
    }

    /// An ONNX model that has no reference.
    pub fn whole(&self, name: &str) -> Vec<u8> {
        self.0.get::<u8>(&format!("whole/{name}")).unwrap().to_vec()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|key| key.strip_suffix("/model"))
    }

    pub fn file(&self, name: &str) -> Vec<u8> {
        self.0.get::<u8>(&format!("{name}/model")).unwrap().to_vec()
    }

    /// A model that has no reference.
    pub fn refused(&self, name: &str) -> Vec<u8> {
        self.0.get::<u8>(&format!("refused/{name}")).unwrap().to_vec()
    }

    /// The first way in which `plan` differs from the reference. Only floats that no integers lead to have a tolerance.
    pub fn difference(&self, name: &str, plan: &mut DynPlan) -> Option<String> {
        let array = |kind: &str, index: usize| {
            let key = format!("{name}/{kind}_{index}");
            let dtype = self.0.dtype(&key).unwrap();
            (dtype, with_type!(dtype, |E| self.0.get::<E>(&key).unwrap().cast::<f64>().unwrap()))
        };
        let inputs: Vec<_> = (0..plan.inputs().len()).map(|index| array("input", index)).collect();
        let outputs: Vec<_> =
            (0..plan.outputs().len()).map(|index| array("output", index)).collect();
        for (info, (dtype, all)) in
            plan.inputs().chain(plan.outputs()).zip(inputs.iter().chain(&outputs))
        {
            if (info.dtype, info.sizes) != (*dtype, &all.sizes()[1..]) {
                return Some(format!("{info} should be {dtype}{:?}", &all.sizes()[1..]));
            }
        }
        let is_exact = name.contains("quantize ")
            || name.starts_with("Cast")
            || name.starts_with("Mod")
            || plan.graph_text().contains("tflite(");
        for step in 0..inputs[0].1.sizes()[0] {
            let given = inputs.iter().enumerate().map(|(index, (dtype, _))| {
                with_type!(*dtype, |E| {
                    let all = self.0.get::<E>(&format!("{name}/input_{index}")).unwrap();
                    Box::new(all.select(0, step).unwrap().to_vec()) as Box<dyn Elements>
                })
            });
            let found = match run(plan, &given.collect::<Vec<_>>()) {
                Ok(found) => found,
                Err(error) => return Some(error.to_string()),
            };
            for (found, (dtype, all)) in found.iter().zip(&outputs) {
                let expected = all.clone().select(0, step).unwrap().to_vec();
                let largest = expected.iter().fold(0.0, |most, own| own.abs().max(most));
                let tolerance =
                    if *dtype == DType::F32 && !is_exact { 1e-5 * largest } else { 0.0 };
                // ONNX leaves the rounding inside a quantized layer open, so results may be two steps apart.
                let tolerance =
                    if name.starts_with("int8 ") { 2.0 * largest / 127.0 } else { tolerance };
                let is_close = |at: &usize| {
                    found[*at] == expected[*at] || (found[*at] - expected[*at]).abs() <= tolerance
                };
                let wrong: Vec<_> = (0..found.len()).filter(|at| !is_close(at)).collect();
                if let Some(&at) = wrong.first() {
                    return Some(format!(
                        "in run {step}, {} of {} differ: element {at} is {}, not {}",
                        wrong.len(),
                        found.len(),
                        found[at],
                        expected[at]
                    ));
                }
            }
        }
        None
    }
}
