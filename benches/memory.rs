//! The heap's peak in each tenth of 10,000 training steps. It fails if that grows.
//!
//! `cargo bench --bench memory`

#[path = "../examples/common/counting.rs"]
#[expect(dead_code, reason = "it counts only bytes")]
mod counting;

use std::process::ExitCode;

use shapewise::prelude::*;

#[global_allocator]
static ALLOCATOR: counting::Counting = counting::Counting::new(true);

/// Each kind of layer that keeps something from one step to the next, or has a fused gradient.
#[derive(Module, Sequential)]
struct Net {
    words: Embedding<100, 16>,
    conv: (Conv1d<12, 12, 3, 1, 1>, BatchNorm1d<12>, Relu),
    lstm: Lstm<16, 8, 1, 2>,
    encoder: TransformerEncoderLayer<16, 2, 32>,
    head: (Flatten, Dropout, Linear<192, 4>),
}

fn main() -> ExitCode {
    let mut rng = ChaCha12Rng::seed_from_u64(0);
    let mut trainer = Trainer::new(Net::init(&mut rng), AdamW::new(1e-3), rng)
        .with_curve(Curve::cosine(10_000, 0.0))
        .with_max_norm(1.0);
    let peaks = [(); 10].map(|()| {
        for _ in 0..1000 {
            let words = Tensor::<s![16, 12], i64>::randint(0..100, &mut trainer.rng);
            let labels = Tensor::<s![16], i64>::randint(0..4, &mut trainer.rng);
            trainer.step(|net| cross_entropy(&net.forward(words), &labels));
        }
        let peak = ALLOCATOR.take_peak();
        println!("steps to {:>6}: at most {peak} bytes", trainer.steps());
        peak
    });
    // A leak of one byte in each step would show.
    if peaks[9] < peaks[1] + 8000 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
