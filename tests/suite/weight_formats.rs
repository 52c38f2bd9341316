//! Weights in fewer bits, with arithmetic in `f32`.

use shapewise::plan::WeightFormat;
use shapewise::prelude::*;
use shapewise::{Result, bf16, f16};

use crate::common::{assert_error, rng};

type Words = Tensor<s![Dyn], i64>;

#[derive(Module, Clone)]
struct Model {
    words: Embedding<300, 96>,
    mix: Conv1d<96, 96, 3, 1, 1>,
    gru: Gru<96, 70>,
    back: Linear<70, 96>,
}

type Scores = Tensor<s![1, Dyn, 300]>;

impl Model {
    fn plan(&self, len: usize) -> Result<Plan<Words, Scores>> {
        let scores = |words: Words| {
            let x = self
                .mix
                .forward(self.words.forward(words).unsqueeze::<0>().transpose::<1, 2>())
                .transpose::<1, 2>();
            self.back
                .forward(self.gru.forward(x))
                .gelu()
                .matmul(&self.words.weight.transpose::<0, 1>())
        };
        Plan::from_fn(scores, words(len))
    }
}

fn words(len: usize) -> Words {
    Tensor::from_fn_shaped((Dyn(len),), |at| (at * 131 % 300) as i64)
}

#[test]
fn a_half_gives_the_results_of_its_rounded_weights() -> Result<()> {
    for format in [WeightFormat::F16, WeightFormat::BF16] {
        let mut model = Model::init(&mut rng());
        model.update_parameters::<f32>("*weight*", |_, old| match format {
            WeightFormat::F16 => old.cast::<f16>()?.cast(),
            _ => old.cast::<bf16>()?.cast(),
        })?;
        for len in [1, 9] {
            let mut plan = model.plan(len)?;
            let small = plan.quantize_weights_to(format)?;
            assert!(
                small.summary().weight_bytes * 100 < plan.summary().weight_bytes * 60,
                "{}",
                small.summary()
            );
            for mut small in [small.portable()?, small] {
                assert_close!(
                    small.run(&words(len))?.to_tensor(),
                    plan.run(&words(len))?.to_tensor()
                );
            }
        }
    }
    Ok(())
}

#[test]
fn each_format_is_as_near_as_its_bits_allow_and_keeps_its_results_in_a_file() -> Result<()> {
    let (model, file) = (Model::init(&mut rng()), tempfile::NamedTempFile::new().unwrap());
    let formats = [
        (WeightFormat::F16, 1e-3),
        (WeightFormat::BF16, 8e-3),
        (WeightFormat::Int8, 0.02),
        (WeightFormat::Int4 { group: 32 }, 0.15),
        (WeightFormat::Int4 { group: 25 }, 0.15),
    ];
    for (len, (format, most)) in [1, 9].into_iter().flat_map(|len| formats.map(|own| (len, own))) {
        let mut plan = model.plan(len)?;
        let (mut small, expected) =
            (plan.quantize_weights_to(format)?, plan.run(&words(len))?.to_tensor());
        let found = small.run(&words(len))?.to_tensor();
        let error = ((&found - &expected).square().sum() / expected.square().sum()).sqrt().item();
        assert!(most / 30.0 < error && error < most, "{format}: {error}");
        assert!(
            small.summary().steps.iter().any(|step| step.weight_format == Some(format)),
            "{}",
            small.summary()
        );
        small.save(&file)?;
        assert_eq!(
            Plan::<Words, Tensor<s![1, Dyn, 300]>>::load(&file)?.run(&words(len))?.to_vec(),
            found.to_vec()
        );
    }
    Ok(())
}

#[test]
fn a_weight_that_no_f16_holds_stays_in_f32() -> Result<()> {
    let weight = Tensor::<s![64, 64]>::from_fn(|at| at as f32 * 20.0);
    let mut plan = Plan::from_fn(|x: Tensor<s![1, 64]>| x.matmul(&weight), Tensor::zeros())?;
    assert_eq!(
        plan.quantize_weights_to(WeightFormat::F16)?.run(&[1.0; 64])?.to_vec(),
        plan.run(&[1.0; 64])?.to_vec()
    );
    assert_error(plan.quantize_weights_to(WeightFormat::Int4 { group: 0 }), "at least one weight");
    Ok(())
}
