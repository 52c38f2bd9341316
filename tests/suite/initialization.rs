//! What layers draw: their first weights, against `fixtures/initialization.py`, and their noise.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_error, fixture, rng};

fn check(name: &str, mut draw: impl FnMut(&mut StdRng) -> StateDict) {
    let (statistics, mut rng) =
        (StateDict::load(fixture("initialization.safetensors")).unwrap(), rng());
    let expected = statistics
        .filter(format!("{name}/*"))
        .and_then(|own| own.strip_prefix(&format!("{name}/")))
        .unwrap();
    let states: Vec<_> = (0..200).map(|_| draw(&mut rng)).collect();
    assert!(states[0].keys().eq(expected.keys()), "{name}");
    for key in expected.keys() {
        let values: Vec<_> =
            states.iter().flat_map(|state| state.get::<f64>(key).unwrap().to_vec()).collect();
        let [mean, square, fourth] = [1, 2, 4]
            .map(|power| values.iter().map(|x| x.powi(power)).sum::<f64>() / values.len() as f64);
        let theirs = expected.get::<f64>(key).unwrap().to_vec();
        // Each has at least 6,400 values, so these are over three standard errors.
        let errors =
            [(mean - theirs[0]) / 0.06, (square - theirs[1]) / 0.06, (fourth - theirs[2]) / 0.15];
        let scales = [theirs[1].sqrt(), theirs[1], theirs[2]];
        assert!(
            errors.iter().zip(scales).all(|(error, scale)| error.abs() <= scale),
            "{name} {key}: {errors:?} {scales:?}"
        );
    }
}

fn of<M: Init>(rng: &mut StdRng) -> StateDict {
    M::init(rng).state_dict()
}

#[test]
fn layers_start_as_pytorchs_do() {
    check("bilinear", of::<Bilinear<9, 4, 32>>);
    check("embedding", |rng| Embedding::<8, 16>::init(rng).with_padding_index(1).state_dict());
    check("bag", of::<EmbeddingBag<8, 16>>);
    check("prelu", of::<Prelu>);
    check("group_norm", of::<GroupNorm<2, 4>>);
    check("rms_norm", of::<RmsNorm<4>>);
    check("cell", of::<GruCell<3, 16>>);
    check("lstm", of::<ProjectedLstm<3, 16, 4, 2, 2>>);
    check("attention", of::<WithBiasKv<MultiheadAttention<64, 2, 3, 20>>>);
    check("decoder", of::<TransformerDecoderLayer<32, 2, 48>>);
}

#[test]
fn initializers_draw_as_pytorchs_do() {
    let initializers = [
        ("uniform", Initializer::Uniform { low: -1.0, high: 3.0 }),
        ("normal", Initializer::Normal { mean: 0.0, std: 0.02 }),
        ("xavier_uniform", Initializer::XavierUniform(2.0)),
        ("xavier_normal", Initializer::XavierNormal(1.0)),
        (
            "kaiming_uniform",
            Initializer::KaimingUniform(Initializer::leaky_relu_gain(0.5), Fan::In),
        ),
        ("kaiming_normal", Initializer::KaimingNormal(Initializer::RELU_GAIN, Fan::Out)),
    ];
    for (name, initializer) in initializers {
        check(name, |rng| {
            let mut conv = NoBias::<Conv1d<4, 12, 3>>::init(rng);
            conv.initialize("*", initializer, rng).unwrap();
            conv.state_dict()
        });
    }
}

#[test]
fn channels_are_dropped_whole_and_at_their_rate() {
    type Images = Tensor<s![50, 100, 2, 3]>;
    let outputs = [
        Dropout2d::init(&mut rng()).with_rate(0.2).forward(Images::ones()),
        Dropout3d::init(&mut rng())
            .with_rate(0.2)
            .forward(Images::ones().unsqueeze::<2>())
            .squeeze::<2>(),
        FeatureAlphaDropout::init(&mut rng()).with_rate(0.2).forward(Images::ones()),
    ];
    for y in outputs {
        let dropped = y.le(0.0).cast::<f32>().mean_axes::<shapewise::axes![2, 3]>();
        assert!(dropped.to_vec().iter().all(|&share| share == 0.0 || share == 1.0));
        assert!(
            (dropped.mean().item() - 0.2).abs() < 0.02
                && dropped.mean_axis::<0>().max().item() < 0.5
        );
    }
}

#[test]
fn alpha_dropout_keeps_the_mean_and_the_variance() {
    let y = AlphaDropout::init(&mut rng())
        .with_rate(0.3)
        .forward(Tensor::<s![40000]>::randn(&mut rng()));
    assert!(y.mean().item().abs() < 0.02 && (y.square().mean().item() - 1.0).abs() < 0.03);
}

#[test]
fn rrelu_draws_each_slope_evenly_between_its_bounds() {
    let x = Tensor::<s![10000]>::full(-1.0).tracked();
    let y = Rrelu::init(&mut rng()).with_lower(0.2).with_upper(0.6).forward(x.clone());
    let slopes = y.sum().grad(&x);
    assert_eq!((-y).to_vec(), slopes.to_vec());
    assert!(
        (0.2..0.201).contains(&slopes.min().item()) && (0.599..=0.6).contains(&slopes.max().item())
    );
    assert!((slopes.mean().item() - 0.4).abs() < 0.005);
}

#[test]
fn gumbel_softmax_picks_each_class_by_its_probability() -> Result<()> {
    let chances = Tensor::from([0.1_f32, 0.2, 0.7]);
    let scores = chances.clone().ln().broadcast::<s![10000, 3]>().contiguous().tracked();
    let new = || <GumbelSoftmax>::init(&mut rng()).with_temperature(0.5);
    let (soft, hard, warm) = (new(), new().with_hard(true), new().with_temperature(1.0));
    let [picked, shares, warmer] = [&hard, &soft, &warm].map(|layer| layer.forward(scores.clone()));
    assert!((picked.mean_axis::<0>() - chances).abs().max().item() < 0.015);
    assert_eq!(picked.to_vec(), shares.argmax_axis::<1>().one_hot::<1, 3>().cast::<f32>().to_vec());
    assert!((warmer.square().normalize_prob::<1>() - &shares).abs().max().item() < 1e-5);
    let [through, own] = [picked, shares].map(|y| y.select::<1>(0).sum().grad(&scores).to_vec());
    assert_eq!(through, own);
    assert_error(Plan::compile(&soft, Tensor::<s![3]>::zeros()), "draws random numbers");
    Ok(())
}
