//! The command as its users call it, on the importer's small models.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use shapewise::io::StateDict;
use shapewise::plan::DynPlan;
use shapewise::prelude::*;
use shapewise::{DynTensor, Element};

/// A folder to work in.
struct Desk {
    folder: tempfile::TempDir,
    cases: StateDict,
}

impl Desk {
    /// With the model of `case` as `model.tflite`.
    fn with(case: &str) -> Self {
        let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/../import/tests/fixtures/tflite.npz");
        let desk = Self {
            folder: tempfile::tempdir().unwrap(),
            cases: StateDict::load_npz(cases).unwrap(),
        };
        desk.use_model(case);
        desk
    }

    fn use_model(&self, case: &str) {
        let key =
            if case.starts_with("refused/") { case.to_owned() } else { format!("{case}/model") };
        fs::write(self.path("model.tflite"), self.array::<u8>(&key).to_vec()).unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn array<E: Element>(&self, key: &str) -> DynTensor<E> {
        self.cases.get(key).unwrap()
    }

    fn save<E: Element>(&self, name: &str, arrays: &[(&str, &DynTensor<E>)]) {
        let mut archive = StateDict::new();
        arrays.iter().for_each(|&(key, array)| archive.insert(key, array.clone()));
        archive.save_npz(self.path(name)).unwrap();
    }

    fn call(&self, line: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shapewise"));
        let output =
            command.args(line.split(' ')).current_dir(self.folder.path()).output().unwrap();
        assert_eq!(
            output.status.code(),
            Some(status),
            "{line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(if status == 0 { output.stdout } else { output.stderr }).unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.call(line, 0)).unwrap()
    }

    fn refuses(&self, line: &str, reason: &str) {
        let message = self.call(line, 1);
        assert!(message.contains(reason), "{line}: {message}");
    }
}

const RUN: &str = "run model.tflite --inputs in.npz --outputs out.npz";
const DELAY: &str = "delay i8 by micro";
const HOSTILE: &str = "every_step i8 by micro";

#[test]
fn each_command_has_help_with_examples() {
    let desk = Desk::with(DELAY);
    assert!(desk.call("--help", 0).contains("Examples:"));
    for command in ["inspect", "run", "bench", "quantize", "emit"] {
        assert!(
            desk.call(&format!("{command} --help"), 0)
                .contains(&format!("\n  shapewise {command} "))
        );
    }
    desk.refuses("run model.tflite", "--inputs");
    desk.refuses("inspect other.tflite", "other.tflite");
}

#[test]
fn run_keeps_the_state_from_step_to_step() {
    let desk = Desk::with(DELAY);
    let (input, expected) = (
        desk.array::<i8>(&format!("{DELAY}/input_0")),
        desk.array::<i8>(&format!("{DELAY}/output_0")),
    );
    let about = desk.json("inspect model.tflite --json");
    let name = |ports: &str| about[ports][0]["name"].as_str().unwrap();
    let found =
        || StateDict::load_npz(desk.path("out.npz")).unwrap().get::<i8>(name("outputs")).unwrap();
    for key in ["arr_0", name("inputs")] {
        desk.save("in.npz", &[(key, &input)]);
        desk.call(&format!("{RUN} --steps"), 0);
        assert_eq!((found().sizes(), found().to_vec()), (expected.sizes(), expected.to_vec()));
    }
    desk.refuses(RUN, "`--steps` runs it once for each entry");
    desk.save("in.npz", &[("arr_0", &input.select(0, 0).unwrap())]);
    desk.call(RUN, 0);
    assert_eq!(found().to_vec(), expected.select(0, 0).unwrap().to_vec());
}

#[test]
fn run_refuses_arrays_that_do_not_fit_and_loses_no_file() {
    let desk = Desk::with(DELAY);
    let input = desk.array::<i8>(&format!("{DELAY}/input_0")).select(0, 0).unwrap();
    fs::write(desk.path("out.npz"), "earlier").unwrap();
    desk.save("in.npz", &[("arr_0", &input.cast::<f32>().unwrap())]);
    desk.refuses(RUN, "it holds f32, and the model takes i8, which is `round(number /");
    desk.save("in.npz", &[("arr_0", &input), ("arr_1", &input)]);
    desk.refuses(RUN, r#"it has the arrays ["arr_0", "arr_1"]"#);
    desk.save("in.npz", &[("arr_0", &DynTensor::<i8>::from_vec(&[2], vec![1, 2]).unwrap())]);
    desk.refuses(RUN, "it has the shape [2]");
    desk.refuses("run model.tflite --inputs in.npz --outputs ./in.npz", "would be lost");
    assert_eq!(desk.text("out.npz"), "earlier");
}

#[test]
fn outputs_are_written_in_the_models_order() {
    let desk = Desk::with(DELAY);
    let plan =
        Plan::from_fn(|x: Tensor<s![2]>| (x.clone() + 1.0, x.argmax()), Tensor::zeros()).unwrap();
    plan.with_names(&["x"], &["zebra", "aardvark"]).unwrap().save(desk.path("model")).unwrap();
    desk.save("in.npz", &[("x", &DynTensor::from_vec(&[2], vec![0.5_f64, 2.0]).unwrap())]);
    desk.call("run model --inputs in.npz --outputs out.npz", 0);
    let file = String::from_utf8_lossy(&fs::read(desk.path("out.npz")).unwrap()).into_owned();
    assert!(file.find("zebra.npy").unwrap() < file.find("aardvark.npy").unwrap());
    assert_eq!(
        StateDict::load_npz(desk.path("out.npz")).unwrap().get::<f32>("zebra").unwrap().to_vec(),
        [1.5, 3.0]
    );
}

#[test]
fn inspect_describes_a_model_or_what_it_lacks() {
    let desk = Desk::with(DELAY);
    let about = desk.json("inspect model.tflite --json");
    assert_eq!(
        (&about["state"][0]["name"], &about["state"][0]["shape"]),
        (&json!("newer"), &json!([2, 3]))
    );
    assert!(
        about["flash_bytes"].as_u64() > about["weight_bytes"].as_u64()
            && about["unsupported"] == json!([])
    );

    desk.use_model("refused/several");
    assert_eq!(desk.json("inspect model.tflite --json")["unsupported"][0]["count"], 2);
    assert!(desk.call("inspect model.tflite", 0).contains("WHERE (1 node"));
    desk.refuses("emit model.tflite --to out", "WHERE (1 node");
    assert!(!desk.path("out").exists());
}

#[test]
fn names_stay_text() {
    let desk = Desk::with(HOSTILE);
    let printed = desk.call("inspect model.tflite --graph graph.svg --arena arena.svg", 0);
    desk.call("emit model.tflite --to out --firmware", 0);
    for text in [
        printed,
        desk.text("graph.svg"),
        desk.text("arena.svg"),
        desk.text("out/src/model.rs"),
        desk.text("out/src/main.rs"),
    ] {
        assert!(
            !text.contains(['\x1b', '\u{202e}']) && !text.contains("\ncompile_error!(\"a name"),
            "{text}"
        );
    }
    let graph = desk.text("graph.svg");
    assert!(
        graph.contains("depthwise_conv_2d")
            && graph.matches("<text").count() == graph.matches("</text>").count()
    );
}

#[test]
fn bench_times_the_run_and_each_step() {
    let times = Desk::with("network i8 by micro").json("bench model.tflite --threads 2 --json");
    assert!(times["us"].as_f64().unwrap() >= times["least_us"].as_f64().unwrap());
    let steps = times["steps"].as_array().unwrap();
    assert!(steps.len() > 3 && steps.iter().all(|step| step["us"].is_f64()));
}

#[test]
fn quantize_writes_a_plan_that_is_close() {
    let (case, quantize) =
        ("network f32 by litert", "quantize model.tflite --samples in.npz --to int8.plan");
    let desk = Desk::with(case);
    desk.save("in.npz", &[("arr_0", &desk.array::<f32>(&format!("{case}/input_0")))]);
    assert!(desk.call(quantize, 0).contains("wrote int8.plan"));
    assert!(DynPlan::load(desk.path("int8.plan")).unwrap().graph_text().contains(": i8["));
    desk.call("run int8.plan --inputs in.npz --outputs out.npz --steps", 0);
    let outputs = StateDict::load_npz(desk.path("out.npz")).unwrap();
    let found = outputs.get::<f32>("t17").unwrap().to_vec();
    let expected = desk.array::<f32>(&format!("{case}/output_0")).to_vec();
    let largest = expected.iter().fold(0.0, |most, own| own.abs().max(most));
    assert!(
        found.len() == expected.len()
            && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.04 * largest)
    );

    desk.use_model("network i8 by micro");
    desk.refuses(quantize, "quantized already");
}

#[test]
fn emitting_again_keeps_what_the_user_wrote() {
    let desk = Desk::with(DELAY);
    desk.call("emit model.tflite --to 2-Stage --firmware", 0);
    let manifest = desk.text("2-Stage/Cargo.toml") + "# mine\n";
    assert!(manifest.contains(r#"name = "model_2_stage""#));
    fs::write(desk.path("2-Stage/Cargo.toml"), &manifest).unwrap();
    desk.use_model(HOSTILE);
    desk.call("emit model.tflite --to 2-Stage --firmware", 0);
    assert_eq!(desk.text("2-Stage/Cargo.toml"), manifest);
    assert!(desk.text("2-Stage/src/model.rs").contains("OUTPUT_2_SCALE"));
    assert!(!desk.path("2-Stage/recorded/output.bin").exists());

    fs::create_dir_all(desk.path("mine/src")).unwrap();
    fs::write(desk.path("mine/src/lib.rs"), "// mine").unwrap();
    desk.refuses("emit model.tflite --to mine", r#"["src/lib.rs"] would be lost"#);
    assert!(desk.text("mine/src/lib.rs") == "// mine" && !desk.path("mine/Cargo.toml").exists());
}
