//! What users see of an imported model.

use shapewise::plan::DynPlan;
use shapewise_import::tflite;

use crate::cases::Cases;

fn load(cases: &Cases, name: &str) -> DynPlan {
    tflite::from_bytes(&cases.file(name)).unwrap()
}

#[test]
fn ports_keep_their_names_and_scales() {
    let cases = Cases::tflite();
    let names = |name| Vec::from_iter(load(&cases, name).outputs().map(|own| own.name.to_owned()));
    assert_eq!(names("as_saved no names i8 by micro"), ["output_0", "output_1"]);
    assert_eq!(names("as_saved equal names i8 by micro"), ["x", "x_1"]);
    let output = |name| {
        load(&cases, name).outputs().map(|own| (own.to_string(), own.quantization)).next().unwrap()
    };
    assert_eq!(
        output("softmax u8 by litert"),
        ("t1: u8[30, 10]".to_owned(), Some((1.0 / 256.0, 0)))
    );
    assert_eq!(
        output("softmax to i16 i8 by micro"),
        ("t1: i16[30, 10]".to_owned(), Some((1.0 / 65_536.0, -32_768)))
    );
}

#[test]
fn a_reset_starts_the_stream_again() {
    let (cases, name) = (Cases::tflite(), "delay i8 by micro");
    let mut plan = load(&cases, name);
    assert_eq!(
        Vec::from_iter(plan.states().map(|own| own.to_string())),
        ["newer: i8[2, 3]", "older: i8[2, 3]"]
    );
    assert!(
        cases.difference(name, &mut plan).is_none() && cases.difference(name, &mut plan).is_some()
    );
    plan.reset();
    assert_eq!(cases.difference(name, &mut plan), None);
}

#[test]
fn layers_take_one_step_and_keep_their_bytes() {
    let cases = Cases::tflite();
    let steps = |name| {
        Vec::from_iter(
            load(&cases, name).portable().unwrap().summary().steps.into_iter().map(|own| own.name),
        )
    };
    assert_eq!(steps("padded i8 by micro"), ["conv_2d"]);
    assert!(steps("network f32 by litert").contains(&"conv_2d + add + relu".to_owned()));
    for name in [
        "conv i8 weights f32 by litert",
        "conv dequantized f32 by litert",
        "dense channels f32 by litert",
    ] {
        assert!(
            load(&cases, name).summary().steps.iter().any(|own| own.has_int8_weights),
            "{name}"
        );
    }
}

/// `OVERWRITE=1` writes it.
#[test]
fn the_manual_has_the_table_of_ops() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tflite-ops.md");
    let page = std::fs::read_to_string(path).unwrap();
    let wanted = format!("{}{}", &page[..page.find("| op |").unwrap()], tflite::supported_ops());
    if std::env::var_os("OVERWRITE").is_some() {
        std::fs::write(path, &wanted).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), wanted);
}
