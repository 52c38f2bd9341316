//! Plans that each run gives a length.

use shapewise::prelude::*;
use shapewise::{Error, Result};

use crate::allocations::allocator_calls;
use crate::common::{assert_error, rng};
use crate::time_models::{Model, Ops, Signal, count};

#[test]
fn random_models_match_eager_ops_at_each_length_and_allocate_nothing() {
    let fault = |seed| {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (model, batch) = (Model::random(rng, Ops::Bounded), rng.random_range(1..3));
        let least = 24 * model.rates[0] + 13;
        let mut signal = |len| Signal::randn_shaped((Dyn(batch), Const, Dyn(len)), rng);
        let (most, mut distance) = (2 * least + 17, 0.0_f32);
        let mut check = || -> Result<bool> {
            let plan = Plan::bounded(|x| model.forward(x), [signal(least + 6), signal(most)])?;
            for mut plan in [plan.portable()?, plan] {
                for len in [least, least + 1, least + 2, most - 1, most] {
                    // Nothing that a longer run leaves may count.
                    plan.run(&(signal(most) * f32::NAN))?;
                    let (x, mut found) = (signal(len), None);
                    assert_eq!(allocator_calls(|| found = Some(plan.run(&x))), 0);
                    let (found, expected) = (found.unwrap()?.to_tensor(), model.forward(x));
                    let gap = (found.into_dyn() - expected.as_dyn())?.abs()?.max()?.item()?
                        / expected.abs().max().item().max(1.0);
                    distance = if gap > distance || gap.is_nan() { gap } else { distance };
                }
            }
            Ok(distance < 1e-4)
        };
        let outcome = check();
        // A length that is tripled and then halved is no function that a plan has.
        let is_fractional = model.rates.iter().all(|&own| own > 1)
            && model.rates.iter().product::<usize>().is_multiple_of(6);
        let is_refused =
            matches!(&outcome, Err(error) if error.to_string().contains("cannot work along"));
        (!(matches!(outcome, Ok(true)) || is_fractional && is_refused))
            .then(|| format!("seed {seed}, {batch} × {}: {distance}, {outcome:?}", model.text))
    };
    let faults = Vec::from_iter((0..count(80)).filter_map(fault));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

type Words = Tensor<s![1, Dyn], i64>;

fn words(len: usize) -> Words {
    Tensor::from_fn_shaped((Const, Dyn(len)), |at| (at * 7 % 10) as i64)
}

#[test]
fn an_encoder_takes_any_length_in_its_range_from_a_file_too() -> Result<()> {
    let mut layers =
        <(Embedding<10, 8>, Embedding<50, 8>, TransformerEncoderLayer<8, 2, 12>)>::init(&mut rng());
    layers.eval();
    let model = |words: Words| {
        let positions = Tensor::from_fn_shaped(words.shape(), |at| at as i64);
        let x = layers.2.forward((
            layers.0.forward(words) + layers.1.forward(positions),
            &AttentionMask::causal(),
        ));
        (x.mean_axis::<1>() + x.select::<1>(x.size::<1>() - 1), x)
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    Plan::bounded(model, [words(3), words(50)])?.save(&file)?;
    let mut plan =
        Plan::<Words, (Tensor<s![1, 8]>, Tensor<s![1, Dyn, 8]>)>::load(&file)?.with_threads(2);
    assert_eq!(plan.summary().lengths, Some(1..=50));
    for len in [50, 1, 2, 17] {
        let (expected, (summary, all)) = (model(words(len)), plan.run(&words(len).to_vec())?);
        assert_close!(summary.to_tensor(), expected.0);
        assert_close!(all.to_tensor(), expected.1);
    }
    for found in [0, 51] {
        assert!(matches!(
            plan.run(&words(found)),
            Err(Error::InputLength { least: 1, most: 50, .. })
        ));
    }
    let (mut small, expected) = (plan.quantize_weights()?, model(words(9)).0);
    assert!((small.run(&words(9))?.0.to_tensor() - expected).abs().max().item() < 0.05);
    Ok(())
}

#[test]
fn a_quantized_plan_takes_any_length() -> Result<()> {
    let model =
        <(Conv1d<4, 8, 3, 1, 1>, Relu, MaxPool1d<2>, Conv1d<8, 4, 3, 2, 1>)>::init(&mut rng());
    let signal = |len| Signal::randn_shaped((Dyn(1), Const, Dyn(len)), &mut rng());
    let mut plan = Plan::bounded(|x: Signal| model.forward(x), [signal(23), signal(64)])?
        .quantize([&signal(64)])?;
    assert!(plan.summary().steps.iter().any(|step| step.dtype == shapewise::DType::I8));
    for len in [64, 2, 7, 33] {
        let error =
            (plan.run(&signal(len))?.to_tensor() - model.forward(signal(len))).abs().max().item();
        assert!(error < 0.05, "{len}: {error}");
    }
    Ok(())
}

#[test]
fn what_follows_the_length_in_another_way_is_refused() {
    type Row = Tensor<s![Dyn]>;
    let rows = |lens: [usize; 2]| lens.map(|len| Row::ones_shaped((Dyn(len),)));
    let refuses = |function: fn(Row) -> Row, expected: &str| {
        assert_error(Plan::bounded(function, rows([7, 20])), expected)
    };
    refuses(|x| x.clone() / (x.len() as f32).sqrt(), "has a constant that follows the length");
    refuses(|x| if x.len() > 10 { x.exp() } else { x.tanh() }, "bounded");
    refuses(|x| x.sort::<0>(SortOrder::Descending).0, "bounded");
    refuses(|x| x.rfft().real(), "bounded");
    assert_error(Plan::bounded(|x: Row| x.exp(), rows([7, 7])), "the same sizes");
    assert_error(Plan::bounded(|x: Row| x.exp(), rows([9, 7])), "greater in the second");
}
