//! Ops, patterns and quantized models against ONNX Runtime.

use shapewise::DType;
use shapewise::plan::{DynPlan, StepSummary};
use shapewise_import::{Result, onnx};

use crate::cases::Cases;

/// How each case fails, if it does.
pub fn faults(change: impl Fn(DynPlan) -> Result<DynPlan>) -> Vec<String> {
    let cases = Cases::onnx();
    let fault = |name: &str| {
        let fault = match onnx::Model::from_bytes(cases.file(name))
            .and_then(|model| change(model.compile()?))
        {
            Ok(mut plan) => cases.difference(name, &mut plan)?,
            Err(error) => error.to_string(),
        };
        Some(format!("{name}: {fault}"))
    };
    assert!(cases.names().count() > 200);
    cases.names().filter_map(fault).collect()
}

fn steps(cases: &Cases, name: &str) -> Vec<StepSummary> {
    // A host's steps depend on its CPU.
    let plan = onnx::Model::from_bytes(cases.file(name)).unwrap().compile().unwrap();
    plan.portable().unwrap().summary().steps
}

#[test]
fn each_case_gives_the_references_outputs() {
    assert_eq!(faults(Ok), [""; 0]);
    assert_eq!(faults(|plan| Ok(plan.portable()?)), [""; 0]);
}

#[test]
fn what_exporters_spell_out_is_one_step_and_what_only_resembles_it_is_not() {
    let cases = Cases::onnx();
    let patterns = Vec::from_iter(cases.names().filter(|name| name.starts_with("pattern ")));
    for name in &patterns {
        let found = Vec::from_iter(steps(&cases, name).into_iter().map(|own| own.name));
        match name.rsplit(' ').next().unwrap() {
            "none" => assert!(
                !found.iter().any(|own| ["gelu", "layer_norm"].contains(&&**own)),
                "{name}: {found:?}"
            ),
            steps => assert_eq!(found.join("+"), steps, "{name}"),
        }
    }
    assert_eq!(patterns.len(), 11);
}

#[test]
fn both_quantized_forms_run_as_int8_steps() {
    let cases = Cases::onnx();
    let names = Vec::from_iter(cases.names().filter(|name| name.starts_with("int8 Q")));
    for name in &names {
        let layers = steps(&cases, name)
            .into_iter()
            .filter(|own| own.multiply_adds > 0 || own.name.contains("pool"));
        assert_eq!(Vec::from_iter(layers.map(|own| own.dtype)), [DType::I8; 4], "{name}");
    }
    assert_eq!(names.len(), 5);
}
