//! What the passes' tests share, and a property test of all of them together.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Cursor;
use std::path::Path;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::DynPlan;
use super::interface::sealed::Leaf;
use super::program::{Program, Step, Target};
use super::weights::Budget;
use crate::graph::passes::simplify;
use crate::graph::trace::capture;
use crate::graph::{Graph, file};
use crate::runtime::values_of;
use crate::shape::{Extent, WindowSizes};
use crate::simd::Level;
use crate::{DynTensor, GridPadding, Interpolation, PadMode, Result, no_grad};

/// The same numbers for the same sizes, so that a model gives the same result each time.
pub fn random(sizes: &[usize]) -> DynTensor {
    let seed = sizes.iter().fold(1, |seed, &size| seed * 31 + size as u64);
    DynTensor::randn(sizes, &mut StdRng::seed_from_u64(seed)).unwrap()
}

/// Weights from a formula: drawing random ones would make the compilation fail.
pub fn weights(sizes: &[usize], scale: f32) -> Result<DynTensor> {
    let own = fixed(sizes, scale)?;
    LEARNED
        .with_borrow_mut(|learned| learned.as_mut().map_or(Ok(own.clone()), |learned| learned(own)))
}

fn fixed(sizes: &[usize], scale: f32) -> Result<DynTensor> {
    DynTensor::from_fn(sizes, |index| ((index * index + sizes.len()) as f32).sin() * scale)
}

type Learned = Box<dyn FnMut(DynTensor) -> Result<DynTensor>>;

thread_local! {
    static LEARNED: RefCell<Option<Learned>> = const { RefCell::new(None) };
}

/// Runs `code`, whose [`weights`] are what `learned` makes of them.
pub fn with_weights<R>(learned: Learned, code: impl FnOnce() -> R) -> R {
    LEARNED.set(Some(learned));
    (code(), LEARNED.take()).0
}

fn conv_with(
    x: &DynTensor,
    outputs: usize,
    groups: usize,
    window: WindowSizes,
) -> Result<DynTensor> {
    let (inputs, kernel) = (x.sizes()[1] / groups, window.kernel);
    let weight = weights(
        &[outputs, inputs, kernel, kernel],
        ((inputs * kernel * kernel) as f32).sqrt().recip(),
    )?;
    x.conv(&weight, Some(&weights(&[outputs], 0.5)?).filter(|_| kernel > 1), &[window; 2], groups)
}

/// A 3×3 convolution that keeps the size.
pub fn conv(x: &DynTensor, outputs: usize, groups: usize) -> Result<DynTensor> {
    conv_with(x, outputs, groups, WindowSizes::new(3).with_padding(1))
}

pub fn norm(x: DynTensor) -> Result<DynTensor> {
    let part = |offset: f32| (weights(&[x.sizes()[1]], 0.4)? + offset).map(|part| part.raw);
    let (affine, statistics) = ([part(1.0)?, part(0.1)?], [part(-0.2)?, part(0.7)?]);
    x.raw.batch_norm(affine, statistics, 1e-5).map(DynTensor::from_raw)
}

/// The graph of `model`, traced on zeros, after the passes that every graph goes through.
pub fn graph_of(sizes: &[usize], model: impl Fn(DynTensor) -> Result<Vec<DynTensor>>) -> Graph {
    let (graph, _) =
        capture(vec![DynTensor::<f32>::zeros(sizes).unwrap().raw], &mut |mut inputs| {
            model(DynTensor::from_raw(inputs.remove(0)))
                .unwrap()
                .into_iter()
                .map(|y| y.raw)
                .collect()
        })
        .unwrap();
    simplify(&graph).unwrap()
}

pub fn plan_of(graph: &Graph, target: Target, threads: usize) -> DynPlan {
    DynPlan::new(graph.clone(), target, threads, Budget::UNLIMITED).unwrap()
}

pub fn targets() -> Vec<Target> {
    Level::all().into_iter().map(Target::Host).chain([Target::PORTABLE]).collect()
}

/// Each step's name, as the summary gives it.
pub fn steps(plan: &DynPlan) -> Vec<String> {
    plan.summary().steps.into_iter().map(|step| step.name).collect()
}

pub fn kinds(program: &Program) -> impl Iterator<Item = &'static str> {
    program
        .steps
        .iter()
        .flat_map(Step::parts)
        .map(|step| step.call().map_or("eager", |call| call.kind))
}

/// The sizes and values of each.
pub type Outputs = Vec<(Vec<usize>, Vec<f32>)>;

