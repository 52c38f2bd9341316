//! Files that earlier versions wrote keep opening. `checkpoints.rs` has the same test for a checkpoint.

use std::path::Path;

use shapewise::io::{load_npy, save_npy};
use shapewise::prelude::*;
use shapewise::{Result, bf16, f16};

use crate::common::fixture;

fn matrix() -> Tensor<s![2, 3]> {
    Tensor::from([[0.0, 1.0, 2.0], [3.0, 100.0, 7.0]])
}

/// A tensor of each element type that every format has, a scalar, and an empty one.
fn contents() -> StateDict {
    let mut all = StateDict::new();
    macro_rules! each {
        ($($type:ty),*) => { $(all.insert(stringify!($type), matrix().cast::<$type>());)* };
    }
    each!(f32, f64, f16, i64, i32, i8, u8, bool);
    all.insert("complex", matrix().complex(-matrix()));
    all.insert("layer.0/größe", Tensor::scalar(-1.5_f32));
    all.insert("empty", Tensor::<s![4, 0, 5]>::zeros());
    all
}

fn weights() -> StateDict {
    let mut all = contents();
    all.insert("bf16", matrix().cast::<bf16>());
    all
}

/// Each tensor's key, element type and text.
fn listed(state: &StateDict) -> Vec<String> {
    let text = |key: &str| {
        let printed = state.get::<f64>(key).map(|x| format!("{x:?}"));
        let printed = printed.or_else(|_| state.get::<i64>(key).map(|x| format!("{x:?}")));
        let printed = printed.or_else(|_| state.get::<bool>(key).map(|x| format!("{x:?}")));
        printed.or_else(|_| state.get::<Complex<f32>>(key).map(|x| format!("{x:?}"))).unwrap()
    };
    state.keys().map(|key| format!("{key} {:?} {}", state.dtype(key), text(key))).collect()
}

fn write(folder: &Path) -> Result<()> {
    weights().save(folder.join("weights.safetensors"))?;
    contents().save_npz(folder.join("plain.npz"))?;
    contents().save_npz_compressed(folder.join("compressed.npz"))?;
    save_npy(folder.join("array.npy"), matrix())
}

fn check(folder: &Path) -> Result<()> {
    assert_eq!(listed(&StateDict::load(folder.join("weights.safetensors"))?), listed(&weights()));
    for archive in ["plain.npz", "compressed.npz"] {
        assert_eq!(listed(&StateDict::load_npz(folder.join(archive))?), listed(&contents()));
    }
    assert_eq!(
        load_npy::<f32>(folder.join("array.npy"))?.typed::<s![2, 3]>()?.to_array(),
        matrix().to_array()
    );
    Ok(())
}

#[test]
fn the_files_of_each_version_open_whole() -> Result<()> {
    let today = tempfile::tempdir().unwrap();
    write(today.path())?;
    check(today.path())?;
    check(&fixture("written/0.1.0"))
}

#[test]
#[ignore = "run it for a version that writes a file in another way, and add its folder to the test above"]
fn keep_this_versions_files() -> Result<()> {
    let folder = fixture("written").join(env!("CARGO_PKG_VERSION"));
    std::fs::create_dir(&folder).expect("a version's files are never written again");
    write(&folder)
}
