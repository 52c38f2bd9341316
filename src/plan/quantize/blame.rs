//! What each site's rounding alone does to the outputs.

use std::ops::Range;

use super::trial::Trial;
use crate::Result;
use crate::graph::quantize::{Calibration, Rounding, Structure, simulate};

/// With more sites than this, neighbours are measured together, and only the worst groups are split.
const MOST_RUNS: usize = 256;

/// The roundings of each site.
pub fn by_site(roundings: &[Rounding]) -> Vec<&[Rounding]> {
    roundings.chunk_by(|a, b| a.site == b.site).collect()
}

/// The error of the model with only each of `sites` rounded. `errors` says which batches are hard.
pub fn blame(
    structure: &Structure<'_>,
    calibration: Option<&Calibration>,
    trial: &Trial<'_>,
    sites: &[&[Rounding]],
    errors: &[f64],
) -> Result<Vec<f64>> {
    let (total, mut runs) = (sites.len().min(MOST_RUNS), 0);
    let batches = trial.subset(total, errors);
    let mut measure = |group: Range<usize>| {
        let graph = simulate(
            structure,
            calibration,
            sites[group.clone()].iter().copied().flatten(),
            &trial.values,
        )?;
        runs += 1;
        trial.reporter.report("measuring each tensor", runs.min(total), total);
        Result::<_>::Ok((trial.run(&graph, &batches, false, None)?.error(), group))
    };
    let len = if sites.len() <= MOST_RUNS { 1 } else { sites.len().div_ceil(MOST_RUNS / 2) };
    let starts = (0..sites.len()).step_by(len);
    let mut groups = starts
        .map(|start| measure(start..(start + len).min(sites.len())))
        .collect::<Result<Vec<_>>>()?;
    for _ in 0..MOST_RUNS / 4 {
        let several = (0..groups.len()).filter(|&index| groups[index].1.len() > 1);
        let Some(worst) = several.max_by(|&a, &b| groups[a].0.total_cmp(&groups[b].0)) else {
            break;
        };
        let Range { start, end } = groups[worst].1;
        groups.splice(
            worst..=worst,
            [measure(start..start.midpoint(end))?, measure(start.midpoint(end)..end)?],
        );
    }
    // Independent errors add as squares.
    Ok(groups
        .into_iter()
        .flat_map(|(error, group)| {
            std::iter::repeat_n(error / (group.len() as f64).sqrt(), group.len())
        })
        .collect())
}