/// The outputs for `input`, after the plan's memory was filled with `byte`.
pub fn run(plan: &mut DynPlan, byte: u8, input: &DynTensor) -> Outputs {
    let executor = &mut plan.executor;
    executor.arena.fill(byte);
    executor.scratch.fill(byte);
    executor.run(&|_| Leaf::Tensor(&input.raw), None).unwrap();
    executor.outputs().map(|(sizes, bytes)| (sizes.to_vec(), values_of(bytes).to_vec())).collect()
}

/// The file of `plan`, whose weights are unpacked for it.
pub fn file_of(plan: &DynPlan) -> Vec<u8> {
    let mut bytes = Vec::new();
    file::write(&plan.graph.skeleton, &|index| plan.graph.data(index), &mut bytes).unwrap();
    bytes
}

/// Loads the `bytes` of a file for `target`, within a `limit`.
pub fn load(bytes: &[u8], target: Target, limit: usize) -> Result<DynPlan> {
    let graph = file::read(&mut Cursor::new(bytes), Path::new("file"), &|_| Ok(()))?;
    DynPlan::new(graph, target, 1, Budget::new(limit))
}

/// The outputs of `graph`, which must have the same bits in any arena, on any number of threads, and from a file.
pub fn run_in_every_way(
    graph: &Graph,
    target: Target,
    what: &str,
    input: &DynTensor,
) -> (DynPlan, Outputs) {
    let mut plan = plan_of(graph, target, 1);
    let (outputs, file) = (run(&mut plan, 0, input), file_of(&plan));
    let mut direct = Vec::new();
    file::write(graph, &|index| Ok(graph.data[index].clone()), &mut direct).unwrap();
    assert!(file == direct, "{what}: its weights change when they are packed and unpacked");
    // Bytes of 0xff are NaN.
    assert!(
        run(&mut plan.clone().with_threads(3), 0xff, input) == outputs,
        "{what} depends on its arena or its threads"
    );
    assert!(
        run(&mut load(&file, target, usize::MAX).unwrap(), 0xff, input) == outputs,
        "{what} changes in a file"
    );
    (plan, outputs)
}

/// Compiles `model` on zeros, and compares it with eager ops on other inputs.
pub fn check(
    sizes: &[usize],
    target: Target,
    what: &str,
    model: impl Fn(DynTensor) -> Result<Vec<DynTensor>>,
) -> DynPlan {
    let input = random(sizes);
    let (plan, outputs) = run_in_every_way(&graph_of(sizes, &model), target, what, &input);
    for ((sizes, values), expected) in outputs.into_iter().zip(model(input).unwrap()) {
        assert_eq!(sizes, expected.sizes(), "{what}");
        let tolerance =
            1e-4 * expected.to_vec().iter().fold(1.0, |largest, value| value.abs().max(largest));
        for (actual, expected) in values.iter().zip(expected.to_vec()) {
            assert!(
                (actual - expected).abs() <= tolerance,
                "{what}: {actual} is not {expected}; {:?}",
                steps(&plan)
            );
        }
    }
    plan
}

/// The host's plan of `model`, once that and the portable one match eager ops.
pub fn checked(sizes: &[usize], model: impl Fn(DynTensor) -> Result<DynTensor>) -> DynPlan {
    let [_, plan] = [Target::PORTABLE, Target::Host(Level::best())]
        .map(|target| check(sizes, target, "the model", |x| Ok(vec![model(x)?])));
    plan
}

/// One of the ops that resize images, or that pool them in other ways.
fn random_image_op(rng: &mut StdRng, x: DynTensor) -> Result<DynTensor> {
    let &[batch, channels, height, width] = x.sizes() else { unreachable!("it has four axes") };
    let extents = [(); 2].map(|()| Extent::Size(rng.random_range(1..9)));
    let windows = [WindowSizes::new(3).with_padding(1).with_stride(rng.random_range(1..3)); 2];
    let transposed = |groups: usize, per_group: usize| {
        let weight =
            weights(&[channels, per_group, 3, 3], (groups as f32 / channels as f32).sqrt())?;
        x.conv_transpose(&weight, Some(&weights(&[groups * per_group], 0.5)?), &windows, groups)
    };
    match rng.random_range(0..14) {
        0 | 1 => transposed(1, rng.random_range(1..20)),
        2 => transposed(2 - channels % 2, 3),
        3 => transposed(channels, 1),
        4 => x.pad(&[(1, 0), (-1, 2), (2, 1)][rng.random_range(0..3)..], PadMode::Replicate),
        5 => x.pad(&[(1, 1), (0, 0), (0, 1)], PadMode::Constant(0.5)),
        6 => x.interpolate(&extents, Interpolation::CUBIC)? + x.adaptive_avg_pool(&extents)?,
        7 => x.adaptive_max_pool(&extents),
        8 => Ok(x.max_pool_with_indices(&windows)?.0),
        9 if height > 1 => {
            let (extents, samples) =
                ([height / 2, width].map(Extent::Size), fixed(&[channels, 2], 1.0)?.abs()?);
            x.fractional_max_pool(&[2, 1], &extents, &samples)
        }
        10 => x.max_unpool(
            &DynTensor::from_fn(x.sizes(), |at| at as i64 * 7 % 20)?,
            &[4, 5].map(Extent::Size),
        ),
        11 => x.unfold(&windows)?.fold(&[height, width], &windows),
        12 => x.grid_sample(
            &weights(&[batch, 3, 5, 2], 1.2)?,
            Interpolation::LINEAR,
            GridPadding::Zeros,
        ),
        _ if channels % 4 == 0 => x.pixel_shuffle(2),
        _ if height % 2 + width % 2 == 0 => x.pixel_unshuffle(2),
        _ => x.channel_shuffle(2 - channels % 2),
    }
}

