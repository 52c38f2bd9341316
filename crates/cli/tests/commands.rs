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

    /// With the ONNX model under `key` as `model.onnx`.
    fn with_onnx(key: &str) -> Self {
        let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/../import/tests/fixtures/onnx.npz");
        let desk = Self {
            folder: tempfile::tempdir().unwrap(),
            cases: StateDict::load_npz(cases).unwrap(),
        };
        fs::write(desk.path("model.onnx"), desk.array::<u8>(key).to_vec()).unwrap();
        desk
    }

    fn output<E: Element>(&self, key: &str) -> DynTensor<E> {
        StateDict::load_npz(self.path("out.npz")).unwrap().get(key).unwrap()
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
    for command in ["inspect", "run", "bench", "quantize", "emit", "import", "export"] {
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

#[test]
fn a_command_from_a_repository_names_that_repository() {
    let (desk, root) = (
        Desk::with_onnx("blocks/model"),
        tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
    );
    let command = root.path().join(format!("bin/shapewise{}", std::env::consts::EXE_SUFFIX));
    fs::create_dir(root.path().join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_shapewise"), &command).unwrap();
    let library = |source: &str, line: &str| {
        let package = format!("shapewise-cli {} ({source})", env!("CARGO_PKG_VERSION"));
        let record = json!({"installs": {package: {}}}).to_string();
        fs::write(root.path().join(".crates2.json"), record).unwrap();
        let mut command = Command::new(&command);
        command.args(line.split(' ')).args(["model.onnx", "--size", "batch=1", "--to", "net"]);
        assert!(command.current_dir(desk.folder.path()).output().unwrap().status.success());
        desk.text("net/Cargo.toml").split_once("\", ").unwrap().1.trim().to_owned()
    };
    let branch = "git+https://me:secret@example.org/a@b?branch=fix#2#0123abc";
    assert_eq!(library(branch, "import"), r#"git = "https://example.org/a@b", branch = "fix#2" }"#);
    assert_eq!(
        library(branch, "emit"),
        r#"git = "https://example.org/a@b", rev = "0123abc", default-features = false }"#
    );
    assert_eq!(
        library("git+ssh://git@example.org/a#0123abc", "import"),
        r#"git = "ssh://git@example.org/a" }"#
    );
    assert!(library("path+file:///a", "import").starts_with("path = "));
}

#[test]
fn inspect_gives_the_arena_that_emit_does() {
    for case in [DELAY, HOSTILE, "network i8 by micro"] {
        let desk = Desk::with(case);
        let bytes = &desk.json("inspect model.tflite --json")["arena_bytes"];
        let said = desk.call("emit model.tflite --to net", 0);
        assert!(
            said.trim_end().ends_with(&format!("an arena of at most {bytes}")),
            "{bytes}: {said}"
        );
    }
}

#[test]
fn a_crate_is_a_workspace_of_its_own_unless_it_is_a_member() {
    let desk = Desk::with(DELAY);
    let workspace = "[workspace]\nexclude = [\"apart\"]\nmembers = [\"member\", \"all/*\"]\n";
    fs::write(desk.path("Cargo.toml"), workspace).unwrap();
    for (folder, is_own) in [("member", false), ("all/net", false), ("apart", true), ("net", true)]
    {
        desk.call(&format!("emit model.tflite --to {folder}"), 0);
        assert_eq!(
            desk.text(&format!("{folder}/Cargo.toml")).contains("[workspace]"),
            is_own,
            "{folder}"
        );
    }
}

#[test]
fn emit_takes_options_and_writes_a_header() {
    let desk = Desk::with(HOSTILE);
    desk.refuses("emit model.tflite --to net --ram 10", "the least that they can take is");
    assert!(!desk.path("net").exists());
    desk.call("emit model.tflite --to net --c --self-test --section .weights", 0);
    let header = desk.text("net/net.h");
    assert!(
        header.contains("const int16_t *net_output_2(net_model *model);")
            && header.contains("net_self_test(")
    );
    assert!(
        header.is_ascii()
            && !header.contains("compile_error!")
            && header.matches("/*").count() == header.matches("*/").count()
    );
    assert!(
        desk.text("net/Cargo.toml").contains("staticlib")
            && desk.text("net/src/model.rs").contains("\".weights\"")
    );
}

const RUN_ONNX: &str = "run model.onnx --inputs in.npz --outputs out.npz";

#[test]
fn an_onnx_model_takes_its_sizes_from_the_arrays_or_the_options() {
    let desk = Desk::with_onnx("whole/open");
    desk.refuses("inspect model.onnx", "give those of `x: f32[batch, steps, 4]`");
    assert!(
        desk.call("inspect model.onnx --size steps=5", 0)
            .contains(r#"depends on the values of ["k"]"#)
    );
    assert_eq!(
        desk.json("inspect model.onnx --shape x=3,5,4 --constant k=2 --json")["outputs"][0]["shape"],
        json!([3, 2, 4])
    );
    let steps = |counts: [i64; 2]| {
        let mut archive = StateDict::new();
        archive.insert("x", Tensor::<s![2, 1, 6, 4]>::ones());
        archive.insert("k", Tensor::from(counts).unsqueeze::<1>());
        archive.save_npz(desk.path("in.npz")).unwrap();
        format!("{RUN_ONNX} --steps")
    };
    desk.call(&steps([3, 3]), 0);
    assert_eq!(desk.output::<f32>("y").sizes(), [2, 1, 3, 4]);
    desk.refuses(&steps([3, 4]), "all its entries must be equal");
    Desk::with(DELAY).refuses("inspect model.tflite --size batch=2", "are for ONNX models");
}

#[test]
fn an_onnx_model_keeps_its_state_and_its_halves() {
    let desk = Desk::with_onnx("whole/counter");
    desk.save("in.npz", &[("x", Tensor::<s![3, 1, 2]>::ones().as_dyn())]);
    desk.call(&format!("{RUN_ONNX} --steps --state total=next"), 0);
    assert_eq!(desk.output::<f32>("y").to_vec(), [-1.0, -1.0, -2.0, -2.0, -3.0, -3.0]);

    let desk = Desk::with_onnx("whole/halves");
    desk.save("in.npz", &[("x", Tensor::<s![3]>::ones().cast::<shapewise::f16>().as_dyn())]);
    desk.call(RUN_ONNX, 0);
    assert_eq!(
        StateDict::load_npz(desk.path("out.npz")).unwrap().dtype("y"),
        Some(shapewise::DType::F16)
    );
    assert_eq!(desk.output::<f32>("y").to_vec(), [1.0, 2.0, -2.0]);
}

#[test]
fn import_writes_a_crate_and_keeps_what_its_user_has_changed() {
    let desk = Desk::with_onnx("blocks/model");
    desk.call("import model.onnx --to net", 0);
    assert!(desk.text("net/src/lib.rs").contains("dims!(pub Batch);"));
    assert!(
        StateDict::load(desk.path("net/model.safetensors"))
            .unwrap()
            .dtype("stage1.0.gate.weight")
            .is_some()
    );
    fs::write(desk.path("net/src/lib.rs"), "mine").unwrap();
    desk.refuses("import model.onnx --to net --size batch=2", "would be lost");
    assert_eq!(desk.text("net/src/lib.rs"), "mine");
}

#[test]
fn an_onnx_model_can_be_quantized_and_exported() {
    let desk = Desk::with_onnx("blocks/model");
    desk.save("in.npz", &[("images", &desk.array::<f32>("blocks/input_0").squeeze(1).unwrap())]);
    desk.call("quantize model.onnx --samples in.npz --to int8.plan", 0);
    desk.call("export int8.plan --to int8.onnx", 0);
    assert!(
        desk.json("inspect int8.onnx --json")["steps"]
            .as_array()
            .unwrap()
            .iter()
            .any(|step| step["dtype"] == "i8")
    );
    desk.refuses("export model.onnx --to model.onnx", "would be lost");
}
