//! Models as typed Rust. `rust_sources.py` also builds and trains what is written for larger ones.

use std::collections::BTreeSet;

use shapewise::prelude::*;
use shapewise_import::{onnx, rust};

use crate::cases::Cases;

/// What is written for the case `blocks`.
#[path = "../../fixtures/blocks.rs"]
#[allow(unreachable_pub, reason = "it is written as a library")]
mod blocks;

fn source(file: Vec<u8>) -> shapewise_import::Result<rust::Source> {
    rust::from_onnx(&onnx::Model::from_bytes(file)?)
}

#[test]
fn the_committed_source_is_what_is_written() {
    // rustfmt changes only these.
    let tokens = |code: &str| code.replace(|own: char| own.is_whitespace() || own == ',', "");
    let written = source(Cases::onnx().file("blocks")).unwrap().code;
    assert_eq!(
        tokens(&written.replace("_bytes_", "blocks.onnx")),
        tokens(include_str!("../../fixtures/blocks.rs")),
        "{written}"
    );
}

#[test]
fn it_gives_the_references_outputs_for_any_batch_and_trains() {
    let cases = Cases::onnx();
    let model =
        blocks::Model::from_state_dict(source(cases.file("blocks")).unwrap().weights).unwrap();
    let [x, y] = ["input", "output"]
        .map(|kind| cases.0.get::<f32>(&format!("blocks/{kind}_0")).unwrap().squeeze(1).unwrap());
    assert_close!(
        model.forward(x.clone().typed::<s![blocks::Batch, 2, 8, 8]>().unwrap()),
        y.typed::<s![Dyn, 3]>().unwrap()
    );
    let mut trainer = Trainer::new(model, Sgd::new(0.01), ChaCha12Rng::seed_from_u64(0));
    let loss = |model: &blocks::Model| {
        model.forward(x.clone().typed::<s![blocks::Batch, 2, 8, 8]>().unwrap()).square().mean()
    };
    assert!(trainer.step(loss).loss > trainer.step(loss).loss);
}

#[test]
fn it_is_fine_tuned_as_the_manual_shows() -> shapewise::Result<()> {
    use blocks as model;
    let (temporary, weights) =
        (tempfile::tempdir().unwrap(), source(Cases::onnx().file("blocks")).unwrap().weights);
    let folder = temporary.path();
    weights.save(folder.join("model.safetensors"))?;
    let images = Tensor::<s![3, 2, 8, 8]>::randn(&mut StdRng::seed_from_u64(0));
    let labels = Tensor::<s![3], i64>::from([2, 0, 1]);

    let mut model = model::Model::load(folder.join("model.safetensors"))?;
    model.freeze("stage1.*")?;
    let (images, labels) =
        (images.fit::<s![model::Batch, 2, 8, 8]>(), labels.fit::<s![model::Batch]>());
    let mut trainer = Trainer::new(model, Adam::new(1e-2), ChaCha12Rng::seed_from_u64(0));
    for _ in 0..20 {
        trainer.step(|model| cross_entropy(&model.forward(images.clone()), &labels));
    }

    assert_eq!(trainer.model.forward(images).argmax_axis::<1>().to_vec(), labels.to_vec());
    let tuned = trainer.model.state_dict();
    for (key, is_frozen) in [("stage1.0.conv.weight", true), ("stage2.conv.weight", false)] {
        assert_eq!(tuned.get::<f32>(key)?.to_vec() == weights.get::<f32>(key)?.to_vec(), is_frozen);
    }

    let page =
        include_str!("../../../../../docs/onnx.md").split("```rust,ignore\n").nth(1).unwrap();
    let tokens = |code: &str| code.replace(char::is_whitespace, "");
    assert!(tokens(include_str!("source.rs")).contains(&tokens(page.split("```").next().unwrap())));
    Ok(())
}

#[test]
fn names_from_the_file_never_become_code() {
    let mut file = Cases::onnx().file("blocks");
    for (name, other) in [(&b"batch"[..], &b"\n}?0;"[..]), (b"stage", b"\"*/$0")] {
        while let Some(at) = file.windows(5).position(|own| own == name) {
            file[at..at + 5].copy_from_slice(other);
        }
    }
    let code = source(file).unwrap().code;
    assert!(
        code.contains("dims!(pub Size0);") && !code.contains(['$', '?']) && !code.contains("*/"),
        "{code}"
    );
}

#[test]
fn it_names_the_layers_that_have_lost_their_module() {
    let mut file = Cases::onnx().file("blocks");
    assert!(source(file.clone()).unwrap().outside_modules.is_empty());
    for (name, other) in [(b"/down/", b"_down_"), (b"down.w", b"down_w")] {
        while let Some(at) = file.windows(6).position(|own| own == name) {
            file[at..at + 6].copy_from_slice(other);
        }
    }
    assert_eq!(source(file).unwrap().outside_modules, ["conv"]);
}

#[test]
fn each_case_is_written_or_refused_by_name() {
    let cases = Cases::onnx();
    let refusals = Vec::from_iter(
        cases.names().filter_map(|name| Some((name, source(cases.file(name)).err()?.to_string()))),
    );
    assert!(
        refusals
            .iter()
            .all(|(_, error)| error.contains("it cannot be written as Rust, because of\n  ")),
        "{refusals:#?}"
    );
    let kinds =
        BTreeSet::from_iter(refusals.iter().map(|(_, error)| {
            error.lines().nth(1).unwrap().trim().split([':', ' ']).next().unwrap()
        }));
    assert_eq!(kinds, BTreeSet::from(["check", "max_pool_with_indices", "quantize", "rnn"]));
}

#[test]
fn a_size_stays_open_only_if_one_source_is_right_for_all_its_values() {
    let cases = Cases::onnx();
    for name in ["first 100", "last 500", "at most 64"] {
        let error = source(cases.whole(name)).unwrap_err().to_string();
        assert!(
            error.contains(r#"It computes something else where "steps" is"#),
            "{name}: {error}"
        );
        assert!(
            rust::from_onnx(
                &onnx::Model::from_bytes(cases.whole(name)).unwrap().with_size("steps", 150)
            )
            .is_ok()
        );
    }
    assert!(source(cases.whole("identity")).unwrap().code.contains("Tensor<s![Batch, Steps]>"));
}