/// One random op on `x`, and on an earlier tensor `other` of the same shape. Both have four axes.
fn random_op(rng: &mut StdRng, x: DynTensor, other: &DynTensor) -> Result<DynTensor> {
    let (sizes, axis) = (x.sizes().to_vec(), rng.random_range(0..4_usize));
    let (channels, index) = (sizes[1], axis as isize);
    let window = WindowSizes::new(3).with_padding(1).with_stride(rng.random_range(1..3));
    match rng.random_range(0..48) {
        0..3 => conv(&x, channels, 1),
        3 => conv_with(&x, rng.random_range(1..20), 1, window),
        4 => conv_with(&x, channels, channels, window),
        5 => conv_with(&x, channels, if channels % 2 == 0 { 2 } else { 1 }, WindowSizes::new(1)),
        6 | 7 => norm(x),
        8..11 => x.relu(),
        11..15 => x + other,
        15 => x.tanh()? * other,
        16 => x + weights(&[channels, 1, 1], 1.0)?.broadcast(&sizes)?,
        17 => weights(&sizes, 1.0)?.maximum(x),
        18 => x.max_pool(&[window; 2]),
        19 => x.avg_pool(&[window; 2]),
        20 => x.transpose(index, rng.random_range(0..4_i64) as isize),
        21 if sizes[axis] > 1 => x.slice(index, 1..),
        22 if x.len() < 3000 => DynTensor::concat([&x, other, &weights(&sizes, 1.0)?], index),
        23 => x.softmax(index)? + x.log_softmax(index)?,
        24 => &x - x.mean_axis_keep(index)?.broadcast(&sizes)?,
        25 => &x / (x.clone().abs()?.max()? + 1.0)?,
        26 => x.matmul(&weights(&[sizes[3], sizes[3]], 0.3)?),
        27 => x.matmul(&other.transpose(-1, -2)?)?.softmax(-1)?.matmul(other),
        28 => x
            .flatten_from(1)?
            .matmul(&weights(&[x.len() / sizes[0], 12], 0.05)?)?
            .relu()?
            .reshape(&[sizes[0], 3, 2, 2]),
        29 => no_grad(|| {
            x.detach()
                .index_select(index, &DynTensor::from_vec(&[2], vec![sizes[axis] as i64 - 1, 0])?)
        }),
        30 => x.cast::<f64>()?.sigmoid()?.cast(),
        32 => x.clone().softplus(1.5, 0.5)? * x.elu(0.5)?.sigmoid()?,
        33 if sizes[axis] > 1 => {
            let half = |start| x.narrow(index, start, sizes[axis] / 2);
            half(0)?.silu()? * half(sizes[axis] / 2)?
        }
        34 => weights(&[rng.random_range(1..40), sizes[2]], 0.3)?.matmul(&x),
        35 => (x.matmul(&weights(&[sizes[3], sizes[3]], 0.3)?)? + other)?.gelu(),
        36 if channels > 1 => {
            conv_with(&x.slice(1, 1..)?, channels, 1, WindowSizes::new(1))?.hardswish()
        }
        37.. if x.len() < 3000 => random_image_op(rng, x),
        _ => x.reshape(&[sizes[0], sizes[2], channels, sizes[3]]),
    }
}

