//! The heap's peak in a load, and in each tenth of 10,000 training steps. It fails if the first is over 1.1
//! times the file, or if the second grows.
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

/// Stored as GPT-2's are, and with a table that only the user's own code draws.
#[derive(Module)]
struct Large {
    words: Embedding<50257, 768>,
    #[module(init = |rng| Param::new(Tensor::randn(rng) * 0.02))]
    places: Param<s![1024, 768]>,
    #[module(transposed)]
    layers: [(Linear<768, 2304>, Linear<768, 768>, Linear<768, 3072>, Linear<3072, 768>); 12],
}

fn loads_one_copy() -> bool {
    let file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    Large::init(&mut StdRng::seed_from_u64(0)).save(&file).expect("it has room");
    let len = std::fs::metadata(&file).expect("it was saved").len() as f64;
    // What the first model left for reuse is not this load's.
    ALLOCATOR.take_peak();
    let before = ALLOCATOR.take_peak();
    let _model = Large::load(&file).expect("it fits");
    let ratio = (ALLOCATOR.take_peak() - before) as f64 / len;
    println!("loading {:.0} MiB: at most {ratio:.3} times the file", len / f64::from(1 << 20));
    ratio <= 1.1
}

fn main() -> ExitCode {
    if stays_flat() & loads_one_copy() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn stays_flat() -> bool {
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
    peaks[9] < peaks[1] + 8000
}
