//! The files that a build script has loaded tensors from, for cargo to watch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

static FILES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Cargo gives this variable to build scripts only.
fn in_build_script() -> bool {
    std::env::var_os("CARGO_CFG_TARGET_ARCH").is_some()
}

pub fn note(path: &Path) {
    if in_build_script() {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        FILES.lock().unwrap_or_else(PoisonError::into_inner).insert(path);
    }
}

/// `None` outside a build script.
pub fn files() -> Option<BTreeSet<PathBuf>> {
    in_build_script().then(|| FILES.lock().unwrap_or_else(PoisonError::into_inner).clone())
}
