//! Whether this thread records ops for differentiation.

use std::cell::Cell;
use std::thread::LocalKey;

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `code` without recording its ops for [`backward`](crate::Tensor::backward).
///
/// This saves the time and memory that gradients need. It applies to the calling thread only.
///
/// ```
/// use shapewise::prelude::*;
///
/// let x = Tensor::from([1.0_f32, 2.0]).tracked();
/// assert!(!no_grad(|| &x * 2.0).is_tracked());
/// assert!((&x * 2.0).is_tracked());
/// ```
#[doc(alias = "inference_mode")]
pub fn no_grad<R>(code: impl FnOnce() -> R) -> R {
    with_recording(false, code)
}

pub fn is_recording() -> bool {
    RECORDING.get()
}

pub fn with_recording<R>(recording: bool, code: impl FnOnce() -> R) -> R {
    with_flag(&RECORDING, recording, code)
}

/// Runs `code` with `flag` set to `value`.
pub fn with_flag<R>(
    flag: &'static LocalKey<Cell<bool>>,
    value: bool,
    code: impl FnOnce() -> R,
) -> R {
    /// Restores the flag on a panic too.
    struct Restore(&'static LocalKey<Cell<bool>>, bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(flag, flag.replace(value));
    code()
}
