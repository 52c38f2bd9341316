//! Quantized plans of random graphs.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::QuantizeOptions;
use super::samples::Samples;
use super::search::search;
use crate::graph::Graph;
use crate::graph::quantize::WeightFormat;
use crate::graph::quantize::equalize::equalize;
use crate::graph::quantize::{Mode, Precision, Structure, quantize};
use crate::plan::interface::sealed::Leaf;
use crate::plan::program::Target;
use crate::plan::testing::{
    conv, graph_of, kinds, plan_of, random, random_graph, run, run_in_every_way, targets,
};
use crate::shape::WindowSizes;
use crate::{DType, DynTensor};

/// `graph` with nothing raised, and whether each of its steps has int8 weights. With no `options`, only those are rounded.
fn quantized(
    graph: &Graph,
    input: &DynTensor,
    options: Option<QuantizeOptions>,
) -> (Graph, Vec<(DType, bool)>) {
    let precision = options.map_or(
        Precision { mode: Mode::WeightOnly(WeightFormat::Int8), ..Default::default() },
        |options| {
            let samples = Samples::collect("quantize", graph, &mut |visit| {
                visit(&|_| Leaf::Tensor(&input.raw))
            })
            .unwrap();
            search(graph, samples, &options.with_tolerance(f64::INFINITY), Precision::default())
                .unwrap()
                .0
        },
    );
    let graph =
        equalize(graph, precision.calibration().map_or(&[], |own| &own.equalization)).unwrap();
    let own = quantize(&Structure::of(&graph), &precision, None).unwrap();
    (own.graph, own.steps.into_iter().map(|(dtype, format)| (dtype, format.is_some())).collect())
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
        let (int8, int16) =
            (QuantizeOptions::default(), QuantizeOptions::default().with_activations(DType::I16));
        let other = [
            (int16.clone(), 0.02),
            (int16.with_integers_only(true), 0.02),
            (int8.clone().with_integers_only(true), 0.05),
        ];
        let (other, limit) = other[seed as usize % 3].clone();
        for (options, limit) in [(Some(int8), 0.05), (None, 0.02), (Some(other), limit)] {
            let (graph, steps) = quantized(&graph, &input, options.clone());
            let (plan, outputs) = run_in_every_way(&graph, target, &format!("seed {seed}"), &input);
            let summary = plan.summary();
            for ((_, found), expected) in outputs.iter().zip(&expected) {
                let error = error(found, &expected.to_vec());
                assert!(error < limit, "seed {seed}, {options:?}: {error}\n{summary}");
            }
            // The back end has an integer step for each layer that the pass meant to have one.
            let found =
                summary.steps.iter().filter(|step| step.has_int8_weights).map(|step| step.dtype);
            let meant = steps.iter().filter(|step| step.1).map(|step| step.0);
            assert!(found.eq(meant), "seed {seed}, {options:?}: {steps:?}\n{summary}");
            names.extend(kinds(&plan.executor.program));
        }
    }
    let quantized = "WeightOnlyGemm WeightOnlyGemv Quantize Dequantize LookupTable Int8Linear Int8Conv Int8Depthwise Int8MaxPool \
        Int8AvgPool Int8Add Int8Softmax Int16Linear Int16Conv Int16Depthwise Int16MaxPool Int16AvgPool Int16Add IntegerSoftmax \
        IntegerMul IntegerMatMul InterpolatedTable Requantize";
    let is_packed =
        crate::kernels::int8::packed::Microkernels::of(crate::simd::Level::best()).is_some();
    assert!(names.contains("PackedInt8Conv") || !is_packed);
    assert_eq!(quantized.split(' ').find(|name| !names.contains(name)), None);
}

#[test]
fn large_integer_steps_give_the_same_bits_at_each_level_and_on_threads() {
    let model = |x: DynTensor| {
        let y = (conv(&conv(&x, 24, 1)?.relu6()?, 24, 24)?.hardswish()? + &x)?;
        let y = (conv(&y, 24, 2)? + y)?
            .max_pool(&[WindowSizes::new(3); 2])?
            .avg_pool(&[WindowSizes::new(2); 2])?;
        Ok(vec![y.softmax(1)?, y])
    };
    let input = random(&[3, 24, 40, 40]);
    let graph = graph_of(input.sizes(), model);
    for activations in [DType::I8, DType::I16] {
        let (graph, _) = quantized(
            &graph,
            &input,
            Some(QuantizeOptions::default().with_activations(activations)),
        );
        let expected = run(&mut plan_of(&graph, Target::PORTABLE, 1), 0, &input);
        assert!(error(&expected[1].1, &model(input.clone()).unwrap()[1].to_vec()) < 0.02);
        for target in targets() {
            assert!(run(&mut plan_of(&graph, target, 3), 77, &input) == expected, "{target:?}");
        }
    }
}
