//! The norm of one model's gradients.

use crate::Gradients;
use crate::nn::visit;
use crate::nn::{Entry, Module};
use crate::tensor::NodeId;

fn trainable(model: &dyn Module) -> Vec<NodeId> {
    let mut ids = Vec::new();
    visit(model, |_, entry| match entry {
        Entry::Param(param, _) if param.is_tracked() => ids.extend(param.leaf_id()),
        _ => {}
    });
    ids
}

impl Gradients {
    /// The Euclidean norm of the gradients of `model`'s parameters together.
    #[track_caller]
    pub fn norm_of(&self, model: &dyn Module) -> f64 {
        self.norm_among(&trainable(model))
    }

    /// Scales the gradients of `model`'s parameters down so that [their norm](Self::norm_of) is at most
    /// `max_norm`, and returns what it was. The others neither count nor change.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let [ours, theirs] = [3.0_f32, 400.0].map(|value| Param::new(Tensor::scalar(value)));
    /// let mut gradients = (&ours * &theirs).backward();
    /// assert_eq!(gradients.clip_norm_of(&theirs, 5.0), 3.0);
    /// ```
    ///
    /// # Panics
    /// If `max_norm` is negative or NaN.
    #[track_caller]
    #[doc(alias = "clip_grad_norm")]
    pub fn clip_norm_of(&mut self, model: &dyn Module, max_norm: f64) -> f64 {
        self.clip_norm_among(&trainable(model), max_norm)
    }
}
