//! What is refused, and how.

use std::fs;

use shapewise_import::onnx::{self, Model};

use crate::cases::{Cases, run, zeros};

fn refusal(file: Vec<u8>) -> String {
    Model::from_bytes(file).and_then(|model| model.compile()).unwrap_err().to_string()
}

#[test]
fn one_error_lists_all_that_is_unsupported() {
    assert_eq!(
        refusal(Cases::onnx().whole("several")),
        r#"<bytes>: the model cannot be imported, because of
  input (1 node: "s"): the type string is not supported
  Det (2 nodes, such as "a"): this op is not supported
  Relu (1 node: "y"): the attribute "leak" is not supported
  Softmax (1 node: "y1"): its input 1 is not supported
  NonZero (1 node: "y2"): the size of its output depends on the values of ["x"], and a plan's sizes are fixed; make such an input a constant"#
    );
}

#[test]
fn other_files_and_damage_are_named() {
    let (cases, folder) = (Cases::onnx(), tempfile::tempdir().unwrap());
    let whole = cases.file("Conv uneven");
    for (file, reason) in [
        (Vec::new(), "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "Git LFS pointer"),
        (Cases::tflite().file("dense i8 by micro"), "it is a TFLite model"),
        (whole[..whole.len() / 2].to_vec(), "damaged or truncated"),
        (cases.whole("cycle"), r#""z" is read, but no node before that computes it"#),
        (cases.whole("huge"), "more memory than the limit"),
    ] {
        assert!(refusal(file.clone()).contains(reason), "{}", refusal(file));
    }
    fs::write(folder.path().join("loop.onnx"), cases.whole("endless")).unwrap();
    let error = Model::open_with_limit(folder.path().join("loop.onnx"), 1 << 20)
        .unwrap()
        .compile()
        .unwrap_err();
    assert!(error.to_string().contains("more memory than the limit"), "{error}");
}

/// `y = x + w`, where `w` is two floats at offset 4 of the file `location`.
fn with_external_weight(location: &str) -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| {
        [&[number << 3 | 2, bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8], bytes].concat()
    };
    let entry = |key: &str, value: &str| {
        field(13, &[field(1, key.as_bytes()), field(2, value.as_bytes())].concat())
    };
    let weight = [
        vec![8, 2, 16, 1, 14 << 3, 1],
        field(8, b"w"),
        entry("location", location),
        entry("offset", "4"),
    ]
    .concat();
    let port = |name| {
        [field(1, name), field(2, &field(1, &[vec![8, 1], field(2, &field(1, &[8, 2]))].concat()))]
            .concat()
    };
    let node = [field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, b"Add")].concat();
    let graph =
        [field(1, &node), field(5, &weight), field(11, &port(b"x")), field(12, &port(b"y"))]
            .concat();
    [vec![8, 10], field(7, &graph), field(8, &[16, 18])].concat()
}

#[test]
fn weights_are_read_only_from_inside_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, weights) =
        (root.path().join("model"), [0.0_f32, 1.5, 2.5].map(f32::to_le_bytes).concat());
    fs::create_dir_all(folder.join("data")).unwrap();
    for (path, len) in [
        (folder.join("data/w.bin"), 12),
        (folder.join("short.bin"), 11),
        (root.path().join("other.bin"), 12),
    ] {
        fs::write(path, &weights[..len]).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("../other.bin", folder.join("link.bin")).unwrap();
    let load = |location: &str| {
        fs::write(folder.join("net.onnx"), with_external_weight(location)).unwrap();
        onnx::load(folder.join("net.onnx")).map_err(|error| error.to_string())
    };
    for location in ["data/w.bin", "./data\\w.bin"] {
        let mut plan = load(location).unwrap();
        let inputs = zeros(&plan);
        assert_eq!(run(&mut plan, &inputs).unwrap(), [[1.5, 2.5]]);
    }
    let outside = root.path().join("other.bin");
    for location in ["../other.bin", "data/../../other.bin", outside.to_str().unwrap(), "data"]
        .into_iter()
        .chain(cfg!(unix).then_some("link.bin"))
    {
        assert!(
            load(location).unwrap_err().contains("only files inside the model's folder"),
            "{location}"
        );
    }
    assert!(load("short.bin").unwrap_err().contains("truncated"));
    assert!(
        load("missing.bin").unwrap_err().contains(r#"its weights are in the file "missing.bin""#)
    );
    assert!(refusal(with_external_weight("data/w.bin")).contains("not from bytes"));
}
