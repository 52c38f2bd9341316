//! Saving and loading.

use std::fs;

use shapewise::io::StateDict;
use shapewise::prelude::*;
use shapewise::{DType, Error, Result};

use crate::common::{assert_error, counting, fixture, rng};
use crate::training::SmallNet;

fn load(bytes: &[u8]) -> Result<StateDict> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    StateDict::load(&file)
}

fn with_header(header: &str, data: usize) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; data]].concat()
}

#[test]
fn pytorchs_file_comes_back_from_a_model_unchanged() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (theirs, ours) = (fixture("small_net_start.safetensors"), folder.path().join("ours"));
    SmallNet::<f32>::load(&theirs)?.save(&ours)?;
    let [theirs, ours] = [theirs, ours].map(|path| fs::read(path).unwrap());
    let [theirs, ours] =
        [&theirs, &ours].map(|bytes| safetensors::SafeTensors::deserialize(bytes).unwrap());
    assert_eq!(ours.len(), theirs.len());
    for (key, tensor) in theirs.iter() {
        assert_eq!(ours.tensor(key).unwrap(), tensor, "{key}");
    }
    Ok(())
}

#[test]
fn a_loaded_model_is_in_eval_mode_and_predicts_the_same() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut trained, x) = (SmallNet::<f32>::init(&mut rng()), counting::<s![2, 2, 7, 5]>());
    let _ = trained.forward(x.clone());
    trained.save(&file)?;
    trained.eval();
    assert_eq!(
        SmallNet::<f32>::load(&file)?.forward(x.clone()).to_vec(),
        trained.forward(x).to_vec()
    );
    Ok(())
}

#[test]
fn every_element_type_loads_and_saves() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let original = StateDict::load(fixture("element_types.safetensors"))?;
    original.save(&file)?;
    for state in [original, StateDict::load(&file)?] {
        for (key, dtype) in [
            ("float16", DType::F16),
            ("bfloat16", DType::BF16),
            ("float32", DType::F32),
            ("float64", DType::F64),
        ] {
            assert_eq!(
                (state.dtype(key), state.get::<f32>(key)?.to_vec()),
                (Some(dtype), vec![-2.5, 0.0, 3.0])
            );
        }
        assert_eq!(state.get::<i8>("int8")?.to_vec(), [-2, 0, 3]);
        assert_eq!(state.get::<i64>("int32")?.to_vec(), [-2, 0, 3]);
        assert_eq!(state.get::<u8>("uint8")?.to_vec(), [0, 200]);
        assert_eq!(state.get::<bool>("bool")?.to_vec(), [true, false, true]);
        assert_eq!(state.get::<i64>("scalar")?.typed::<s![]>()?.item(), (1 << 53) + 1);
        assert_eq!(state.get::<f32>("empty")?.sizes(), [2, 0]);
        assert_error(state.get::<i32>("scalar"), "holds i64, not i32");
    }
    Ok(())
}

#[test]
fn a_mismatch_lists_every_key_and_changes_nothing() -> Result<()> {
    type Net = (Linear<2, 3>, Linear<3, 4>, Linear<4, 1>);
    let mut state = Net::init(&mut StdRng::seed_from_u64(1)).state_dict();
    assert!(state.remove("1.bias") && state.remove("2.bias"));
    state.insert("1.weight", counting::<s![3, 4]>());
    state.insert("2.weight", counting::<s![1, 4]>().cast::<i64>());
    state.insert("extra\n", counting::<s![1]>());
    let file = tempfile::NamedTempFile::new().unwrap();
    state.save(&file)?;

    let mut model = Net::init(&mut rng());
    let error = model.load_weights(&file).unwrap_err();
    let expected = [
        &format!("{}: the weights do not fit the model", file.path().display()),
        r#"  missing: "1.bias""#,
        r#"  missing: "2.bias""#,
        r#"  unused: "extra\n""#,
        r#"  misshapen: "1.weight" is [3, 4], but the model's is [4, 3]"#,
        r#"  misshapen: "2.weight" is [1, 4] of i64, but the model's is [1, 4] of f32"#,
    ];
    assert_eq!(error.to_string(), expected.join("\n"));
    assert!(matches!(error, Error::Mismatch(mismatch) if mismatch.missing == ["1.bias", "2.bias"]));
    assert_eq!(model.0.weight.to_vec(), Net::init(&mut rng()).0.weight.to_vec());
    Ok(())
}

