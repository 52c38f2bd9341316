//! NumPy's files. The fixtures are as NumPy saved them.

use std::fs;
use std::path::PathBuf;

use shapewise::io::{StateDict, load_npy, save_npy};
use shapewise::prelude::*;
use shapewise::rand::RngExt;
use shapewise::{DType, Result, bf16};

use crate::common::{assert_error, counting, fixture, rng};

fn file(name: &str) -> PathBuf {
    fixture("arrays").join(name)
}

fn values(arrays: &StateDict, key: &str) -> Result<DynTensor<f64>> {
    match arrays.dtype(key).unwrap() {
        DType::Bool => arrays.get::<bool>(key)?.cast(),
        dtype if dtype.is_float() => arrays.get(key),
        _ => arrays.get::<i64>(key)?.cast(),
    }
}

fn check_archive(arrays: &StateDict) -> Result<()> {
    assert_eq!(arrays.len(), 27);
    for (key, code) in arrays.keys().filter_map(|key| Some((key, key.split_once('_')?.1))) {
        let expected = match &code[..1] {
            "b" => [0.0, 1.0, 1.0, 1.0, 1.0, 1.0],
            "u" => [0.0, 1.0, 2.0, 3.0, 4.0, 5.0],
            _ => [-2.0, -1.0, 0.0, 1.0, 2.0, 3.0],
        };
        assert!(
            values(arrays, key)?.equal(&DynTensor::from_vec(&[2, 3], expected.to_vec())?)?,
            "{key}"
        );
    }
    assert_eq!(arrays.get::<f32>("scalar")?.typed::<s![]>()?.item(), 2.5);
    assert_eq!(arrays.get::<i64>("empty")?.sizes(), [2, 0]);
    assert!(arrays.get("größe/a.b")?.equal(counting::<s![2, 3, 4]>().as_dyn())?);
    Ok(())
}

#[test]
fn archives_of_every_type_order_and_endianness_load_and_are_saved_again() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [plain, compressed] = ["plain.npz", "compressed.npz"].map(|name| folder.path().join(name));
    let arrays = StateDict::load_npz(file("plain.npz"))?;
    arrays.save_npz(&plain)?;
    arrays.save_npz_compressed(&compressed)?;
    assert!(fs::metadata(&compressed).unwrap().len() < fs::metadata(&plain).unwrap().len());
    [file("plain.npz"), file("compressed.npz"), plain, compressed]
        .iter()
        .try_for_each(|path| check_archive(&StateDict::load_npz(path)?))
}

#[test]
fn a_column_major_file_keeps_its_shape() -> Result<()> {
    let x: Tensor<s![3, 2]> = load_npy(file("transposed.npy"))?.typed()?;
    assert_eq!(x.to_vec(), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_eq!(load_npy::<i64>(file("version_3.npy"))?.to_vec(), [0, 1, 2, 3, 4, 5]);
    Ok(())
}

#[test]
fn what_is_written_has_numpys_own_bytes() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    save_npy(path("matrix.npy"), load_npy::<f32>(file("transposed.npy"))?.transpose(0, 1)?)?;
    let vector = Tensor::from([true, false]);
    save_npy(path("vector.npy"), &vector)?;
    assert!(load_npy::<bool>(path("vector.npy"))?.equal(vector.as_dyn())?);
    save_npy(path("scalar.npy"), Tensor::scalar(-7_i64))?;
    save_npy(
        path("complex.npy"),
        load_npy::<Complex<f64>>(file("big_complex.npy"))?.cast::<Complex<f32>>()?,
    )?;
    for name in ["matrix.npy", "vector.npy", "scalar.npy", "complex.npy"] {
        assert_eq!(fs::read(path(name)).unwrap(), fs::read(file(name)).unwrap(), "{name}");
    }
    Ok(())
}

#[test]
fn what_a_tensor_cannot_hold_is_named() {
    assert_error(load_npy::<f32>(file("objects.npy")), "pickled Python objects");
    assert_error(load_npy::<f32>(file("records.npy")), "records with named fields");
    assert_error(load_npy::<i64>(file("too_large.npy")), "9223372036854775808, which is too large");
    assert_error(load_npy::<i64>(file("matrix.npy")), "it holds f32, not i64");
    let mixed = StateDict::load_npz(file("strings.npz")).unwrap();
    assert_error(mixed.get::<u8>("names"), "\"names\": it holds strings");
    assert_eq!(mixed.get::<i64>("counts").unwrap().to_vec(), [0, 1, 2, 3, 4, 5]);
    assert_error(load_npy::<f32>(file("plain.npz")), "`StateDict::load_npz`");
    assert_error(StateDict::load_npz(file("matrix.npy")), "not a whole NumPy archive");
}

