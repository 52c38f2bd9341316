//! What is refused, and how.

use shapewise_import::{Error, tflite};

use crate::cases::Cases;

#[test]
fn one_error_lists_all_that_is_unsupported() {
    let error = tflite::from_bytes(&Cases::tflite().refused("several")).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"<bytes>: the model cannot be imported, because of
  MyOp (2 nodes, such as "t1"): this custom op is not supported
  WHERE (1 node: "t3"): this op is not supported
  CAST (1 node: "t5"): complex64 is not supported
  ADD (1 node: "t6"): complex64 is not supported
  REAL (1 node: "t7"): this op is not supported
  SIN (1 node: "t8"): i8 is not supported
  CAST (1 node: "t9"): string is not supported
  output (1 node: "t9"): string is not supported"#
    );
    let Error::Unsupported(own) = error else { panic!("{error}") };
    assert_eq!((&*own.inputs[0].sizes, &*own.outputs[0].dtype), (&[2, 4][..], "string"));
}

#[test]
fn nothing_is_dropped_or_guessed() {
    let cases = Cases::tflite();
    for (name, reason) in [
        ("newer_option", "it has an option that is not known"),
        ("fused_tanh", "its fused activation is not a kind of relu"),
        ("sparse", "sparse tensors are not supported"),
        ("scales_of_inputs", "scales are not one for each output channel"),
        ("no_scale", "a tensor of i8 has no scale"),
        ("peephole", "peepholes"),
        ("wrong_shape", "its operands give [1, 8, 4, 9], but the file says [1, 4, 4, 9]"),
        ("short_weight", "has 328 bytes, and its shape needs 336"),
        ("cycle", "no earlier node computes it"),
        ("huge", "it needs more memory than the limit of"),
    ] {
        let error = tflite::from_bytes(&cases.refused(name)).unwrap_err().to_string();
        assert!(error.contains(reason), "{name}: {error}");
    }
}

#[test]
fn other_formats_are_named() {
    let model = Cases::tflite().file("dense i8 by micro");
    let array = format!(
        "// Generated.\nalignas(8) const uint8_t model[] = {{{}}};",
        Vec::from_iter(model.iter().map(|byte| format!("{byte:#04x}"))).join(", ")
    );
    for (file, reason) in [
        (&b""[..], "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (array.as_bytes(), "C source"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "gzip"),
        (b"PK\x03\x04\x14\0\0\0\0\0", "zip archive"),
        (b"\x89HDF\r\n\x1a\n\0\0", "Keras"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"\x89SWPLAN\n\x01\0\0\0", "plan file"),
        (&model[..model.len() / 2], "damaged or truncated"),
    ] {
        let error = tflite::from_bytes(file).unwrap_err().to_string();
        assert!(error.contains(reason), "{reason}: {error}");
    }
}

#[test]
fn a_file_or_a_plan_over_the_limit_is_refused() {
    let (folder, file) =
        (tempfile::tempdir().unwrap(), Cases::tflite().file("network i8 by micro"));
    let path = folder.path().join("model.tflite");
    assert!(tflite::load(&path).unwrap_err().to_string().contains("model.tflite"));
    std::fs::write(&path, &file).unwrap();
    let error = |limit| tflite::load_with_limit(&path, limit).unwrap_err().to_string();
    assert!(error(file.len() - 1).contains("it is larger than the limit"));
    assert!(error(file.len()).contains("it needs more memory than the limit"));
    tflite::load_with_limit(&path, 1 << 20).unwrap();
}

#[test]
fn a_run_refuses_what_has_no_result() {
    let cases = Cases::tflite();
    let mut plan = tflite::from_bytes(&cases.refused("division")).unwrap();
    let mut divide = |a: [i8; 2], b: [i8; 2]| {
        Ok::<_, shapewise::Error>(
            plan.run(&[("t0", (&a).into()), ("t1", (&b).into())])?
                .get("t2")?
                .as_slice::<i8>()?
                .to_vec(),
        )
    };
    // 0 / -50 and 3 / 2
    assert_eq!(divide([3, 9], [-97, 7]).unwrap(), [-1, 5]);
    assert_eq!(divide([3, 9], [7, 3]).unwrap_err().to_string(), "div: an integer divisor is 0");

    let mut plan = tflite::from_bytes(&cases.file("gather_nd f32 by micro")).unwrap();
    let mut gather = |last: [i32; 2]| {
        plan.run(&[("t0", (&[0.0_f32; 24]).into()), ("t1", [last; 5].as_flattened().into())])
            .map(drop)
    };
    assert!(gather([2, 3]).is_ok() && gather([0, 4]).is_err() && gather([1, -1]).is_err());

    let mut plan = tflite::from_bytes(&cases.file("network i8 by micro")).unwrap();
    assert!(
        plan.run(&[("t0", (&[f32::NAN; 192]).into())]).unwrap_err().to_string().contains("NaN")
    );
    assert!(plan.quantize_weights().unwrap_err().to_string().contains("quantized already"));
}
