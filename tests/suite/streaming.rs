//! A stream gives the results of the whole signal.

use shapewise::plan::QuantizeOptions;
use shapewise::prelude::*;
use shapewise::{DType, Result};

use crate::allocations::allocator_calls;
use crate::common::{assert_error, rng};
use crate::time_models::{Model, Ops, Signal, count};

/// Streams the start of `clip`, which the padding after its end does not reach. It returns how far that is from the `whole` run.
fn distance(whole: &mut Plan<Signal, Signal>, clip: &Signal, chunk: usize) -> Result<f32> {
    let (expected, mut stream) =
        (whole.run(clip)?.to_tensor(), whole.streaming::<Signal, Signal>(-1, chunk)?);
    // What it has heard is forgotten.
    stream.run(&(clip.slice::<2>(..chunk) * 3.0))?;
    stream.reset();
    let mut parts = Vec::new();
    for start in (0..=clip.size::<2>() * 7 / 8 - chunk).step_by(chunk) {
        let (input, mut output) = (clip.slice::<2>(start..start + chunk), None);
        assert_eq!(allocator_calls(|| output = Some(stream.run(&input))), 0);
        parts.push(output.unwrap()?.to_tensor().into_dyn());
    }
    let (found, delay) = (DynTensor::concat(&parts, 2)?, stream.summary().delays[0].1);
    let len = (found.sizes()[2] - delay).min(expected.size::<2>());
    assert!(
        2 * len > expected.size::<2>()
            && found.narrow(2, 0, delay)?.to_vec().iter().all(|&own| own == 0.0)
    );
    let gaps = (found.narrow(2, delay, len)? - expected.slice::<2>(..len).into_dyn())?;
    Ok(gaps.abs()?.max()?.item()? / expected.abs().max().item().max(1.0))
}

