use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use shapewise::prelude::*;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn rng() -> StdRng {
    StdRng::seed_from_u64(0)
}

/// 0, 1, 2 and so on, in row-major order.
pub fn counting<S: shapewise::shape::StaticShape>() -> Tensor<S> {
    Tensor::from_fn(|position| position as f32)
}

pub fn widen<E: Element>(tensor: &DynTensor<E>) -> Vec<f64> {
    tensor.cast::<f64>().unwrap().to_vec()
}

/// Each element must be within `tolerance` times 1 plus its expected size, or the same non-number.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (&a, &e)) in actual.iter().zip(expected).enumerate() {
        let close = e.is_finite() && (a - e).abs() <= tolerance * (1.0 + e.abs());
        assert!(
            close || a == e || (a.is_nan() && e.is_nan()),
            "{what}: element {index} is {a}, not {e}"
        );
    }
}

#[track_caller]
pub fn assert_error<T>(result: shapewise::Result<T>, expected: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}

#[track_caller]
pub fn assert_panics<T>(code: impl FnOnce() -> T, expected: &str) {
    let payload = catch_unwind(AssertUnwindSafe(code)).err().expect("it should panic");
    let message = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap();
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}
