//! What `emit` writes. `tests/emitted/` builds and runs it.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_error, fixture, rng};

type Layer = Plan<Tensor<s![2, 3]>, Tensor<s![2, 4]>>;

fn plan() -> Result<Layer> {
    Plan::compile(&Linear::<3, 4>::init(&mut rng()), Tensor::zeros())
}

#[test]
fn the_code_has_typed_arrays_and_no_unsafe() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    plan()?.emit_to(&folder, "my-model_1")?;
    let code = std::fs::read_to_string(folder.path().join("my-model_1.rs")).unwrap();
    for expected in [
        "input: &[[f32; 3]; 2]",
        "-> &'a [[f32; 4]; 2]",
        "pub const ARENA_BYTES: usize = rt::room_for(&[32",
        "my-model_1.weights",
    ] {
        assert!(code.contains(expected), "{code}");
    }
    assert!(!code.contains("unsafe"));
    Ok(())
}

#[test]
fn options_that_cannot_be_met_are_refused() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let options = || shapewise::plan::EmitOptions::default().with_folder(&folder);
    for (options, reason) in [
        (options().with_ram_limit(31), "the least that they can take is"),
        (options().with_section("a\")] fn b("), "may have only"),
        (options().with_section(".a").with_replaceable_weights(true), "leave one of the two out"),
        (options().with_self_test(Tensor::<s![3, 2]>::zeros()), "the self-test needs the inputs"),
    ] {
        assert_error(plan()?.emit_with("model", &options), reason);
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    Ok(())
}

#[test]
fn a_name_cannot_reach_into_the_code_or_out_of_the_folder() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for name in ["", "../up", "a\"); fn b(", "line\nbreak", "@BODY@"] {
        assert_error(plan()?.emit_to(&folder, name), "may have only");
    }
    assert_error(plan()?.emit("model"), "not a build script");
    Ok(())
}

#[test]
#[ignore = "started by `cargo_is_told_to_watch_every_file_that_was_read`"]
fn as_a_build_script() -> Result<()> {
    if std::env::var_os("CARGO_CFG_TARGET_ARCH").is_none() {
        return Ok(());
    }
    shapewise::io::load_idx::<u8>(fixture("../../examples/data/digits-labels.idx.gz")).map(drop)?;
    StateDict::load(fixture("weights/shards"))?;
    plan()?.emit("model")
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it starts a process")]
fn cargo_is_told_to_watch_every_file_that_was_read() {
    let (folder, mut script) = (
        tempfile::tempdir().unwrap(),
        std::process::Command::new(std::env::current_exe().unwrap()),
    );
    script.args(["emitted::as_a_build_script", "--ignored", "--nocapture"]);
    let output =
        script.env("CARGO_CFG_TARGET_ARCH", "arm").env("OUT_DIR", folder.path()).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    for name in ["digits-labels.idx.gz", "index.json", "model-00002"] {
        assert!(
            printed
                .lines()
                .any(|line| line.contains("cargo::rerun-if-changed=") && line.contains(name)),
            "{printed}"
        );
    }
}

#[test]
fn the_architecture_page_quotes_a_real_plan() -> Result<()> {
    type Net = (Conv1d<1, 4, 3>, BatchNorm1d<4>, Gelu, Flatten, Linear<24, 2>);
    let (mut model, folder) = (Net::init(&mut rng()), tempfile::tempdir().unwrap());
    model.eval();
    let plan = Plan::compile(&model, Tensor::<s![1, 1, 8]>::zeros())?;
    plan.emit_to(&folder, "net")?;
    let code = std::fs::read_to_string(folder.path().join("net.rs")).unwrap();
    let real = [plan.as_dyn().graph_text(), plan.portable()?.summary().to_string(), code];
    let quotes: Vec<_> =
        include_str!("../../docs/architecture.md").split("```text\n").skip(1).collect();
    assert_eq!(quotes.len(), 3, "{}", real.join("\n"));
    for (quote, real) in quotes.iter().zip(real) {
        let mut lines = quote.lines().take_while(|&line| line != "```");
        assert!(lines.all(|line| real.lines().any(|own| own.trim() == line.trim())), "{real}");
    }
    Ok(())
}
