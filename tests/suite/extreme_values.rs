//! Values that are far from 0, very large or small, out of range, or no numbers.

use shapewise::Result;
use shapewise::prelude::*;

use crate::allocations::allocator_calls;
use crate::common::{assert_close, assert_error, rng, widen};

/// The output and the gradient of a norm of `[2, 2, 150]`, for a row of numbers.
fn normalised<E: Float>(values: &Tensor<s![2, 2, 150]>) -> Vec<f64> {
    let x = values.cast::<E>().tracked();
    let outputs = [
        LayerNormOver::<s![2, 150], E>::init(&mut rng()).forward(x.clone()),
        GroupNorm::<1, 2, E>::init(&mut rng()).forward(x.clone()),
        InstanceNorm1d::<2, E>::init(&mut rng()).forward(x.clone()),
        BatchNorm1d::<2, E>::init(&mut rng()).forward(x.clone()),
    ];
    let upstream = Tensor::<s![2, 2, 150]>::randn(&mut StdRng::seed_from_u64(1)).cast::<E>();
    outputs
        .iter()
        .flat_map(|y| [widen(y.as_dyn()), widen((y * &upstream).sum().grad(&x).as_dyn())].concat())
        .collect()
}

#[test]
fn norms_lose_nothing_to_an_offset_or_a_scale() -> Result<()> {
    let (constant, noise) = (Tensor::full(101_325.3), Tensor::<s![2, 2, 150]>::randn(&mut rng()));
    assert!(normalised::<f32>(&constant).chunks(600).step_by(2).flatten().all(|&y| y == 0.0));
    assert_eq!(constant.var(Correction::SAMPLE).item(), 0.0);
    let mut plan = Plan::compile(&LayerNorm::<150>::init(&mut rng()), noise.clone())?;
    assert_eq!(plan.run(&constant)?.to_vec(), [0.0; 600]);

    for values in [&noise + &constant, &noise * 1e25] {
        assert_close(
            "f32 beside f64",
            &normalised::<f32>(&values),
            &normalised::<f64>(&values),
            2e-5,
        );
    }
    Ok(())
}

#[test]
fn a_length_neither_overflows_nor_vanishes() -> Result<()> {
    let lengths = |x: Tensor<s![1, 2]>| {
        let origin = Tensor::<s![1, 2]>::zeros();
        let each = [
            x.norm(2.0),
            x.cdist(&origin, 2.0).sum(),
            x.std(Correction::POPULATION) * 10.0,
            x.norm(3.0),
            x.cdist(&origin, 3.0).sum(),
        ];
        (Tensor::stack_all::<0>(&each), x.normalize::<1>(2.0, 0.0))
    };
    let mut plan = Plan::from_fn(lengths, Tensor::ones())?;
    for scale in [1e19_f32, 1e-25, 1.0] {
        let x = Tensor::from([[3.0, 4.0]]) * scale;
        let (planned, eager) = (plan.run(&x)?, lengths(x.clone()));
        for (each, unit) in
            [(planned.0.to_vec(), planned.1.to_vec()), (eager.0.to_vec(), eager.1.to_vec())]
        {
            let found: Vec<f64> =
                each.iter().map(|length| length / scale).chain(unit).map(f64::from).collect();
            let cubic = 91_f64.cbrt();
            assert_close(
                &format!("times {scale}"),
                &found,
                &[5.0, 5.0, 5.0, cubic, cubic, 0.6, 0.8],
                1e-6,
            );
        }
        let x = x.tracked();
        assert_close("the gradient", &widen(x.norm(2.0).grad(&x).as_dyn()), &[0.6, 0.8], 1e-6);
    }
    let near_the_limit = Tensor::from([2.4e38_f32, 3.2e38]).normalize::<0>(2.0, 1e-12);
    assert_close("a norm past f32", &widen(near_the_limit.as_dyn()), &[0.6, 0.8], 1e-6);
    let large = Tensor::from([[3e19_f32, 4e19]]);
    assert!(
        loss::CosineEmbedding::new().of(&large, &large, &Tensor::from([1.0])).mean().item().abs()
            < 1e-6
    );
    Ok(())
}

