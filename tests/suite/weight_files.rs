//! Weights as people have them, from `fixtures/weight_files.py`.

use std::fs;
use std::path::{Path, PathBuf};

use shapewise::Result;
use shapewise::prelude::*;

use crate::allocations::bytes_requested;
use crate::common::{assert_close, assert_error, counting, fixture, rng, widen};

type Net = (Conv1d<2, 3, 2>, BatchNorm1d<3>, Flatten, Linear<9, 2>);

fn file(name: &str) -> PathBuf {
    fixture("weights").join(name)
}

#[track_caller]
fn assert_predicts_as_pytorch(what: &str, net: &Net) {
    let expected = StateDict::load(file("expected.safetensors")).unwrap();
    let x = expected.get::<f32>("x").unwrap().typed::<s![1, 2, 4]>().unwrap();
    assert_close(what, &widen(net.forward(x).as_dyn()), &expected.get("y").unwrap().to_vec(), 1e-6);
}

#[test]
fn each_file_loads_as_it_comes() -> Result<()> {
    for name in [
        "bare.pth",
        "protocol_5.pt",
        "legacy.bin",
        "module.pt",
        "checkpoint.pt",
        "shards",
        "shards/model.safetensors.index.json",
        "torch_shards",
        "weight_norm_old.safetensors",
        "weight_norm_new.safetensors",
    ] {
        assert_predicts_as_pytorch(name, &Net::load(file(name))?);
        assert_predicts_as_pytorch(name, &Net::from_state_dict(StateDict::load(file(name))?)?);
    }
    assert!(!Path::new("the_pickle_ran").exists());
    Ok(())
}

#[test]
fn a_weight_is_its_length_times_its_direction() -> Result<()> {
    for [g, v] in [
        ["weight_g", "weight_v"],
        ["parametrizations.weight.original0", "parametrizations.weight.original1"],
    ] {
        let mut state = StateDict::new();
        state.insert(g, Tensor::from([[10.0_f32], [26.0]]));
        state.insert(v, Tensor::from([[3.0_f32, 4.0], [5.0, 12.0]]));
        assert_eq!(
            NoBias::<Linear<2, 2>>::from_state_dict(&state)?.weight.to_array(),
            [[6.0, 8.0], [10.0, 24.0]]
        );
        state.insert(g, Tensor::<s![2, 2]>::ones());
        assert_error(NoBias::<Linear<2, 2>>::from_state_dict(&state), r#"missing: "weight""#);
    }
    Ok(())
}

#[test]
fn a_pickles_views_and_types_are_read_or_named() -> Result<()> {
    let state = StateDict::load(file("views.pt"))?;
    let values = |key| state.get::<f32>(key).unwrap();
    assert!(values("transposed").equal(&values("table").transpose(0, 1)?)?);
    assert_eq!(values("tied").to_vec(), counting::<s![12]>().to_vec());
    assert_eq!(values("corner").to_vec(), [6.0, 7.0, 10.0, 11.0]);
    assert_eq!(values("repeated").to_vec(), [1.0; 3]);
    assert_eq!(values("parameter").to_vec(), [8.0, 9.0, 10.0, 11.0]);
    assert_eq!((values("empty").sizes(), values("bfloat16").to_vec()), (&[2, 0][..], vec![1.5]));
    assert!(state.get::<bool>("list.0")?.item()?);
    assert_eq!(
        [state.get::<i64>("list.1")?.to_vec(), state.get("uint16")?.to_vec()].concat(),
        [-2, 300, 65535]
    );
    for (key, reason) in
        [("float8", "float8_e4m3fn"), ("sparse", "sparse"), ("conjugate", "lazy view")]
    {
        assert_error(state.get::<f32>(key), reason);
    }
    let mut table =
        std::collections::BTreeMap::from([("table", Param::new(Tensor::<s![3, 4]>::zeros()))]);
    table.load_state_dict(&state.filter(["table", "tied"])?)?;

    let checkpoint = StateDict::load(file("checkpoint.pt"))?;
    assert_eq!(checkpoint.metadata()["epoch"], "3");
    assert_eq!(checkpoint.get::<f32>("optimizer.state.0.exp_avg")?.sizes(), [3, 2, 2]);
    Ok(())
}

#[test]
fn a_pickle_of_endless_paths_is_refused_quickly() {
    let legacy = fs::read(file("legacy.bin")).unwrap();
    let start = legacy.windows(5).position(|bytes| bytes == b"\x80\x02cco").unwrap();
    let load = |pickle: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, [&legacy[..start], pickle, b".]."].concat()).unwrap();
        StateDict::load(&file)
    };
    // Each pair holds the one before it twice.
    assert_error(load(&[&b"]"[..], &b"q\0h\0\x86".repeat(90)].concat()), "too often");
    assert_error(load(&[&b"]"[..], &[0x85; 100_000]].concat()), "nested");
    assert!(load(b"]q\0h\0a").unwrap().is_empty());
}

