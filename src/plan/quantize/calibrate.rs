//! Finds the range of each tensor on some inputs.

use std::sync::Arc;

use super::{Batches, Mode, Precision, lower};
use crate::plan::compiled::finished;
use crate::plan::graph::{Graph, Kind};
use crate::plan::machine::Machine;
use crate::plan::program::Target;
use crate::runtime::values_of;
use crate::simd::Level;
use crate::{DType, Error, Result};

pub fn calibrate(graph: &Graph, batches: Batches<'_>) -> Result<Mode> {
    let is_watched = |&id: &usize| {
        graph.nodes[id].dtype == DType::F32
            && !matches!(graph.nodes[id].kind, Kind::Constant(_) | Kind::Removed)
    };
    let watched: Vec<_> = (0..graph.nodes.len()).filter(is_watched).collect();
    // With scalar instructions, so that the result is the same on any CPU.
    let program =
        finished(lower(graph, &Precision::default(), Target::Host(Level::Scalar), &watched)?)?;
    let (mut machine, mut ranges, mut count) =
        (Machine::new(Arc::new(program), usize::MAX)?, vec![None; graph.nodes.len()], 0);
    watched.iter().for_each(|&id| ranges[id] = Some([f32::INFINITY, f32::NEG_INFINITY]));
    batches(&mut |batch| {
        machine.run(batch, None)?;
        for (&id, (_, bytes)) in watched.iter().zip(machine.outputs()) {
            let widen = |[low, high]: [f32; 2], &value: &f32| {
                value.is_finite().then(|| [low.min(value), high.max(value)])
            };
            ranges[id] =
                ranges[id].and_then(|range| values_of(bytes).iter().try_fold(range, widen));
            if let (None, Kind::Input(input)) = (ranges[id], &graph.nodes[id].kind) {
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
    if count == 0 || graph.inputs.iter().all(|port| port.len() == 0) {
        return Err(Error::op(
            "quantize",
            &[],
            "there is no calibration data; give a few batches of typical inputs",
        ));
    }
    Ok(Mode::Int8(ranges.into()))
}