#[test]
fn a_damaged_file_never_panics() {
    let whole = fs::read(fixture("element_types.safetensors")).unwrap();
    (9..whole.len()).for_each(|len| assert_error(load(&whole[..len]), "truncated"));
    let mut refused = 0;
    for (position, byte) in (0..whole.len()).zip([b'9', b'"', 0xff, b'0', 0].into_iter().cycle()) {
        let mut damaged = whole.clone();
        damaged[position] = byte;
        refused += usize::from(load(&damaged).is_err());
    }
    assert!(refused > whole.len() / 2);
}

#[test]
fn other_files_are_named() {
    assert_error(StateDict::load("no/such/file"), "no/such/file");
    assert_error(StateDict::load(fixture("")), "fixtures");
    assert_error(load(b""), "empty");
    assert_error(load(b"PK\x03\x04 and so on"), "torch.save");
    assert_error(load(b"version https://git-lfs.github.com/spec/v1"), "Git LFS");
    assert_error(load(b"\n<!DOCTYPE html>"), "HTML");
    let entry = |dtype, shape, end| {
        format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]}}}}"#)
    };
    let only = |header: String| load(&with_header(&header, 1)).unwrap().get::<f32>("x");
    assert_error(only(entry("F8_E4M3", "[1]", 1_u64)), "\"x\": it holds F8_E4M3");
    assert_error(only(entry("U8", "[1,1,1,1,1,1,1]", 1)), "7 axes");
    assert_error(load(&with_header(&entry("U8", "[2]", 1), 1)), "header is damaged");
    assert_error(load(&with_header(&entry("U8", "[1]", 1), 2)), "accounts for only");
    assert_error(load(&with_header(&entry("U8", "[1099511627776]", 1 << 40), 1)), "truncated");
}

#[test]
fn a_save_that_cannot_be_done_says_why_and_keeps_the_old_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut state) =
        (folder.path().join("weights"), Linear::<2, 2>::init(&mut rng()).state_dict());
    assert_error(state.save(folder.path().join("no/weights")), "folder does not exist");
    assert_error(state.save(folder.path()), "not a regular file");
    state.save(&path)?;
    state.insert("__metadata__", counting::<s![1]>());
    assert_error(state.save(&path), "reserves");
    assert_eq!((StateDict::load(&path)?.len(), fs::read_dir(&folder).unwrap().count()), (2, 1));
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_save_keeps_links_and_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    Linear::<2, 2>::init(&mut rng()).save(&link)?;
    assert!(link.is_symlink() && StateDict::load(&target)?.len() == 2);
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_save_follows_a_dangling_link_and_spares_a_read_only_file() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, model) = (tempfile::tempdir().unwrap(), Linear::<2, 2>::init(&mut rng()));
    let [target, link, circle] = ["target", "link", "circle"].map(|name| folder.path().join(name));
    symlink("target", &link).unwrap();
    model.save(&link)?;
    assert!(link.is_symlink() && StateDict::load(&target)?.len() == 2);

    fs::set_permissions(&target, fs::Permissions::from_mode(0o444)).unwrap();
    assert_error(Relu.save(&link), "read-only");
    assert_eq!(StateDict::load(&target)?.len(), 2);
    symlink("circle", &circle).unwrap();
    assert_error(model.save(&circle), "circle");
    model.save(folder.path().join("n".repeat(255)))
}

