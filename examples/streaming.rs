//! Trains a GRU to take the noise off a tone, and then runs it one sample at a time, as an audio callback
//! would: with no allocation, and with the same result as on the whole signal.
//!
//! `cargo run --release --example streaming`

#[expect(dead_code, reason = "it classifies nothing")]
mod common;
#[path = "common/counting.rs"]
#[expect(dead_code, reason = "it counts only calls")]
mod counting;

use std::process::ExitCode;

use common::Result;
use shapewise::prelude::*;

#[global_allocator]
static ALLOCATOR: counting::Counting = counting::Counting::new(true);

const UNITS: usize = 32;
const STEPS: u64 = 400;

#[derive(Module, Sequential)]
#[input(s![Dyn, Dyn, 1])]
struct Denoiser {
    gru: Gru<1, UNITS>,
    head: Linear<UNITS, 1>,
}

type Sample = Tensor<s![1, 1, 1]>;

/// Tones of random pitch and phase: with noise, and without.
fn tones<const B: usize, const T: usize>(
    rng: &mut ChaCha12Rng,
) -> [Tensor<s![{ B }, { T }, 1]>; 2] {
    let [pitch, phase] =
        [(); 2].map(|()| Tensor::<s![{ B }, 1, 1]>::rand(rng).broadcast::<s![{ B }, { T }, 1]>());
    let time = Tensor::<s![{ B }, { T }, 1]>::from_fn(|at| (at % T) as f32);
    let clean = (time * (pitch * 0.2 + 0.1) + phase * std::f32::consts::TAU).sin();
    [clean.randn_like(rng) * 0.4 + &clean, clean]
}

fn train(mut rng: ChaCha12Rng) -> Denoiser {
    let mut trainer = Trainer::new(Denoiser::init(&mut rng), Adam::new(0.01), rng)
        .with_curve(Curve::cosine(STEPS, 0.0))
        .with_max_norm(1.0);
    let mut progress = ProgressBar::new(STEPS as usize);
    for _ in 0..STEPS {
        let [noisy, clean] = tones::<32, 100>(&mut trainer.rng);
        progress.step(
            trainer.step(|model| loss::Mse::new().of(&model.forward(noisy), &clean).mean()).loss
                as f32,
        );
    }
    trainer.model
}

fn run() -> Result<()> {
    let model = train(ChaCha12Rng::seed_from_u64(0));
    let [noisy, clean] = tones::<1, 2000>(&mut ChaCha12Rng::seed_from_u64(1));
    let whole = Plan::compile(&model, noisy.clone())?;
    let mut plan: Plan<Sample, Sample> = whole.streaming(1, 1)?;
    let mut signal = noisy.to_vec();
    let before = ALLOCATOR.calls();
    for sample in &mut signal {
        *sample = plan.run(&[*sample])?.item();
    }
    let allocations = ALLOCATOR.calls() - before;

    let streamed = Tensor::<s![1, 2000, 1]>::from_vec(signal)?;
    let [noise, left] =
        [&noisy, &streamed].map(|signal| (signal - &clean).square().mean().sqrt().item());
    let difference = (no_grad(|| model.forward(noisy)) - streamed).abs().max().item();
    println!("noise: {noise:.3} before, {left:.3} after");
    println!(
        "one sample at a time: {allocations} allocations, and at most {difference:.0e} from the whole signal's result"
    );
    if allocations == 0 && difference < 1e-4 && left < 0.6 * noise {
        Ok(())
    } else {
        Err("that is not good enough".into())
    }
}

fn main() -> ExitCode {
    common::exit(run())
}
