//! The program of `docs/tutorial.md`. It writes its files to the current folder.

use shapewise::prelude::*;

/// Half a second of sound at 8 kHz.
type Clip = Tensor<s![1, 4000], i16>;
const SOUNDS: [&str; 3] = ["noise", "a rising whistle", "a falling whistle"];

fn clip(sound: usize, rng: &mut impl Rng) -> Clip {
    let start: f32 = rng.random_range(1200.0..2400.0);
    let slope = [0.0, 1.0, -1.0][sound] * rng.random_range(1200.0..2000.0);
    let loudness = if sound == 0 { 0.0 } else { rng.random_range(2000.0..12_000.0) };
    let whistle = Tensor::<s![1, 4000]>::from_fn(|sample| {
        let time = sample as f32 / 8000.0;
        loudness * (std::f32::consts::TAU * (start + slope * time / 2.0) * time).sin()
    });
    (whistle + Tensor::<s![1, 4000]>::randn(rng) * 500.0).cast()
}

type Batch = (Tensor<s![16, 4000], i16>, Tensor<s![16], i64>);

fn batch(rng: &mut impl Rng) -> Batch {
    let sounds: [usize; 16] = std::array::from_fn(|_| rng.random_range(0..3));
    let clips = sounds.map(|sound| clip(sound, rng));
    (Tensor::concat_all::<0>(&clips).fit(), Tensor::from(sounds.map(|sound| sound as i64)))
}

#[derive(Module, Sequential)]
#[input(s![Dyn, 4000])]
struct Listener {
    // Sample rate, samples in a frame, samples between frames, mel bands.
    spectrogram: Causal<LogMelSpectrogram<8000, 256, 160, 24>>,
    // Channels in, channels out, kernel size.
    conv: Causal<Conv1d<24, 16, 8>>,
    norm: BatchNorm1d<16>,
    relu: Relu,
    head: Conv1d<16, 3, 1>,
}

fn train() -> shapewise::Result<Listener> {
    let mut rng = ChaCha12Rng::seed_from_u64(0);
    let example = batch(&mut rng);
    let mut trainer = Trainer::new(Listener::init(&mut rng), Adam::new(0.01), rng);

    let loss = |model: &Listener, (clips, sounds): Batch| {
        cross_entropy(&model.forward(clips).mean_axis::<2>(), &sounds)
    };
    let mut plan = trainer.compile(loss, example)?;
    let mut progress = ProgressBar::new(500);
    for _ in 0..500 {
        let (clips, sounds) = batch(plan.rng());
        progress.step(plan.step((&clips, &sounds))?.loss);
    }
    drop(plan);
    Ok(trainer.model)
}

/// It takes 160 samples, and gives a score for each sound.
type Stream = Plan<Tensor<s![1, 160], i16>, Tensor<s![1, 3, 1]>>;

fn deploy(model: &Listener, rng: &mut impl Rng) -> shapewise::Result<Stream> {
    let samples: Vec<Clip> = (0..120).map(|index| clip(index % 3, rng)).collect();
    let plan = Plan::compile(model, samples[0].clone())?;
    let int8 = plan.quantize(&samples)?;
    int8.streaming(-1, 160)
}

fn listen(stream: &mut Stream, clip: &Clip) -> shapewise::Result<usize> {
    let mut total = Tensor::<s![1, 3, 1]>::zeros();
    stream.reset();
    for chunk in clip.to_vec().chunks(160) {
        total += stream.run(chunk)?.to_tensor();
    }
    Ok(total.argmax().item() as usize)
}

fn main() -> shapewise::Result<()> {
    train()?.save("whistles.safetensors")?;

    let rng = &mut StdRng::seed_from_u64(1);
    let mut stream = deploy(&Listener::load("whistles.safetensors")?, rng)?;
    println!("{}", stream.summary());
    for (sound, name) in SOUNDS.iter().enumerate() {
        let mut right = 0;
        for _ in 0..100 {
            right += usize::from(listen(&mut stream, &clip(sound, rng))? == sound);
        }
        println!("{name}: {right} of 100");
    }
    stream.save("whistles.plan")?;

    // One rising whistle in 25 chunks, to try the firmware on.
    let mut recording = StateDict::new();
    recording.insert("input", clip(1, rng).reshape::<s![25, 1, 160]>());
    recording.save_npz("whistle.npz")
}
