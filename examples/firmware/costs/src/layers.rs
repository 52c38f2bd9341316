//! Chains of layers of random sizes: a property test for the kernels that only a microcontroller has.

use shapewise::plan::QuantizeOptions;
use shapewise::prelude::*;
use shapewise::rand::RngExt;
use shapewise::{DType, Result};

const INPUT: usize = 12 * 12 * 80;

/// Kernels go by fours, eights, sixteens and sixty-fours.
fn channels(rng: &mut StdRng) -> usize {
    match rng.random_range(0..4) {
        0 => rng.random_range(1..6),
        1 => 4 * rng.random_range(1..10),
        2 => rng.random_range(60..80),
        _ => rng.random_range(6..40),
    }
}

/// Of a scale that keeps the input's.
fn weights(sizes: &[usize], rng: &mut StdRng) -> Result<DynTensor> {
    let scale = (6.0 / sizes[1..].iter().product::<usize>() as f32).sqrt();
    DynTensor::from_vec(
        sizes,
        (0..sizes.iter().product()).map(|_| scale * rng.random_range(-1.0..1.0)).collect(),
    )
}

fn window(size: usize, rng: &mut StdRng) -> WindowSizes {
    loop {
        let kernel = [1, 2, 3, 3, 3, 5][rng.random_range(0..6)];
        let [stride, dilation] = [(); 2].map(|()| 1 + rng.random_range(0..5) / 4);
        let [before, after] = [(); 2].map(|()| rng.random_range(0..kernel));
        let own = WindowSizes::new(kernel)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_uneven_padding(before, after);
        if own.output_size(size).is_some_and(|own| own <= 14) {
            return own;
        }
    }
}

fn layer(x: &DynTensor, rng: &mut StdRng) -> Result<DynTensor> {
    let (inputs, outputs) = (x.sizes()[1], channels(rng));
    let any = [2, 3].map(|axis| window(x.sizes()[axis], rng));
    let groups = (2..inputs).find(|own| inputs.is_multiple_of(*own)).unwrap_or(1);
    let (windows, groups, outputs) = match rng.random_range(0..8) {
        0 | 1 => ([WindowSizes::new(1); 2], 1, outputs),
        2 => ([WindowSizes::new(3).with_padding(1); 2], inputs, inputs),
        3 | 4 => (any, inputs, inputs),
        5 => (any, groups, outputs.next_multiple_of(groups)),
        _ => (any, 1, outputs.min(1 + 1000 / inputs)),
    };
    let weight = weights(&[outputs, inputs / groups, windows[0].kernel, windows[1].kernel], rng)?;
    let y =
        x.conv(&weight, Some(&weights(&[outputs, 100], rng)?.select(1, 0)?), &windows, groups)?;
    if rng.random() { y.relu() } else { Ok(y) }
}

fn chain(input: &DynTensor, rng: &mut StdRng) -> Result<DynTensor> {
    let sizes = [
        1 + rng.random_range(0..6) / 5,
        rng.random_range(1..9),
        rng.random_range(1..13),
        channels(rng),
    ];
    let x = input.narrow(0, 0, sizes.iter().product())?.reshape(&sizes)?.permute(&[0, 3, 1, 2])?;
    layer(&layer(&x, rng)?, rng)?.permute(&[0, 2, 3, 1])
}

fn linear(input: &DynTensor, rng: &mut StdRng) -> Result<DynTensor> {
    let (rows, depth) =
        ([1, rng.random_range(2..9)][rng.random_range(0..2)], rng.random_range(1..200));
    let x = input.narrow(0, 0, rows * depth)?.reshape(&[rows, depth])?;
    x.matmul(&weights(&[channels(rng), depth], rng)?.permute(&[1, 0])?)
}

/// So many chains, and half as many linear layers, in `dtype`.
pub fn plan(count: usize, dtype: DType) -> Result<DynPlan> {
    let mut rng = StdRng::seed_from_u64(count as u64);
    let example =
        DynTensor::from_vec(&[2 * INPUT], (0..2 * INPUT).map(|_| rng.random::<i8>()).collect())?;
    let mut all = |bytes: DynTensor<i8>| -> Result<Vec<DynTensor>> {
        let input = bytes.cast::<f32>()?;
        (0..count * 3 / 2)
            .map(
                |index| {
                    if index < count { chain(&input, &mut rng) } else { linear(&input, &mut rng) }
                },
            )
            .collect()
    };
    let plan = DynPlan::from_fn(|bytes| all(bytes).expect("the sizes fit"), example.clone())?;
    match dtype {
        DType::F32 => Ok(plan),
        _ => plan.quantize_with(
            [[("input", (&example).into())]],
            &QuantizeOptions::default()
                .with_activations(dtype)
                .with_tolerance(f64::INFINITY)
                .with_integers_only(true),
        ),
    }
}
