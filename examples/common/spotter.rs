//! A network that names spoken digits, and its training.

use shapewise::prelude::*;

use crate::common::Result;
use crate::recordings::{Clips, Labels, RATE};

pub const CHUNK: usize = RATE / 50;
pub const WIDTH: usize = 48;
const BATCH: usize = 32;

pub type Chunk = Tensor<s![1, { CHUNK }], i16>;

/// Each channel looks back over five frames that are `GAP` apart, and then the channels mix.
type Block<const GAP: usize> = Residual<(
    Causal<layer!(Conv1d(WIDTH, WIDTH, kernel_size = 5, dilation = GAP, groups = WIDTH))>,
    Conv1d<WIDTH, WIDTH, 1>,
    BatchNorm1d<WIDTH>,
    Relu,
)>;

/// From samples to the features of each frame. No layer looks ahead, so its stream has no delay.
#[derive(Module, Sequential)]
pub struct Backbone {
    front_end: Causal<LogMelSpectrogram<RATE, 256, CHUNK, 32>>,
    stem: (Causal<Conv1d<32, WIDTH, 3>>, BatchNorm1d<WIDTH>, Relu),
    blocks: (Block<1>, Block<2>, Block<3>, Block<4>),
}

/// From samples to each digit's score in each frame.
#[derive(Module, Sequential)]
pub struct Spotter {
    pub backbone: Backbone,
    pub head: Conv1d<WIDTH, 10, 1>,
}

type Batch = (Tensor<s![{ BATCH }, { RATE }]>, Tensor<s![{ BATCH }], i64>);

/// The same words, louder or softer, and a little later.
fn varied(
    clips: Tensor<s![{ BATCH }, { RATE }], i16>,
    rng: &mut impl Rng,
) -> Tensor<s![{ BATCH }, { RATE }]> {
    let gains = (Tensor::<s![{ BATCH }, 1]>::randn(rng) * 0.5).exp() / 32_768.0;
    clips
        .roll::<1>(rng.random_range(0..2 * CHUNK as i64) as isize)
        .cast::<f32>()
        .broadcast_mul(&gains)
}

pub fn train(data: &Dataset<(Clips, Labels)>, epochs: usize) -> Result<Spotter> {
    let (mut rng, steps) = (ChaCha12Rng::seed_from_u64(0), epochs * (data.len() / BATCH));
    let mut trainer = Trainer::new(Spotter::init(&mut rng), Adam::new(0.01), rng)
        .with_curve(Curve::cosine(steps as u64, 0.0));
    let loss = |model: &Spotter, (clips, labels): Batch| {
        cross_entropy(&model.forward(clips).mean_axis::<2>(), &labels)
    };
    let mut plan = trainer.compile(loss, (Tensor::zeros(), Tensor::zeros()))?;

    let (mut progress, rng) = (ProgressBar::new(steps), &mut StdRng::seed_from_u64(1));
    for _ in 0..epochs {
        for (clips, labels) in data.batches(Const::<BATCH>).shuffled(plan.rng()) {
            progress.step(plan.step((&varied(clips, rng), &labels))?.loss);
        }
    }
    drop(plan);
    trainer.model.eval();
    Ok(trainer.model)
}

/// Some of the clips, to calibrate a quantized plan on.
pub fn calibration(data: &Dataset<(Clips, Labels)>) -> Vec<Clips> {
    data.batches(Dyn(1))
        .shuffled(&mut StdRng::seed_from_u64(2))
        .take(256)
        .map(|(clip, _)| clip)
        .collect()
}
