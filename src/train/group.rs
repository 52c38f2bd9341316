//! Parameters with settings of their own.

use crate::io::Pattern;
use crate::nn::module::settings::settings;

/// Some of a model's parameters, for which an optimiser has other settings than for the rest.
///
/// ```
/// use shapewise::prelude::*;
///
/// let adam = AdamW::new(1e-3)
///     .with_group(Group::new("backbone.*").with_learning_rate(1e-5))
///     .with_group(Group::new(["*.bias", "*norm*"]).with_weight_decay(0.0));
/// ```
///
/// A parameter that is in several groups takes each setting from the first of them that has it.
#[derive(Clone, Debug)]
#[doc(alias = "param_groups")]
pub struct Group {
    pub(super) pattern: Pattern,
    pub(super) learning_rate: Option<f64>,
    pub(super) weight_decay: Option<f64>,
}

impl Group {
    /// The parameters whose keys `pattern` matches, so far with the optimiser's own settings.
    pub fn new(pattern: impl Into<Pattern>) -> Self {
        Self { pattern: pattern.into(), learning_rate: None, weight_decay: None }
    }

    settings! {
        /// Sets their learning rate. A schedule scales it as it does the optimiser's own.
        with_learning_rate(learning_rate: f64): non_negative;
        /// Sets their weight decay.
        with_weight_decay(weight_decay: f64): non_negative;
    }
}
