//! What plans cost to hold and to compile. It fails if a figure is over its limit.
//!
//! `cargo bench --bench plans`

#[path = "../examples/common/counting.rs"]
#[expect(dead_code, reason = "it counts only bytes")]
mod counting;

use std::process::ExitCode;
use std::time::Instant;

use shapewise::Result;
use shapewise::prelude::*;

#[global_allocator]
static ALLOCATOR: counting::Counting = counting::Counting::new(true);

/// The layers and sizes of distilgpt2, whose head is its embedding.
#[derive(Module)]
struct DistilGpt2 {
    words: Embedding<50257, 768>,
    places: Embedding<1024, 768>,
    #[module(init = |rng| std::array::from_fn(|_| Block::init(rng).with_norm_first(true).with_activation(Activation::Gelu)))]
    blocks: [Block; 6],
    norm: LayerNorm<768>,
}

type Block = TransformerEncoderLayer<768, 12, 3072>;
type Tokens = Tensor<s![1, Dyn], i64>;
type Gpt = Plan<Tokens, Tensor<s![1, Dyn, Dyn]>>;

impl DistilGpt2 {
    fn plan(&self, len: usize) -> Result<Gpt> {
        let (shape, positions) = (
            (Const, Dyn(len)),
            DynTensor::from_fn(&[1, len], |at| at as i64)?.typed::<s![1, Dyn]>()?,
        );
        let scores = |tokens: Tokens| {
            let x = self.words.forward(tokens) + self.places.forward(positions);
            let x =
                self.blocks.iter().fold(x, |x, block| block.forward((x, &AttentionMask::causal())));
            let scores = self.norm.forward(x).matmul(&self.words.weight.transpose::<0, 1>());
            scores.reshape_to((Const, Dyn(len), Dyn(50257)))
        };
        Plan::from_fn(scores, Tensor::zeros_shaped(shape))
    }
}

/// The bytes that are in use now. The next peak is counted from here.
fn in_use() -> f64 {
    ALLOCATOR.take_peak();
    ALLOCATOR.take_peak() as f64
}

fn report(what: &str, ratio: f64, limit: f64) -> bool {
    println!("{what}: {ratio:.3} (limit {limit})");
    ratio <= limit
}

fn holds_one_copy() -> Result<bool> {
    let before = in_use();
    let mut model = DistilGpt2::init(&mut StdRng::seed_from_u64(0));
    model.eval();
    let weights = 4.0 * model.parameter_count() as f64;
    println!(
        "distilgpt2's heap, over its {:.0} MB of weights, with the model dropped",
        weights / 1e6
    );
    let mut plans =
        [128, 64, 16, 1].into_iter().map(|len| model.plan(len)).collect::<Result<Vec<_>>>()?;
    drop(model);
    let held = || (in_use() - before) / weights;
    let mut fits = report("  plans for 128, 64, 16 and 1 tokens", held(), 1.3);
    plans.truncate(1);
    fits &= report("  the plan for 128 tokens", held(), 1.15);

    let file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    plans.remove(0).save(&file)?;
    let start = Instant::now();
    let plan = Gpt::load(&file)?;
    fits &= report(
        &format!("  that plan, loaded from its file in {:.1?}", start.elapsed()),
        held(),
        1.15,
    );
    let _small = plan.quantize_weights()?;
    drop(plan);
    Ok(fits & report("  its quantize_weights", held(), 0.4))
}

fn a_shared_layer_is_held_once() -> Result<bool> {
    let (layer, before) = (Linear::<256, 256>::init(&mut StdRng::seed_from_u64(0)), in_use());
    Plan::from_fn(
        |x| (0..1000).fold(x, |x, _| layer.forward(x).tanh()),
        Tensor::<s![1, 256]>::zeros(),
    )?;
    let peak = (ALLOCATOR.take_peak() as f64 - before) / f64::from(1 << 20);
    Ok(report("the peak in MiB of compiling 1,000 uses of a layer of 263 kB", peak, 10.0))
}

/// The least time of several, for so many residual layers with weights of their own.
fn seconds_to_compile(count: usize) -> Result<f64> {
    let mut rng = StdRng::seed_from_u64(0);
    let layers: Vec<Residual<(Linear<32, 32>, Gelu)>> =
        (0..count).map(|_| Init::init(&mut rng)).collect();
    let mut least = f64::INFINITY;
    for _ in 0..7 {
        let start = Instant::now();
        Plan::from_fn(
            |x| layers.iter().fold(x, |x, layer| layer.forward(x)),
            Tensor::<s![4, 32]>::zeros(),
        )?;
        least = least.min(start.elapsed().as_secs_f64());
    }
    Ok(least)
}

fn main() -> Result<ExitCode> {
    let (short, long) = (seconds_to_compile(1000)?, seconds_to_compile(10_000)?);
    // A time is too noisy to fail on.
    println!("compiling 10,000 layers ({long:.2} s) over 1,000: {:.1}", long / short);
    Ok(if a_shared_layer_is_held_once()? & holds_one_copy()? {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
