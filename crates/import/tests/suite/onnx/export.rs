//! Plans as ONNX. `onnx_exported.py` gives such files to ONNX's checker and to ONNX Runtime.

use shapewise::prelude::*;
use shapewise_import::{onnx, tflite};

use super::references::faults;
use crate::cases::Cases;

#[test]
fn each_case_gives_the_references_outputs_after_a_round_trip() {
    let refusal = |way| {
        format!(
            "LSTM {way} lengths: <bytes>: the plan cannot be written as ONNX, because of\n  rnn: ONNX gives an LSTM's memory only after its last step"
        )
    };
    assert_eq!(
        faults(|plan| onnx::Model::from_bytes(onnx::to_bytes(&plan)?)?.compile()),
        ["bidirectional", "reverse"].map(refusal)
    );
}

#[test]
fn a_state_becomes_an_input_and_an_output() {
    let counter = onnx::Model::from_bytes(Cases::onnx().whole("counter"))
        .unwrap()
        .with_state("total", "next");
    let model =
        onnx::Model::from_bytes(onnx::to_bytes(&counter.compile().unwrap()).unwrap()).unwrap();
    let ports = Vec::from_iter(model.inputs().iter().chain(model.outputs()).map(|own| &*own.name));
    assert_eq!(ports, ["x", "total", "y", "total_next"]);
}

#[test]
fn a_quantized_plan_stays_quantized() {
    let mut rng = StdRng::seed_from_u64(0);
    let (model, x) = (
        <(Linear<8, 16>, Relu, Linear<16, 4>)>::init(&mut rng),
        Tensor::<s![32, 8]>::randn(&mut rng),
    );
    let mut plan = Plan::compile(&model, x.clone()).unwrap().quantize([&x]).unwrap();
    let mut again =
        onnx::Model::from_bytes(onnx::to_bytes(plan.as_dyn()).unwrap()).unwrap().compile().unwrap();
    assert_eq!(again.summary().weight_bytes, plan.summary().weight_bytes);
    let expected = plan.run(&x).unwrap().to_vec();
    assert_eq!(
        again
            .run(&[("input", (&x.to_vec()[..]).into())])
            .unwrap()
            .get("output")
            .unwrap()
            .as_slice::<f32>()
            .unwrap(),
        expected
    );
}

#[test]
fn what_onnx_cannot_express_is_refused_and_nothing_is_written() {
    let (plan, folder) = (
        tflite::from_bytes(&Cases::tflite().file("dense i8 by micro")).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let error = onnx::save(&plan, folder.path().join("net.onnx")).unwrap_err().to_string();
    assert!(error.contains("tflite: ONNX has no op for TFLite's integer arithmetic"), "{error}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