#[test]
fn an_exploding_gradient_is_clipped_to_its_direction() {
    fn clipped<E: Float>(scale: f64, max_norm: f64) {
        let x = Tensor::<s![2], E>::zeros().tracked();
        let mut gradients =
            (&x * Tensor::from([3.0, 4.0].map(|part| E::from_f64(part * scale)))).sum().backward();
        let norm = gradients.clip_norm(max_norm) / scale;
        let unit =
            widen(gradients.get(&x).unwrap().as_dyn()).into_iter().map(|part| part / max_norm);
        assert_close("clipped", &unit.chain([norm]).collect::<Vec<_>>(), &[0.6, 0.8, 5.0], 1e-6);
    }
    clipped::<f32>(1e19, 1.0);
    clipped::<f32>(8e37, 1e-6);
    clipped::<f64>(1e200, 1.0);
}

#[test]
fn a_nan_reaches_only_the_windows_that_hold_it() -> Result<()> {
    let conv = Conv2d::<32, 32, 3, 1, 1>::init(&mut rng());
    let mut plan = Plan::compile(&conv, Tensor::<s![1, 32, 32, 32]>::zeros())?;
    for odd in [f32::NAN, f32::INFINITY] {
        let x = Tensor::from_fn(|at| if at == 5 * 32 + 9 { odd } else { (at as f32).sin() });
        let direct = widen(
            conv.cast_to::<Conv2d<32, 32, 3, 1, 1, 1, 1, f64>>()?.forward(x.cast::<f64>()).as_dyn(),
        );
        assert_eq!(direct.iter().filter(|y| !y.is_finite()).count(), 9 * 32);
        for found in [plan.run(&x)?.to_vec(), conv.forward(x).to_vec()] {
            assert_close(
                "the output",
                &found.into_iter().map(f64::from).collect::<Vec<_>>(),
                &direct,
                1e-4,
            );
        }
    }
    Ok(())
}

#[test]
fn a_plan_checks_the_values_that_eager_ops_check() -> Result<()> {
    let bce = |(x, target): (Tensor<s![2]>, Tensor<s![2]>)| loss::Bce::new().of(&x, &target).mean();
    let mut plan = Plan::from_fn(bce, (Tensor::full(7.0), Tensor::zeros()))?;
    assert_error(plan.run((&[0.5, 1.5], &[0.0, 1.0])), "bce: each input must be from 0 to 1");
    assert_error(plan.run((&[0.5, 0.5], &[-1.0, 1.0])), "each target");
    assert_eq!(allocator_calls(|| assert!(plan.run((&[2.0; 2], &[0.0; 2])).is_err())), 0);
    assert!((plan.run((&[0.5; 2], &[0.0, 1.0]))?.get([]) - 2.0_f32.ln()).abs() < 1e-6);

    let gaussian = |variance: Tensor<s![2]>| {
        loss::GaussianNll::new().of(&variance.zeros_like(), &Tensor::scalar(0.0), &variance).sum()
    };
    assert_error(
        Plan::from_fn(gaussian, Tensor::ones())?.run(&[1.0, -1.0]),
        "a variance is negative",
    );

    let pool = |samples: Tensor<s![2]>| {
        let image = DynTensor::ones(&[1, 1, 4, 4]).unwrap();
        image
            .fractional_max_pool(&[2, 2], &[Extent::Size(2); 2], &samples)
            .unwrap()
            .typed::<s![1, 1, 2, 2]>()
            .unwrap()
    };
    assert_error(Plan::from_fn(pool, Tensor::zeros())?.run(&[0.5, 2.0]), "from 0 to 1");
    Ok(())
}

#[test]
fn sizes_that_wrap_around_do_not_get_past_a_steps_checks() {
    use shapewise::runtime::{Activation, Context, Depthwise, Geometry, Operand, Span};
    let windows = [1, 3, 3].map(|kernel| Span { kernel, stride: 1, padding: [0; 2], dilation: 1 });
    let geometry = Geometry { input: [1, 1, usize::MAX / 16 + 2], output: [1, 1, 4], windows };
    let (step, values) =
        (Depthwise { geometry, channels: 16, activation: Activation::None }, [0.0; 144]);
    let run = || {
        step.run(
            Context::detect(),
            &values[..16],
            &values,
            &[],
            Operand::Slice(&[]),
            &mut [0.0; 64],
        )
    };
    crate::common::assert_panics(run, "too long for memory");
}
