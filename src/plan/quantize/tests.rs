//! Quantized plans of random graphs.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::accuracy::measure;
use super::calibrate::calibrate;
use crate::DynTensor;
use crate::graph::Graph;
use crate::graph::quantize::{Mode, Precision, Probe, quantize};
use crate::plan::interface::sealed::Leaf;
use crate::plan::program::Target;
use crate::plan::testing::{
    conv, graph_of, kinds, plan_of, random, random_graph, run, run_in_every_way, targets,
};
use crate::shape::WindowSizes;

fn int8(graph: &Graph, input: &DynTensor) -> Precision {
    Precision {
        mode: calibrate(graph, &mut |visit| visit(&|_| Leaf::Tensor(&input.raw))).unwrap(),
        ..Default::default()
    }
}

/// The root mean square of the difference, over the largest number that is `expected`.
fn error(found: &[f32], expected: &[f32]) -> f32 {
    let squares: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (squares / found.len() as f32).sqrt()
        / expected.iter().fold(0.1, |largest, value| value.abs().max(largest))
}

#[test]
fn random_graphs_stay_near_eager_ops() {
    let (targets, mut names) = (targets(), std::collections::BTreeSet::new());
    for seed in 0..200 {
        let (mut rng, target) =
            (StdRng::seed_from_u64(seed), targets[seed as usize % targets.len()]);
        let sizes = [1..3, 1..20, 1..8, 1..8].map(|range| rng.random_range(range));
        let (graph, input) = (graph_of(&sizes, |x| random_graph(seed, x)), random(&sizes));
        let expected = random_graph(seed, input.clone()).unwrap();
        for precision in
            [int8(&graph, &input), Precision { mode: Mode::WeightOnly, ..Default::default() }]
        {
            let quantized = quantize(&graph, &precision, Probe::None).unwrap();
            let (plan, outputs) =
                run_in_every_way(&quantized.graph, target, &format!("seed {seed}"), &input);
            let accuracy = measure(&graph, &precision, target, &mut |visit| {
                visit(&|_| Leaf::Tensor(&input.raw))
            })
            .unwrap();
            for ((_, found), expected) in outputs.iter().zip(&expected) {
                let error = error(found, &expected.to_vec());
                assert!(error < 0.05, "seed {seed}: {error}\n{accuracy}");
            }
            // The back end has an int8 step for each layer that the pass meant to have one.
            let summary = plan.summary();
            let layers = summary.steps.iter().filter(|step| step.has_int8_weights).count();
            assert_eq!(
                layers,
                quantized.steps.iter().filter(|step| step.1).count(),
                "seed {seed}\n{summary}\n{accuracy}"
            );
            let is_whole = |step: &&crate::plan::StepSummary| {
                step.has_int8_weights && step.dtype == crate::DType::I8
            };
            assert!(
                matches!(precision.mode, Mode::WeightOnly)
                    || summary.steps.iter().filter(is_whole).count() == layers,
                "seed {seed}\n{summary}"
            );
            names.extend(kinds(&plan.executor.program));
        }
    }
    let quantized = [
        "WeightOnlyGemm",
        "WeightOnlyGemv",
        "Quantize",
        "Dequantize",
        "LookupTable",
        "Int8Linear",
        "Int8Conv",
        "Int8Depthwise",
        "Int8MaxPool",
        "Int8AvgPool",
        "Int8Add",
        "Int8Softmax",
    ];
    assert_eq!(quantized.iter().find(|&name| !names.contains(name)), None);
}

#[test]
fn large_int8_steps_give_the_same_bits_at_each_level_and_on_threads() {
    let model = |x: DynTensor| {
        let y = (conv(&conv(&x, 24, 1)?.relu6()?, 24, 24)?.hardswish()? + &x)?;
        let y = (conv(&y, 24, 2)? + y)?
            .max_pool(&[WindowSizes::new(3); 2])?
            .avg_pool(&[WindowSizes::new(2); 2])?;
        Ok(vec![y.softmax(1)?, y])
    };
    let input = random(&[3, 24, 40, 40]);
    let graph = graph_of(input.sizes(), model);
    let graph = quantize(&graph, &int8(&graph, &input), Probe::None).unwrap().graph;
    let expected = run(&mut plan_of(&graph, Target::Portable, 1), 0, &input);
    assert!(error(&expected[1].1, &model(input.clone()).unwrap()[1].to_vec()) < 0.02);
    for target in targets() {
        assert!(run(&mut plan_of(&graph, target, 3), 77, &input) == expected, "{target:?}");
    }
}
