//! Steps along the middle axis of an input that is stored as `[outer, len, inner]`.

use super::{Context, Fold};
use crate::kernel::{plain, reduce, softmax};

#[derive(Clone, Copy, Debug)]
pub struct Reduce {
    pub fold: Fold,
    pub len: usize,
    pub inner: usize,
}

impl Reduce {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        let x = &x[context.start * self.len..][..out.len() * self.len];
        reduce::middle(context.level, self.fold, x, self.inner, out);
    }
}

/// The position of each extreme.
#[derive(Clone, Copy, Debug)]
pub struct Locate {
    pub fold: Fold,
    pub len: usize,
    pub inner: usize,
}

impl Locate {
    pub fn run<T: PartialOrd + Copy>(&self, context: Context, x: &[T], out: &mut [i64]) {
        plain::locate(self.fold, &x[context.start * self.len..], self.len, self.inner, out);
    }
}

/// Along the innermost axis.
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    pub log: bool,
    pub len: usize,
}

impl Softmax {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        softmax::softmax(context.level, self.log, self.len, &x[context.start..], out);
    }
}
