use std::io::Write;

use flate2::write::GzEncoder;
use shapewise::io::load_idx;
use shapewise::{DynTensor, Result};

use crate::common::assert_error;

const BYTES: &[u8] = &[0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read(bytes: &[u8]) -> Result<DynTensor> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    load_idx(&file)
}

#[test]
fn reads_plain_and_gzipped_files() -> Result<()> {
    for bytes in [BYTES.to_vec(), gzip(BYTES), [gzip(&BYTES[..7]), gzip(&BYTES[7..])].concat()] {
        let tensor = read(&bytes)?;
        assert_eq!(
            (tensor.sizes(), tensor.to_vec()),
            (&[2, 3][..], vec![1.0, 2.0, 3.0, 4.0, 5.0, 255.0])
        );
    }
    Ok(())
}

#[test]
fn wider_elements_are_big_endian() -> Result<()> {
    let data: [(u8, &[u8]); 5] = [
        (0x09, &[0xfe]),
        (0x0b, &[0xff, 0xfe]),
        (0x0c, &[0xff, 0xff, 0xff, 0xfe]),
        (0x0d, &[0xc0, 0, 0, 0]),
        (0x0e, &[0xc0, 0, 0, 0, 0, 0, 0, 0]),
    ];
    for (code, bytes) in data {
        assert_eq!(read(&[&[0, 0, code, 1, 0, 0, 0, 1], bytes].concat())?.to_vec(), [-2.0]);
    }
    Ok(())
}

#[test]
fn a_cut_file_says_so() {
    for whole in [BYTES.to_vec(), gzip(BYTES)] {
        (4..whole.len()).for_each(|len| assert_error(read(&whole[..len]), "truncated"));
    }
}

#[test]
fn other_faults_are_named() {
    assert_error(load_idx::<u8>("no/such/file"), "no/such/file");
    assert_error(read(b""), "empty");
    assert_error(read(b"<html>"), "not an IDX file");
    assert_error(read(&[BYTES, &[0]].concat()), "more data");
    assert_error(read(&[0, 0, 8, 7]), "7 axes");
    assert_error(read(&[[0, 0, 8, 3], [255; 4], [255; 4], [255; 4]].concat()), "limit");
    let mut damaged = gzip(BYTES);
    let checksum = damaged.len() - 8;
    damaged[checksum] ^= 1;
    assert_error(read(&damaged), "damaged");
}

#[test]
fn a_value_that_the_element_cannot_hold_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let write = |code: u8, value: &[u8]| {
        std::fs::write(&file, [&[0, 0, code, 1, 0, 0, 0, 1], value].concat()).unwrap()
    };
    write(0x08, &[200]);
    assert_error(load_idx::<i8>(&file), "it holds 200, which i8 cannot");
    assert_error(load_idx::<bool>(&file), "it holds 200, which bool cannot");
    write(0x08, &[100]);
    assert_eq!(load_idx::<i8>(&file).unwrap().to_vec(), [100]);
    write(0x0d, &1.5_f32.to_be_bytes());
    assert_error(load_idx::<i64>(&file), "it holds 1.5, which i64 cannot");
    write(0x0e, &1e300_f64.to_be_bytes());
    assert_error(load_idx::<f32>(&file), "it holds 1e300, which f32 cannot");
}
