//! Calibrates, and chooses which of the methods that lower int8's error to use.

use std::sync::Arc;

use super::calibrate::calibrate;
use super::options::{QuantizeOptions, fix};
use super::trial::{Outcome, Trial};
use crate::Result;
use crate::graph::quantize::{
    Calibration, Int8Range, Mode, Precision, Structure, equalize, quantize,
};
use crate::graph::{Graph, ValueId};

/// The calibration of the graph of `structure`, and that graph as it was calibrated. Each method is tried on some batches.
pub fn choose(
    structure: &Structure<'_>,
    trial: &Trial<'_>,
    (options, ranges): (&QuantizeOptions, &[(ValueId, [f32; 2])]),
    precision: &Precision,
) -> Result<(Graph, Calibration)> {
    let statistics = |graph: &Graph| {
        let mut all = calibrate(&Structure::of(graph), trial)?;
        fix(&mut all, ranges);
        Result::<_>::Ok(Arc::from(all))
    };
    let mut graph = structure.graph.clone();
    let mut best = Calibration {
        statistics: statistics(&graph)?,
        equalization: Arc::default(),
        width: options.width()?,
        integers_only: options.integers_only,
        int8_range: Int8Range::Seen,
        corrects_bias: true,
        covers_outliers: false,
    };

    let batches = trial.subset(4, &[]);
    let run = |graph: &Graph, calibration: &Calibration| {
        let precision = Precision { mode: Mode::Integer(calibration.clone()), ..precision.clone() };
        let graph = quantize(&Structure::of(graph), &precision, Some(&trial.values))?.graph;
        trial.run(&graph, &batches, false, Some("choosing ranges"))
    };
    let mut known = None;
    let mut prefers = |old: (&Graph, &Calibration),
                       new: (&Graph, &Calibration),
                       is_better: fn(&Outcome, &Outcome) -> bool| {
        let (old, new) = (known.take().map_or_else(|| run(old.0, old.1), Ok)?, run(new.0, new.1)?);
        let is_better = is_better(&new, &old);
        known = Some(if is_better { new } else { old });
        Result::<_>::Ok(is_better)
    };

    // Equalization and bias correction are used unless they clearly harm.
    let pairs = equalize::find(structure, &best.statistics)?;
    if !pairs.is_empty() {
        let equalized = equalize::equalize(&graph, &pairs)?;
        let other = Calibration {
            statistics: statistics(&equalized)?,
            equalization: pairs.into(),
            ..best.clone()
        };
        if prefers((&graph, &best), (&equalized, &other), |new, old| new.mean() < 1.1 * old.mean())?
        {
            (graph, best) = (equalized, other);
        }
    }
    let (all, other) =
        (Arc::clone(&best.statistics), Calibration { corrects_bias: false, ..best.clone() });
    if all.iter().flatten().any(|own| !own.channels.is_empty())
        && prefers((&graph, &best), (&graph, &other), |new, old| new.mean() < 0.9 * old.mean())?
    {
        best = other;
    }
    // Clipping buys a lower mean with a few large errors, which must not reach the outputs.
    let other = Calibration { int8_range: Int8Range::Clipped, ..best.clone() };
    let is_better = |new: &Outcome, old: &Outcome| {
        let mut each = new.verdicts.iter().zip(&old.verdicts);
        new.mean() < 0.97 * old.mean()
            && each.all(|(new, old)| new.largest_difference <= 1.25 * old.largest_difference)
    };
    if all.iter().flatten().any(|own| own.clipped != own.range && !own.is_fixed)
        && prefers((&graph, &best), (&graph, &other), is_better)?
    {
        best = other;
    }
    Ok((graph, best))
}