#[test]
fn one_odd_tensor_does_not_sink_a_file() -> Result<()> {
    let header = r#"
        {"a":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[0,1]},"b":{"dtype":"U64","shape":[2],"data_offsets":[1,17]},
        "c":{"dtype":"I16","shape":[2],"data_offsets":[17,21]}}"#;
    let mut state =
        load(&[&with_header(header, 1)[..], &[0xff; 16], &[0xfe, 0xff, 0x2c, 1]].concat())?;
    assert!(state.keys().eq(["a", "b", "c"]));
    assert_eq!(state.get::<i16>("c")?.to_vec(), [-2, 300]);
    assert_error(state.get::<i64>("b"), "too large");

    // Nor is it lost unnoticed.
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_error(state.save(&file), r#""a" was not read"#);
    assert_error(Relu.load_state_dict(&state), r#"unused: "a""#);
    assert_error(
        Prelu::<f32>::from_state_dict(state.filter("a")?.rename(|_| "weight".into())?),
        "F8_E5M2",
    );
    assert!(state.remove("a") && state.remove("b"));
    state.save(&file)
}

#[test]
fn a_value_that_would_overflow_is_refused() -> Result<()> {
    let (mut state, file) = (StateDict::new(), tempfile::NamedTempFile::new().unwrap());
    state.insert("weight", Tensor::from([1e300_f64]));
    assert_error(state.get::<f32>("weight"), r#""weight": it holds 1e300, which f32 cannot"#);
    state.save(&file)?;
    assert_error(Prelu::<f32>::load(&file), "1e300");
    assert_error(Prelu::<f64>::load(&file)?.cast_to::<Prelu>(), "1e300");
    shapewise::io::save_npy(&file, Tensor::from([Complex::new(0.0, -1e300_f64)]))?;
    assert_error(shapewise::io::load_npy::<Complex<f32>>(&file), "1e300");

    state.insert("weight", Tensor::from([f64::NEG_INFINITY, 1e-300, 0.1]));
    assert_eq!(state.get::<f32>("weight")?.to_vec(), [f32::NEG_INFINITY, 0.0, 0.1]);
    Ok(())
}

#[test]
fn metadata_is_kept_and_invents_no_tensor() -> Result<()> {
    let header = r#"{"__metadata__":{"target":"labels","by":"\"é\""},"labels":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}"#;
    let (mut state, file) =
        (load(&with_header(header, 1))?, tempfile::NamedTempFile::new().unwrap());
    state.metadata_mut().insert("epoch".into(), "3".into());
    state.filter("*")?.save(&file)?;
    let again = StateDict::load(&file)?;
    assert!(again.keys().eq(["labels"]));
    let notes = again.metadata().iter().map(|(key, value)| [key, value]);
    assert!(notes.eq([["by", "\"é\""], ["epoch", "3"], ["format", "pt"], ["target", "labels"]]));
    let theirs = safetensors::SafeTensors::read_metadata(&fs::read(&file).unwrap()).unwrap().1;
    assert_eq!(theirs.metadata().as_ref().unwrap()["target"], "labels");

    // To a model that has such a key, the note is a tie.
    let mut state = StateDict::new();
    state.insert("slope", Tensor::from([2.0_f32]));
    state.metadata_mut().insert("weight".into(), "slope".into());
    assert_eq!(Prelu::<f32>::from_state_dict(state)?.weight.to_vec(), [2.0]);
    Ok(())
}

#[test]
fn ties_outlast_a_merge_and_a_save() -> Result<()> {
    let (mut merged, file) = (StateDict::new(), tempfile::NamedTempFile::new().unwrap());
    merged.extend([StateDict::load(fixture("tied.safetensors"))?]);
    merged.save(&file)?;
    for state in [merged, StateDict::load(&file)?] {
        let mut only_one =
            std::collections::BTreeMap::from([("head", Embedding::<5, 3>::init(&mut rng()))]);
        only_one.load_state_dict(&state)?;
    }
    Ok(())
}