/// Three tensors from a graph of 14 random ops.
pub fn random_graph(seed: u64, input: DynTensor) -> Result<Vec<DynTensor>> {
    let (mut rng, mut made) = (StdRng::seed_from_u64(seed), vec![input]);
    for _ in 0..14 {
        // Mostly a chain, with branches from any earlier tensor.
        let from =
            if rng.random_bool(0.75) { made.len() - 1 } else { rng.random_range(0..made.len()) };
        let alike: Vec<_> =
            made.iter().filter(|other| other.sizes() == made[from].sizes()).collect();
        let other = alike[rng.random_range(0..alike.len())];
        made.push(random_op(&mut rng, made[from].clone(), other)?);
    }
    Ok(vec![made[14].clone(), made[13].clone(), made[rng.random_range(0..13)].clone()])
}

#[test]
fn random_graphs_match_eager_ops() {
    let (targets, mut found) = (targets(), BTreeSet::new());
    for seed in 0..300 {
        let mut rng = StdRng::seed_from_u64(seed);
        let sizes = [1..3, 1..20, 1..8, 1..8].map(|range| rng.random_range(range));
        let plan = check(
            &sizes,
            targets[seed as usize % targets.len()],
            &format!("seed {seed}"),
            |input| random_graph(seed, input),
        );
        found.extend(kinds(&plan.executor.program));
        // For `onnx_exported.py`, which has ONNX Runtime run them.
        if let Some(folder) = std::env::var_os("SAVE_PLANS") {
            let (path, mut inputs) = (
                Path::new(&folder).join(format!("random graph {seed}")),
                crate::io::StateDict::new(),
            );
            inputs.insert("input", random(&sizes));
            plan.save(path.with_extension("plan"))
                .and(inputs.save_npz(path.with_extension("npz")))
                .unwrap();
        }
    }
    // Those for truth values and positions are left out, since rounding would flip them.
    assert_eq!(found.len(), 31, "{found:?}");
}

#[test]
fn large_steps_are_the_same_on_several_threads() {
    check(&[3, 32, 50, 50], Target::Host(Level::best()), "the model", |x| {
        let y = (conv(&norm(x.clone())?, 32, 32)? + &x)?
            .max_pool(&[WindowSizes::new(3).with_padding(1); 2])?;
        let y = (conv(&y, 32, 2)? + y)?.avg_pool(&[WindowSizes::new(2); 2])?.tanh()?;
        let scores = (y.matmul(&y.transpose(2, 3)?)? * 0.1)?.softmax(-1)?;
        let row = scores.flatten()?.narrow(0, 0, 4000)?.matmul(&weights(&[4000, 400], 1.0)?)?;
        Ok(vec![DynTensor::concat([&y, &y], 0)?.sum_axis(2)?, scores, row])
    });
}

#[test]
fn large_steps_on_images_are_the_same_on_several_threads() {
    check(&[3, 16, 40, 40], Target::Host(Level::best()), "the model", |x| {
        let mut rng = StdRng::seed_from_u64(0);
        (0..60).map(|_| random_image_op(&mut rng, x.clone())).collect()
    });
}

#[test]
fn empty_axes_are_planned() {
    check(&[2, 0], Target::Host(Level::best()), "the model", |x| {
        let products = [
            x.matmul(&weights(&[0, 3], 1.0)?)?,
            x.matmul(&x.transpose(0, 1)?)?,
            x.select(0, 1)?.matmul(&weights(&[0, 3], 1.0)?)?,
        ];
        Ok([x.clone().exp()?, x.sum_axis(1)?].into_iter().chain(products).collect())
    });
}

#[test]
fn what_is_emitted_does_not_depend_on_this_cpu() {
    use crate::{Tensor, s};
    let model = |x: Tensor<s![1, 32, 12, 12]>| -> Result<Tensor<s![1, 4]>> {
        // A constant that vectors would round in another way.
        let folded = weights(&[9, 40], 1.0)?.exp()?.matmul(&weights(&[40, 4], 1.0)?)?.softmax(0)?;
        norm(conv(x.as_dyn(), 32, 1)?)?
            .tanh()?
            .flatten_from(1)?
            .narrow(1, 0, 9)?
            .matmul(&folded)?
            .typed()
    };
    let (example, folder) =
        (random(&[1, 32, 12, 12]).typed().unwrap(), tempfile::tempdir().unwrap());
    let files = || {
        let plan = super::Plan::from_fn(|x| model(x).unwrap(), example.clone()).unwrap();
        [plan.quantize([&example]).unwrap(), plan.quantize_weights().unwrap(), plan].map(|plan| {
            plan.emit_to(&folder, "net").unwrap();
            ["net.rs", "net.weights"].map(|name| std::fs::read(folder.path().join(name)).unwrap())
        })
    };
    let scalar = Level::Scalar.pretend(files);
    for level in Level::all() {
        assert!(level.pretend(files) == scalar, "{level:?}");
    }
}
