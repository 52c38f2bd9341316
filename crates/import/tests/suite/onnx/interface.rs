//! Sizes, constants, state, and ops of one's own.

use shapewise::prelude::*;
use shapewise_import::onnx::{self, Model};

use crate::cases::Cases;

fn model(name: &str) -> Model {
    Model::from_bytes(Cases::onnx().whole(name)).unwrap()
}

fn ports(model: &Model) -> Vec<String> {
    let plan = model.compile().unwrap();
    plan.inputs().chain(plan.outputs()).map(|own| own.to_string()).collect()
}

fn refusal(model: &Model) -> String {
    model.compile().unwrap_err().to_string()
}

fn run(plan: &mut DynPlan, x: &[f32]) -> Vec<f32> {
    plan.run(&[("x", x.into())]).unwrap().get("y").unwrap().as_slice().unwrap().to_vec()
}

#[test]
fn sizes_come_by_name_as_shapes_or_from_examples() {
    let open = model("open").with_constant("k", Tensor::from([2_i32]));
    assert!(
        refusal(&open)
            .contains("give those of `x: f32[batch, steps, 4]`: to the command with `--size`")
    );
    assert_eq!(ports(&open.clone().with_size("steps", 5)), ["x: f32[1, 5, 4]", "y: f32[1, 2, 4]"]);
    assert_eq!(ports(&open.clone().with_shape("x", &[3, 6, 4]))[1], "y: f32[3, 2, 4]");
    assert_eq!(
        ports(&open.clone().with_example("x", Tensor::<s![2, 3, 4]>::zeros()))[0],
        "x: f32[2, 3, 4]"
    );
    assert!(
        refusal(&open.clone().with_shape("x", &[3, 6, 5]))
            .contains("cannot have the shape [3, 6, 5]")
    );
    assert!(refusal(&open.clone().with_size("step", 5)).contains(r#"has a size named "step""#));
    assert!(
        refusal(&open.clone().with_shape("z", &[1])).contains(r#"no input "z", only ["x", "k"]"#)
    );
    assert!(
        refusal(&open.with_size("steps", 5).with_shape("x", &[1, 6, 4]))
            .contains(r#"the size "steps" is 5"#)
    );
}

#[test]
fn an_input_that_decides_a_size_must_be_a_constant() {
    let open = model("open").with_size("steps", 5);
    assert!(refusal(&open).contains(r#"its input 1 depends on the values of ["k"]"#));
    assert_eq!(
        ports(&open.clone().with_example("k", Tensor::from([3_i64]))),
        ["x: f32[1, 5, 4]", "y: f32[1, 3, 4]"]
    );
    assert!(
        refusal(&open.with_constant("k", Tensor::from([2.5_f32])))
            .contains("cannot hold the values")
    );
}

#[test]
fn an_input_and_an_output_can_be_one_state() {
    let counter = model("counter").with_state("total", "next");
    assert_eq!(ports(&counter), ["x: f32[1, 2]", "y: f32[1, 2]"]);
    let mut plan =
        counter.with_constant("total", Tensor::from([[10.0_f32, 20.0]])).compile().unwrap();
    assert_eq!(
        [run(&mut plan, &[1.0, 2.0]), run(&mut plan, &[1.0, 2.0])],
        [[-11.0, -22.0], [-12.0, -24.0]]
    );
    plan.reset();
    assert_eq!(run(&mut plan, &[0.0, 0.0]), [-10.0, -20.0]);
    let open = model("open").with_size("steps", 5).with_constant("k", Tensor::from([2_i64]));
    assert!(refusal(&open.with_state("x", "y")).contains("cannot be one state"));
}

#[test]
fn halves_are_computed_in_f32() {
    assert_eq!(run(&mut model("halves").compile().unwrap(), &[0.1, 0.1, 0.1]), [0.1, 0.2, -0.2]);
}

#[test]
fn an_op_of_ones_own_reads_its_attributes_and_constants() {
    assert!(refusal(&model("custom")).contains("local.Power"));
    let power =
        |call: &onnx::Call<'_>| call.input::<f32>(0)?.pow(call.input::<i64>(1)?.to_vec()[0] as f32);
    assert!(
        refusal(&model("custom").with_op("Power", power))
            .contains(r#"the attribute "gain" is not supported"#)
    );
    let whole = move |call: &onnx::Call<'_>| power(call)? * call.float("gain")?.unwrap() as f32;
    assert_eq!(
        run(
            &mut model("custom").with_op("local.Power", whole).compile().unwrap(),
            &[1.0, 2.0, 3.0]
        ),
        [3.0, 12.0, 27.0]
    );
    assert!(
        refusal(&model("custom").with_op("Power", |call| call.input::<i64>(0)))
            .contains("holds f32, and not i64")
    );
}

/// `OVERWRITE=1` writes it.
#[test]
fn the_manual_has_the_table_of_ops() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/onnx-ops.md");
    let page = std::fs::read_to_string(path).unwrap();
    let wanted = format!("{}{}", &page[..page.find("| op |").unwrap()], onnx::supported_ops());
    if std::env::var_os("OVERWRITE").is_some() {
        std::fs::write(path, &wanted).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), wanted);
}
