//! What users can choose about quantization.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::progress::{Listener, Progress};
use crate::graph::quantize::{Statistics, Structure, Width};
use crate::graph::{Source, ValueId};
use crate::io::Pattern;
use crate::{DType, Error, Result};

/// The choices of [`Plan::quantize_with`](crate::plan::Plan::quantize_with).
///
/// ```
/// use shapewise::plan::QuantizeOptions;
///
/// let options = QuantizeOptions::default().with_tolerance(0.01).with_integers_only(true).with_range("input", -1.0..=1.0);
/// ```
#[derive(Clone)]
pub struct QuantizeOptions {
    pub(super) tolerance: f64,
    pub(super) integers_only: bool,
    activations: DType,
    float_layers: Vec<Pattern>,
    ranges: Vec<(Pattern, [f32; 2])>,
    pub(super) listener: Option<Arc<Listener>>,
}

impl Default for QuantizeOptions {
    fn default() -> Self {
        let (float_layers, ranges, listener) = Default::default();
        Self {
            tolerance: 0.04,
            integers_only: false,
            activations: DType::I8,
            float_layers,
            ranges,
            listener,
        }
    }
}

fn refuse<T>(reason: String) -> Result<T> {
    Err(Error::op("quantize", &[], reason))
}

impl QuantizeOptions {
    /// The largest [error](crate::plan::Accuracy::error) that the plan may have. The default is 0.04. With infinity,
    /// nothing is raised.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Whether the plan may have no float arithmetic, apart from converting its `f32` inputs and outputs. If that cannot
    /// meet the tolerance, `quantize_with` names the tensor or the op that stands in the way.
    #[must_use]
    pub fn with_integers_only(self, integers_only: bool) -> Self {
        Self { integers_only, ..self }
    }

    /// The narrowest type of the tensors between layers: `I8`, which is the default, or `I16`.
    #[must_use]
    #[doc(alias = "16x8", alias = "int16")]
    pub fn with_activations(self, activations: DType) -> Self {
        Self { activations, ..self }
    }

    /// Leaves the layers of these [paths](crate::plan::Plan::with_paths) in `f32`, with their weights.
    #[must_use]
    pub fn with_float_layers(mut self, paths: impl Into<Pattern>) -> Self {
        self.float_layers.push(paths.into());
        self
    }

    /// Gives a range to the inputs and states of these names, and to the outputs of the layers of these
    /// [paths](crate::plan::Plan::with_paths), in place of what calibration finds.
    #[must_use]
    pub fn with_range(mut self, names: impl Into<Pattern>, range: RangeInclusive<f32>) -> Self {
        self.ranges.push((names.into(), range.into_inner().into()));
        self
    }

    /// Calls `listener` after each batch and trial. By default, work that takes over three seconds is reported on
    /// standard error.
    #[must_use]
    pub fn with_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// The least width of a tensor, if the options make sense.
    pub(super) fn width(&self) -> Result<Width> {
        if self.tolerance.is_nan() || self.tolerance <= 0.0 {
            return refuse(format!("the tolerance must be over 0, not {}", self.tolerance));
        }
        match self.activations {
            DType::I8 => Ok(Width::Int8),
            DType::I16 => Ok(Width::Int16),
            other => refuse(format!("activations can be i8 or i16, not {other}")),
        }
    }

    /// The outputs of the steps that are to stay in `f32`.
    pub(super) fn float_steps(&self, structure: &Structure<'_>) -> Result<Vec<ValueId>> {
        let chosen = self.float_layers.iter().map(|pattern| chosen(structure, pattern, false));
        Ok(chosen.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The keys of the tensors whose ranges are set by hand, with those.
    pub(super) fn fixed_ranges(
        &self,
        structure: &Structure<'_>,
    ) -> Result<Vec<(ValueId, [f32; 2])>> {
        let mut all = Vec::new();
        for (pattern, range @ [low, high]) in &self.ranges {
            if !(low < high && (high - low).is_finite()) {
                return refuse(format!("the range from {low} to {high} is empty, or not finite"));
            }
            all.extend(
                chosen(structure, pattern, true)?
                    .into_iter()
                    .map(|value| (structure.key(value), *range)),
            );
        }
        Ok(all)
    }
}

pub(super) fn fix(statistics: &mut [Option<Statistics>], ranges: &[(ValueId, [f32; 2])]) {
    for &(key, range) in ranges {
        if let Some(own) = &mut statistics[key] {
            (own.range, own.is_fixed) = (range, true);
        }
    }
}

/// The outputs of the steps, and perhaps the inputs and states, that `pattern` names. A layer also goes by its path and
/// a dot, so that `head.*` finds the layer `head` as it finds its parameters.
fn chosen(structure: &Structure<'_>, pattern: &Pattern, with_ports: bool) -> Result<Vec<ValueId>> {
    let (graph, mut names) = (structure.graph, Vec::new());
    for (value, own) in
        graph.values.iter().enumerate().filter(|(_, own)| with_ports && own.ty.dtype == DType::F32)
    {
        match own.source {
            Source::Input(index) => names.push((graph.inputs[index].name.clone(), value)),
            Source::State(index) => names.push((graph.states[index].name.clone(), value)),
            _ => {}
        }
    }
    let ports = names.len();
    names.extend(
        structure.steps().into_iter().flat_map(|(_, value)| {
            structure.paths(value).map(move |path| (path.to_owned(), value))
        }),
    );
    let dotted: Vec<_> =
        names[ports..].iter().map(|(path, value)| (format!("{path}."), *value)).collect();
    if let Err(error) =
        pattern.check("quantize", names.iter().chain(&dotted).map(|own| own.0.as_str()))
    {
        return match error {
            Error::Op { reason, .. } if dotted.is_empty() => refuse(format!(
                "{reason}; for its layers to have paths, call `with_paths` on the plan"
            )),
            other => Err(other),
        };
    }
    let matches = |name: &str| pattern.matches_any(&[name, &format!("{name}.")]);
    Ok(names.into_iter().filter(|(name, _)| matches(name)).map(|(_, value)| value).collect())
}

impl std::fmt::Debug for QuantizeOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("QuantizeOptions")
            .field("tolerance", &self.tolerance)
            .field("integers_only", &self.integers_only)
            .field("activations", &self.activations)
            .field("float_layers", &self.float_layers)
            .field("ranges", &self.ranges)
            .finish_non_exhaustive()
    }
}

/// Runs `code`, whose ops then stay in `f32` when a plan of them is [quantized](crate::plan::Plan::quantize). Outside a
/// plan it changes nothing.
///
/// ```
/// use shapewise::plan::in_f32;
/// use shapewise::prelude::*;
///
/// fn forward(filters: &Linear<64, 16>, head: &Linear<16, 4>, power: Tensor<s![1, 64]>) -> Tensor<s![1, 4]> {
///     head.forward(in_f32(|| (filters.forward(power).abs() + 1e-6).ln()))
/// }
/// ```
pub fn in_f32<R>(code: impl FnOnce() -> R) -> R {
    crate::tensor::trace::in_f32(code)
}
