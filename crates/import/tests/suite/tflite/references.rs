//! Each op against TFLite Micro or LiteRT.

use std::path::Path;

use shapewise::io::StateDict;
use shapewise::plan::DynPlan;
use shapewise_import::tflite;

use crate::cases::Cases;

fn check_all(change: impl Fn(DynPlan) -> DynPlan) {
    let cases = Cases::tflite();
    let fault = |name: &str| {
        let fault = match tflite::from_bytes(&cases.file(name)) {
            Ok(plan) => cases.difference(name, &mut change(plan))?,
            Err(error) => error.to_string(),
        };
        Some(format!("{name}: {fault}"))
    };
    let faults: Vec<_> = cases.names().filter_map(fault).collect();
    assert!(faults.is_empty() && cases.names().count() > 500, "{}", faults.join("\n"));
}

#[test]
fn each_case_gives_the_references_outputs() {
    check_all(|plan| plan);
}

#[test]
fn so_do_its_plan_file_and_its_portable_steps() {
    let folder = tempfile::tempdir().unwrap();
    check_all(|plan| {
        let path = folder.path().join("case.plan");
        plan.save(&path).unwrap();
        let loaded = DynPlan::load(&path).unwrap();
        assert!(loaded.inputs().chain(loaded.outputs()).eq(plan.inputs().chain(plan.outputs())));
        loaded.portable().unwrap()
    });
}

#[test]
fn no_case_needs_an_eager_step() {
    let cases = Cases::tflite();
    let is_eager = |name: &&str| {
        tflite::from_bytes(&cases.file(name))
            .unwrap()
            .summary()
            .steps
            .iter()
            .any(|step| step.is_eager)
    };
    assert_eq!(cases.names().filter(is_eager).collect::<Vec<_>>(), [""; 0]);
}

/// The files were written from these cases, and are never written again.
#[test]
fn plan_files_of_format_1_give_the_references_outputs() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/written");
    let cases = Cases(StateDict::load_npz(folder.join("tflite_1.npz")).unwrap());
    for (file, case) in
        [("tflite_1", "every_step i8 by micro"), ("tflite_float_1", "lstm clipped f32 by litert")]
    {
        let mut plan = DynPlan::load(folder.join(file).with_extension("plan")).unwrap();
        assert_eq!(cases.difference(case, &mut plan), None);
    }
}
