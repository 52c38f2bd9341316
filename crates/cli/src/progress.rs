//! A bar on standard error, if that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// It leaves nothing behind when it is dropped.
pub fn bar(message: &'static str, len: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {eta}")
        .expect("the template is valid");
    ProgressBar::new(len as u64)
        .with_style(style)
        .with_message(message)
        .with_finish(ProgressFinish::AndClear)
}