/// Gives `check` random models with their plans, a clip and a chunk.
fn for_all(
    ops: Ops,
    models: u64,
    check: impl Fn(Plan<Signal, Signal>, &Signal, usize) -> Result<bool>,
) {
    let fault = |seed| {
        let rng = &mut StdRng::seed_from_u64(seed);
        let model = Model::random(rng, ops);
        let (chunk, batch) =
            (model.rates[0] * [1, 1, 2, 3, 7][rng.random_range(0..5)], rng.random_range(1..3));
        let clip = Signal::randn_shaped((Dyn(batch), Const, Dyn(63 * model.rates[0] + 40)), rng);
        let outcome = Plan::from_fn(|x| model.forward(x), clip.clone())
            .and_then(|plan| check(plan, &clip, chunk));
        (!matches!(outcome, Ok(true)))
            .then(|| format!("seed {seed}, {batch} × {chunk}, {}: {outcome:?}", model.text))
    };
    let faults = Vec::from_iter((0..count(models)).filter_map(fault));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn random_models_stream_within_rounding_and_allocate_nothing() {
    for_all(Ops::Streamed, 120, |mut plan, clip, chunk| {
        Ok(distance(&mut plan, clip, chunk)? < 1e-4)
    });
}

#[test]
fn in_integers_they_stream_to_the_bit_and_keep_integers() {
    for (dtype, models) in [(DType::I8, 80), (DType::I16, 15)] {
        let options = QuantizeOptions::default()
            .with_activations(dtype)
            .with_integers_only(true)
            .with_tolerance(f64::INFINITY);
        for_all(Ops::Integer, models, |plan, clip, chunk| {
            let mut plan = plan.quantize_with([clip], &options)?;
            let text = plan.as_dyn().streaming(-1, chunk)?.graph_text();
            let keeps_floats =
                text.lines().any(|line| line.contains("= state") && line.contains(": f32"));
            Ok(distance(&mut plan, clip, chunk)? == 0.0 && !keeps_floats)
        });
    }
}

dims!(Time);

type Spotter = (
    Causal<LogMelSpectrogram<8000, 64, 40, 8>>,
    (Causal<Conv1d<8, 16, 3>>, BatchNorm1d<16>, Relu),
    Residual<(Causal<Conv1d<16, 16, 5, 1, 0, 2, 16>>, Conv1d<16, 16, 1>, Relu)>,
    Causal<Conv1d<16, 3, 2, 2>>,
);

type Whole = Plan<Tensor<s![1, Time], i16>, Tensor<s![1, 3, Time]>>;

fn spotter() -> Result<(Whole, Vec<i16>)> {
    let (mut model, clip) = (
        Spotter::init(&mut rng()),
        (Tensor::<s![1, Time]>::randn_shaped((Const, Time::new(Dyn(4000))), &mut rng()) * 3000.0)
            .cast::<i16>(),
    );
    model.eval();
    Ok((Plan::from_fn(|x| model.forward(x), clip.clone())?, clip.to_vec()))
}

#[test]
fn a_front_end_and_its_quantized_model_stream_to_the_bit_from_a_file_and_compute_nothing_twice()
-> Result<()> {
    let ((plan, clip), file) = (spotter()?, tempfile::NamedTempFile::new().unwrap());
    let mut whole = plan.quantize([&clip])?;
    whole.as_dyn().streaming(1, 80)?.save(&file)?;
    let mut stream = Plan::<Tensor<s![1, 80], i16>, Tensor<s![1, 3, 1]>>::load(&file)?;
    let found =
        Vec::from_iter(clip.chunks(80).flat_map(|chunk| stream.run(chunk).unwrap().to_vec()));
    assert_eq!(found, whole.run(&clip)?.to_tensor().transpose::<1, 2>().to_vec());
    assert_eq!(50 * stream.summary().multiply_adds(), whole.summary().multiply_adds());
    assert!(stream.summary().to_string().contains("delay of \"output\": 0"));
    Ok(())
}

#[test]
fn a_wrong_axis_chunk_or_type_is_named() -> Result<()> {
    type Scores = Tensor<s![1, 3, 2]>;
    let (plan, _) = spotter()?;
    let stream: Plan<Tensor<s![1, 160], i16>, Scores> = plan.streaming("Time", 160)?;
    assert_error(plan.as_dyn().streaming(1, 120), "a multiple of 80, which 120 is not");
    assert_error(plan.as_dyn().streaming(2, 80), "axis");
    assert_error(plan.as_dyn().streaming(1, 0), "at least one item");
    assert_error(
        plan.streaming::<Tensor<s![1, 160], i16>, Scores>("Steps", 160),
        "no input's type has an axis named \"Steps\"",
    );
    assert_error(
        plan.streaming::<Tensor<s![1, 80], i16>, Scores>(1, 80),
        "is f32[1, 3, 1], not f32[1, 3, 2]",
    );
    assert_error(stream.as_dyn().streaming(1, 80), "stream a model that takes whole clips");
    Ok(())
}

#[test]
fn an_op_that_needs_the_whole_clip_is_refused_by_name() {
    type Clip = Tensor<s![1, 20, 4]>;
    let refuses = |function: &dyn Fn(Clip) -> Clip, expected: &str| {
        assert_error(DynPlan::from_fn(function, Clip::zeros()).unwrap().streaming(1, 5), expected);
    };
    refuses(&|x| x.softmax::<1>(), "`softmax` of [1, 20, 4] needs the whole clip");
    refuses(&|x| x.mean_axis_keep::<1>().broadcast(), "needs the whole clip");
    refuses(&|x| x.flip::<1>(), "needs the whole clip");
    refuses(&|x| x.narrow::<1, 1>(19).broadcast(), "picks one moment of the clip");
    refuses(&|x| x + Clip::from_fn(|at| at as f32), "differs along the clip");
    refuses(&|x| x.attention(&x, &x, &AttentionMask::causal(), None), "give it a `KvCache`");
    refuses(&|x| x.attention(&x, &x, &AttentionMask::default(), None), "`attention`");
    let mut both_ways = Gru::<4, 2, 1, 2>::init(&mut rng());
    both_ways.eval();
    refuses(&|x| both_ways.forward(x), "needs the whole clip");
}