#[test]
fn a_checkpoint_that_is_ambiguous_says_how_to_choose() -> Result<()> {
    assert_error(Net::load(file("two_models.pt")), r#"under both "model." and "ema.""#);
    let chosen =
        StateDict::load(file("two_models.pt"))?.filter("model.*")?.strip_prefix("model.")?;
    assert_predicts_as_pytorch("the first", &Net::from_state_dict(chosen)?);

    let cure =
        r#"all keys match after `filter("state_dict.*")` and `strip_prefix("state_dict.model.")`"#;
    assert_error(Net::load(file("lightning.ckpt")), cure);
    let cured = StateDict::load(file("lightning.ckpt"))?
        .filter("state_dict.*")?
        .strip_prefix("state_dict.model.")?;
    assert_predicts_as_pytorch("the cure", &Net::from_state_dict(cured)?);
    Ok(())
}

#[test]
fn shards_that_do_not_add_up_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(file("shards")).unwrap().map(std::io::Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let path = folder.path().join("model.safetensors.index.json");
    let index = fs::read_to_string(&path).unwrap();
    let with_index = |text: String| fs::write(&path, text).map(|()| Net::load(&folder)).unwrap();
    assert!(with_index(format!("\u{feff}{}", index.replace('\n', "\r\n"))).is_ok());
    assert_error(
        with_index(index.replace("\"model-00001", "\"../model-00001")),
        "not a file in its folder",
    );
    assert_error(with_index(index.replace("model-00001", "model-00009")), "is missing");
    assert_error(with_index(index.replace("3.bias", "4.bias")), r#"it lists "4.bias""#);
    assert_error(with_index(index[..40].to_owned()), "not a whole index");
    let shard = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).min().unwrap();
    assert_error(Net::load(shard), "one shard of several");
}

#[derive(Module)]
struct Block {
    #[module(transposed)]
    wide: Linear<2, 3>,
    #[module(transposed)]
    square: Linear<2, 2>,
}

#[test]
fn a_weight_that_is_stored_transposed_is_so_both_ways() -> Result<()> {
    let (mut block, file) = (Block::init(&mut rng()), tempfile::NamedTempFile::new().unwrap());
    block.update_parameters::<f32>("*.weight", |_, old| {
        DynTensor::from_fn(old.sizes(), |at| at as f32)
    })?;
    assert_eq!(block.square.weight.to_vec(), [0.0, 1.0, 2.0, 3.0]);
    block.save(&file)?;
    let state = StateDict::load(&file)?;
    assert_eq!(
        state.get::<f32>("wide.weight")?.typed::<s![2, 3]>()?.to_array(),
        [[0.0, 2.0, 4.0], [1.0, 3.0, 5.0]]
    );
    assert_eq!(state.get::<f32>("square.weight")?.to_vec(), [0.0, 2.0, 1.0, 3.0]);
    let loaded = Block::load(&file)?;
    assert_eq!(
        (loaded.wide.weight.to_vec(), loaded.square.weight.to_vec()),
        (block.wide.weight.to_vec(), block.square.weight.to_vec())
    );
    Ok(())
}

#[test]
fn a_failed_load_starts_with_its_cure_and_is_short() -> Result<()> {
    let theirs = <[Linear<3, 2>; 18]>::init(&mut rng()).state_dict();
    let mut prefixed = StateDict::new();
    for key in theirs.keys() {
        let tensor = theirs.get::<f32>(key)?;
        prefixed.insert(
            format!("transformer.{key}"),
            if tensor.rank() == 2 { tensor.transpose(0, 1)? } else { tensor },
        );
    }
    prefixed.insert("lm_head.weight", counting::<s![1]>());
    let message = <[Linear<3, 2>; 18]>::from_state_dict(&prefixed).unwrap_err().to_string();
    let lines: Vec<_> = message.lines().collect();
    assert_eq!(lines[0], r#"all keys match after `strip_prefix("transformer.")`"#);
    assert!(
        lines[1].starts_with("these 18 are transposed")
            && lines[2].contains("with_unused")
            && lines.len() < 25,
        "{message}"
    );
    assert_error(
        <([Linear<3, 2>; 18],)>::from_state_dict(&theirs),
        r#"all keys match after `rename(|key| ["0.", key].concat())`"#,
    );
    Ok(())
}

#[test]
fn a_load_asks_for_the_files_memory_once() -> Result<()> {
    #[derive(Module)]
    struct Large {
        #[module(padding_index = 0)]
        words: Embedding<4000, 512>,
        layer: TransformerEncoderLayer<512, 8>,
        lstm: Lstm<512, 512>,
        #[module(skip, init = |rng| Tensor::randn(rng))]
        noise: Tensor<s![2]>,
        #[module(skip, init = Tensor::randn(&mut rng()))]
        fixed: Tensor<s![2]>,
    }
    let (model, file) = (Large::init(&mut rng()), tempfile::NamedTempFile::new().unwrap());
    model.save(&file)?;
    let (len, mut loaded) = (fs::metadata(&file).unwrap().len() as usize, None);
    let requested = bytes_requested(|| loaded = Large::load(&file).ok());
    assert!((len..len * 11 / 10).contains(&requested), "{requested} bytes for a file of {len}");
    assert!(
        bytes_requested(|| assert!(Large::from_state_dict(model.state_dict()).is_ok())) < len / 100
    );

    // What no file replaces is still drawn.
    let loaded = loaded.unwrap();
    assert!(
        loaded.noise.get([0]) != loaded.noise.get([1])
            && loaded.fixed.to_vec() == model.fixed.to_vec()
    );
    assert_eq!(loaded.words.weight.to_vec(), model.words.weight.to_vec());
    Ok(())
}
