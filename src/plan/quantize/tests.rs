//! Quantized plans of random graphs.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Mode, Precision, calibrate, measure};
use crate::DynTensor;
use crate::plan::compiled::{fused_graph, program};
use crate::plan::graph::Graph;
use crate::plan::interface::sealed::Leaf;
use crate::plan::machine::Machine;
use crate::plan::program::Target;
use crate::plan::testing::{conv, random, random_graph, raw, zeros};
use crate::runtime::values_of;
use crate::shape::WindowSizes;
use crate::simd::Level;

fn run(
    graph: &Graph,
    precision: &Precision,
    target: Target,
    threads: usize,
    input: &DynTensor,
) -> Vec<Vec<f32>> {
    let mut machine =
        Machine::new(Arc::new(program(graph, precision, target).unwrap()), threads).unwrap();
    machine.arena.fill(threads as u8 * 77);
    machine.scratch.fill(threads as u8 * 77);
    machine.run(&|_| Leaf::Tensor(&input.raw), None).unwrap();
    machine.outputs().map(|(_, bytes)| values_of(bytes).to_vec()).collect()
}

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
    let targets: Vec<_> =
        Level::all().into_iter().map(Target::Host).chain([Target::Portable]).collect();
    let mut names = std::collections::BTreeSet::new();
    for seed in 0..200 {
        let (mut rng, target) =
            (StdRng::seed_from_u64(seed), targets[seed as usize % targets.len()]);
        let sizes = [1..3, 1..20, 1..8, 1..8].map(|range| rng.random_range(range));
        let (graph, input) = (
            fused_graph(zeros(&sizes), &mut raw(|x| random_graph(seed, x))).unwrap(),
            random(&sizes),
        );
        let expected = random_graph(seed, input.clone()).unwrap();
        for precision in
            [int8(&graph, &input), Precision { mode: Mode::Int8Weights, ..Default::default() }]
        {
            let outputs = run(&graph, &precision, target, 1, &input);
            assert_eq!(outputs, run(&graph, &precision, target, 3, &input), "seed {seed}");
            let accuracy = measure(&graph, &precision, target, &mut |visit| {
                visit(&|_| Leaf::Tensor(&input.raw))
            })
            .unwrap();
            for (found, expected) in outputs.iter().zip(&expected) {
                assert!(
                    error(found, &expected.to_vec()) < 0.05,
                    "seed {seed}: {}\n{accuracy}",
                    error(found, &expected.to_vec())
                );
            }
            names.extend(
                program(&graph, &precision, target)
                    .unwrap()
                    .steps
                    .iter()
                    .filter_map(|step| Some(step.kernel.definition()?.0)),
            );
        }
    }
    let quantized = [
        "ByteProduct",
        "ByteVectorProduct",
        "Quantize",
        "Dequantize",
        "Table",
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
    let graph = fused_graph(zeros(input.sizes()), &mut raw(model)).unwrap();
    let precision = int8(&graph, &input);
    let expected = run(&graph, &precision, Target::Portable, 1, &input);
    assert!(error(&expected[1], &model(input.clone()).unwrap()[1].to_vec()) < 0.02);
    for level in Level::all() {
        assert!(run(&graph, &precision, Target::Host(level), 3, &input) == expected, "{level:?}");
    }
}
