//! Finds the quickest program that fits in a limit on RAM.

use super::{EmitOptions, Favor, refuse};
use crate::Result;
use crate::graph::Graph;
use crate::graph::time::patches::{ends, in_patches};
use crate::plan::lower::lower;
use crate::plan::memory::tops;
use crate::plan::program::{Firmware, Program, Step, Target};
use crate::plan::weights::Budget;
use crate::tensor::trace;

/// Each patch has steps of its own, which take flash.
const MOST_PATCHES: usize = 32;

/// No microcontroller needs a larger arena.
pub fn arena_bytes(program: &Program) -> usize {
    let each = program
        .steps
        .iter()
        .zip(tops(program))
        .map(|(step, top)| top + step.firmware_scratch_bytes());
    each.fold(program.arena_bytes, usize::max).next_multiple_of(8)
}

/// No time is spent on an arena of under `enough_bytes`.
pub fn target(options: &EmitOptions, enough_bytes: usize) -> Target {
    Target::Portable(Firmware {
        compact: options.favor == Favor::Flash,
        inputs_in_arena: options.inputs_in_arena,
        replaceable: options.replaceable_weights,
        enough_bytes,
    })
}

/// The program, and the number of its patches.
pub fn choose(graph: &Graph, options: &EmitOptions) -> Result<(Program, usize)> {
    let lowered = |graph: &Graph, enough_bytes| {
        lower(graph, target(options, enough_bytes), Budget::UNLIMITED).map(|own| own.0)
    };
    let Some(limit) = options.ram_limit else { return Ok((lowered(graph, 0)?, 1)) };
    let mut least = usize::MAX;
    let mut fitting = |graph: &Graph| -> Result<Option<Program>> {
        let smallest = lowered(graph, 0)?;
        let ram = |program: &Program| arena_bytes(program) + program.state_bytes();
        let needed = ram(&smallest);
        least = least.min(needed);
        if needed > limit {
            return Ok(None);
        }
        let quicker = lowered(graph, limit - smallest.state_bytes())?;
        Ok(Some(if ram(&quicker) <= limit { quicker } else { smallest }))
    };
    if let Some(program) = fitting(graph)? {
        return Ok((program, 1));
    }

    let (ends, mut found) = (
        if graph.inputs.iter().all(|own| own.length_axis.is_none()) {
            ends(graph)
        } else {
            Vec::new()
        },
        Vec::new(),
    );
    let bytes = |index: usize| ends.get(index).map_or(usize::MAX, |&own| graph.ty(own).bytes());
    // The whole of the last image is kept, so it is best where the network is narrow.
    for index in (0..ends.len()).filter(|&index| {
        bytes(index) < bytes(index + 1) && bytes(index) <= bytes(index.wrapping_sub(1))
    }) {
        // The fewest patches that fit compute the least twice.
        let (mut few, mut many) = (2, graph.ty(ends[index]).sizes[2].min(MOST_PATCHES));
        let (mut count, mut best) = (many, None);
        while few <= many {
            match trace::fold(|| in_patches(graph, ends[index], count))?
                .map(|own| fitting(&own))
                .transpose()?
                .flatten()
            {
                Some(program) => (best, many) = (Some((program, count)), count - 1),
                None => few = count + 1,
            }
            count = few.midpoint(many);
        }
        found.extend(best);
    }
    let cost = |(program, _): &(Program, usize)| {
        program.steps.iter().map(Step::cost).fold(0, usize::saturating_add)
    };
    found.into_iter().min_by_key(cost).map_or_else(
        || refuse(format!("the arena and the state do not fit in {limit} bytes; the least that they can take is {least}")),
        Ok,
    )
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::DynTensor;
    use crate::plan::run::Executor;
    use crate::plan::testing::{graph_of, plan_of, random, run, weights};
    use crate::plan::{DynPlan, QuantizeOptions};
    use crate::shape::WindowSizes;

    fn conv(
        x: &DynTensor,
        outputs: usize,
        groups: usize,
        window: WindowSizes,
    ) -> Result<DynTensor> {
        let sizes = [outputs, x.sizes()[1] / groups, window.kernel, window.kernel];
        let weight = weights(&sizes, 2.0 / (sizes[1..].iter().product::<usize>() as f32).sqrt())?;
        x.conv(&weight, Some(&weights(&[outputs], 0.5)?), &[window; 2], groups)
    }

    /// Blocks that widen an image and narrow it again.
    fn network(seed: u64, mut x: DynTensor) -> Result<Vec<DynTensor>> {
        let mut rng = StdRng::seed_from_u64(seed);
        for _ in 0..2 {
            let (wide, kernel) = (rng.random_range(9..20), rng.random_range(2..5));
            let padded = WindowSizes::new(kernel)
                .with_uneven_padding(rng.random_range(0..kernel), kernel - 1);
            let (strided, same) = (
                padded.with_stride(rng.random_range(1..3)),
                WindowSizes::new(kernel).with_same_padding(),
            );
            let y = conv(&x, wide, 1, WindowSizes::new(1))?.relu()?;
            let narrow = |y: DynTensor| conv(&y, 2, 1, WindowSizes::new(1));
            x = match rng.random_range(0..5) {
                0 => (narrow(conv(&y, wide, wide, same.with_dilation(2))?)? + x)?,
                1 => narrow(conv(&y, wide, wide, strided)?.tanh()?)?,
                2 => narrow(conv(&y, wide, 1, same)?)?,
                3 => narrow(y.max_pool(&[WindowSizes::new(3).with_padding(1).with_stride(2); 2])?)?,
                _ => conv(&y, 2, 1, strided)?,
            };
        }
        Ok(vec![x])
    }

    #[test]
    fn any_limit_that_is_met_gives_the_same_results() -> Result<()> {
        let (mut patched, mut overwritten) = (0, 0);
        for seed in 0..12 {
            let (sizes, is_int8) = ([1, 2, 21 + seed as usize % 7, 10], seed % 3 > 0);
            let (input, mut plan) = (
                random(&sizes),
                plan_of(&graph_of(&sizes, |x| network(seed, x)), Target::PORTABLE, 1),
            );
            if is_int8 {
                let options = QuantizeOptions::default().with_tolerance(f64::INFINITY);
                plan = plan.quantize_with([[("input", (&input).into())]], &options)?;
            }
            let (graph, expected) = (plan.graph.unpack()?, run(&mut plan, 0, &input).remove(0).1);
            let within = |bytes| choose(&graph, &EmitOptions::default().with_ram_limit(bytes));
            let refusal = within(0).err().expect("nothing fits").to_string();
            let least: usize = refusal.rsplit(' ').next().unwrap().parse().unwrap();
            let [whole, roomy] = [choose(&graph, &EmitOptions::default())?, within(usize::MAX)?]
                .map(|own| arena_bytes(&own.0));
            assert!(within(least - 1).is_err() && whole <= roomy);
            overwritten += usize::from(whole < roomy);

            for limit in [least, least.midpoint(whole), whole] {
                let (program, patches) = within(limit)?;
                assert!(arena_bytes(&program) <= limit && (patches == 1) == (limit >= whole));
                patched += usize::from(patches > 1);
                let mut own =
                    DynPlan { executor: Executor::new(Arc::new(program), 1)?, ..plan.clone() };
                let found = run(&mut own, 0xff, &input).remove(0).1;
                let tolerance = if is_int8 { 0.0 } else { 1e-4 };
                assert!(
                    found.len() == expected.len()
                        && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance),
                    "seed {seed}, {patches} patches"
                );
            }
        }
        assert!(patched > 12 && overwritten > 0, "{patched} and {overwritten}");
        Ok(())
    }
}