#[test]
fn a_refused_save_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, halves) = (folder.path().join("old"), Tensor::<s![2], bf16>::zeros());
    fs::write(&path, "old").unwrap();
    assert_error(save_npy(&path, halves.clone()), "NumPy has no bf16");
    let mut arrays = StateDict::new();
    arrays.insert("halves", halves);
    assert_error(arrays.save_npz(&path), "for \"halves\": NumPy has no bf16");
    arrays.insert("a\0b", Tensor::scalar(1.0));
    assert_error(arrays.save_npz(&path), "cannot be a name");
    assert_eq!(
        (fs::read(&path).unwrap(), fs::read_dir(folder.path()).unwrap().count()),
        (b"old".to_vec(), 1)
    );
}

#[test]
fn a_header_is_checked_against_the_file_before_memory_is_spent() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("x.npy"), fs::read(file("matrix.npy")).unwrap());
    let read = |bytes: &[u8]| fs::write(&path, bytes).map(|()| load_npy::<f32>(&path)).unwrap();
    let with_shape = |shape: &str| {
        let (mut bytes, at) = (whole.clone(), whole.iter().position(|&byte| byte == b'(').unwrap());
        bytes[at..][..shape.len()].copy_from_slice(shape.as_bytes());
        read(&bytes)
    };
    assert_error(with_shape("(99999999999, 99999999999)}"), "truncated");
    assert_error(with_shape("(1,1,1,1,1,2,3)}"), "it has 7 axes");
    assert_error(with_shape("(-2, 3)}"), "no valid 'shape'");
    assert_eq!(with_shape("(3L, 2L)}").unwrap().sizes(), [3, 2]);
    assert_error(read(&whole.repeat(2)), "several arrays");
    assert!((0..whole.len()).all(|len| read(&whole[..len]).is_err()));
}

#[test]
fn a_damaged_archive_is_an_error_and_never_other_values() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), rng());
    let path = folder.path().join("x.npz");
    for name in ["plain.npz", "compressed.npz"] {
        let (whole, right) =
            (fs::read(file(name)).unwrap(), StateDict::load_npz(file(name)).unwrap());
        let mut refused = 0;
        for _ in 0..400 {
            let mut bytes = whole.clone();
            bytes[rng.random_range(0..whole.len())] ^= 1 << rng.random_range(0..8);
            fs::write(&path, bytes).unwrap();
            let Ok(arrays) = StateDict::load_npz(&path) else {
                refused += 1;
                continue;
            };
            // A name has no checksum.
            for key in arrays.keys().filter(|key| right.dtype(key).is_some()) {
                assert!(
                    values(&arrays, key).unwrap().equal(&values(&right, key).unwrap()).unwrap(),
                    "{key}"
                );
            }
        }
        assert!(refused > 100);
        fs::write(&path, &whole[..whole.len() / 2]).unwrap();
        assert_error(StateDict::load_npz(&path), "not a whole NumPy archive");
    }
}

#[test]
fn each_array_of_an_archive_has_its_size_in_front() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut arrays = Linear::<3, 2>::init(&mut rng()).state_dict();
    arrays.metadata_mut().insert("note".into(), "kept".into());
    for save in [StateDict::save_npz, StateDict::save_npz_compressed] {
        save(&arrays, file.path())?;
        // As cnpy does, go from one local header to the next.
        let (bytes, mut at, mut count) = (fs::read(&file).unwrap(), 0, 0);
        while bytes[at..].starts_with(b"PK\x03\x04") {
            let field = |offset: usize, len: usize| {
                bytes[at + offset..][..len]
                    .iter()
                    .rev()
                    .fold(0, |sum, &byte| sum << 8 | usize::from(byte))
            };
            (at, count) = (at + 30 + field(26, 2) + field(28, 2) + field(18, 4), count + 1);
        }
        assert!(count == 2 && bytes[at..].starts_with(b"PK\x01\x02"));
        assert_eq!(StateDict::load_npz(&file)?.metadata()["note"], "kept");
    }
    Ok(())
}
