//! How near decoding comes to the memory's speed, with distilgpt2's layers and random weights, on one thread.
//!
//! `cargo bench --bench decoding`

#[path = "../examples/common/gpt2.rs"]
#[expect(dead_code, reason = "it loads no file")]
mod gpt2;
mod level;

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use gpt2::{Gpt2, Tokens};
use shapewise::Result;
use shapewise::plan::WeightFormat;
use shapewise::prelude::*;

const ROUNDS: usize = 15;
/// The tokens in the cache before any is timed.
const PROMPT: usize = 64;

fn seconds(call: impl FnOnce()) -> f64 {
    let start = Instant::now();
    call();
    start.elapsed().as_secs_f64()
}

/// Reads `memory` in so many `STREAMS` side by side, with the widest vectors.
fn read<const STREAMS: usize>(memory: &[f32]) {
    #[inline(always)]
    fn with<S: Simd, const STREAMS: usize>(simd: S, memory: &[f32]) {
        let mut sums = [S::f32s::splat(simd, 0.0); STREAMS];
        let (lanes, memory) =
            (sums[0].as_slice().len(), &memory[memory.as_ptr().align_offset(64)..]);
        let len = memory.len() / STREAMS / 16 * 16;
        for at in (0..len).step_by(lanes) {
            for (stream, sum) in sums.iter_mut().enumerate() {
                *sum += S::f32s::from_slice(simd, &memory[stream * len + at..][..lanes]);
            }
        }
        black_box(sums);
    }
    dispatch!(Level::new(), simd => with::<_, STREAMS>(simd, memory));
}

fn report(name: &str, mut plan: Plan<Tokens, Tensor<s![Dyn, 50_257]>>) -> Result<()> {
    let bytes = plan.summary().weight_bytes;
    // As large as the weights, so that the caches help both alike.
    let memory = vec![1.0; bytes / size_of::<f32>()];
    let mut best = [f64::INFINITY; 3];
    for _ in 0..ROUNDS {
        plan.reset();
        plan.run(&[7; PROMPT][..])?;
        let mut decode = |rows: usize| {
            let mut times = [0; 5].map(|_| seconds(|| assert!(plan.run(&[7; 4][..rows]).is_ok())));
            times.sort_by(f64::total_cmp);
            times[2]
        };
        let streams = [read::<1>, read::<1>, read::<2>, read::<4>, read::<8>];
        let reading =
            streams.map(|read| seconds(|| read(&memory))).into_iter().fold(f64::INFINITY, f64::min);
        best = [best[0].min(decode(1)), best[1].min(decode(4)), best[2].min(reading)];
    }
    let ([one, four, reading], megabytes) = (best, bytes as f64 / 1e6);
    let (bandwidth, share) = (megabytes / 1e3 / reading, 100.0 * reading / one);
    println!(
        "| {name} | {megabytes:.0} | {:.2} | {bandwidth:.1} | {share:.0}% | {:.2}× |",
        1e3 * one,
        four / one
    );
    Ok(())
}

fn main() -> Result<()> {
    level::chosen(|| {
        let model = Gpt2::init(&mut StdRng::seed_from_u64(0));
        let examples = [3, 128].map(|len| Tokens::zeros_shaped((Dyn(len),)));
        let plan = Plan::bounded(move |tokens| model.score(model.read(tokens)), examples)?;
        println!(
            "| weights | MB | ms for a token | the memory's GB/s | of that | four tokens over one |"
        );
        for format in [WeightFormat::F16, WeightFormat::Int8, WeightFormat::Int4 { group: 32 }] {
            report(&format.to_string(), plan.quantize_weights_to(format)?)?;
        }
        report("f32", plan)
    })
}
