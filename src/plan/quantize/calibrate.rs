//! Finds the range of each tensor on some inputs.

use super::Batches;
use crate::graph::passes::Rewrite;
use crate::graph::quantize::{Mode, rounding_points};
use crate::graph::{Graph, Source};
use crate::plan::program::Target;
use crate::plan::run::Executor;
use crate::runtime::values_of;
use crate::simd::Level;
use crate::{Error, Result};

pub fn calibrate(graph: &Graph, batches: Batches<'_>) -> Result<Mode> {
    let (observed, mut rewrite) = (rounding_points(graph), Rewrite::new(graph)?);
    graph.nodes.iter().try_for_each(|node| rewrite.copy(node).map(drop))?;
    let outputs = observed
        .iter()
        .map(|&value| Ok((value.to_string(), rewrite.get(value)?)))
        .collect::<Result<_>>()?;
    // With scalar instructions, so that the result is the same on any CPU.
    let mut executor =
        Executor::of(&rewrite.finish_with(outputs)?, Target::Host(Level::Scalar), usize::MAX)?;
    let (mut ranges, mut count) = (vec![None; graph.values.len()], 0);
    observed.iter().for_each(|&value| ranges[value] = Some([f32::INFINITY, f32::NEG_INFINITY]));
    batches(&mut |batch| {
        executor.run(batch, None)?;
        for (&value, (_, bytes)) in observed.iter().zip(executor.outputs()) {
            let widen = |[low, high]: [f32; 2], &own: &f32| {
                own.is_finite().then(|| [low.min(own), high.max(own)])
            };
            ranges[value] =
                ranges[value].and_then(|range| values_of(bytes).iter().try_fold(range, widen));
            if let (None, Source::Input(input)) = (ranges[value], graph.values[value].source) {
                return Err(Error::op(
                    "quantize",
                    &[],
                    format!("input {input} of calibration batch {count} has a NaN or an infinity"),
                ));
            }
        }
        count += 1;
        Ok(())
    })?;
    if count == 0 || graph.inputs.iter().all(|port| graph.ty(port.value).len() == 0) {
        return Err(Error::op(
            "quantize",
            &[],
            "there is no calibration data; give a few batches of typical inputs",
        ));
    }
    Ok(Mode::Int8(ranges.into()))
}
