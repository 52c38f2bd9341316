//! Classes that could be on another axis than a loss reads.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_error, assert_panics, rng};

#[test]
fn a_softmax_along_another_axis_is_refused() {
    let (zeros, labels) = (Tensor::<s![1, 2, 1, 8]>::zeros(), Tensor::<s![1, 1, 8], i64>::zeros());
    let nll = |logs| loss::Nll::new().of(&logs, &labels).mean().item();
    assert_panics(|| nll(LogSoftmax::<-1>.forward(zeros.clone())), "sum to 1 along axis 3");
    assert!((nll(LogSoftmax::<1>.forward(zeros.clone())) - 2.0_f32.ln()).abs() < 1e-6);

    let (last, one) = (zeros.softmax::<-1>(), Tensor::from([1]));
    assert_panics(|| loss::ProbabilityCrossEntropy::new().of(&last, &last), "along axis 3");
    assert_panics(|| loss::CrossEntropy::new().of_probabilities(&zeros, &last), "along axis 3");
    let by_step = Tensor::<s![1, 4, 3]>::zeros().log_softmax::<1>();
    assert_panics(
        || loss::Ctc::new().of(&by_step, &one.unsqueeze::<0>(), &one, &one),
        "along axis 1",
    );
}

#[test]
fn the_classes_can_be_on_any_axis_that_is_named() -> Result<()> {
    let scores = Tensor::<s![2, 3, 3]>::randn(&mut rng());
    let labels = Tensor::<s![2, 3], i64>::randint(0..3, &mut rng());
    let expected = cross_entropy(&scores.reshape::<s![6, 3]>(), &labels.flatten()).item();
    let (plain, target) = (loss::CrossEntropy::new, scores.zeros_like().put::<2>(&labels, 1.0));
    for found in [
        cross_entropy_last(&scores, &labels).item(),
        plain().with_class_axis::<1>().of(&scores.transpose::<1, 2>(), &labels).mean().item(),
        plain().with_class_axis::<-1>().of_probabilities(&scores, &target).mean().item(),
        loss::Nll::new()
            .with_class_axis::<-1>()
            .of(&scores.log_softmax::<-1>(), &labels)
            .mean()
            .item(),
        scores.as_dyn().cross_entropy_axis(labels.as_dyn(), -1)?.item()?,
    ] {
        assert!((found - expected).abs() < 1e-6);
    }
    assert_error(scores.as_dyn().cross_entropy(labels.as_dyn()), "axis 1 or on the last");
    assert_panics(
        || cross_entropy(&scores.fit::<s![2, Dyn, Dyn]>(), &labels),
        "axis 1 or on the last",
    );
    Ok(())
}
