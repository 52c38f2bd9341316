//! The calls of `loss_cases.py`.

use shapewise::Result;
use shapewise::nn::loss::*;
use shapewise::prelude::*;

use super::layers::{Three, joined, typed};

fn all<S: Shape, E: Float>(losses: Losses<S, E>) -> Result<DynTensor<E>> {
    joined(&[losses.each().as_dyn(), losses.mean().as_dyn(), losses.sum().as_dyn()])
}

/// The output of the loss `name`, if it is one of these.
pub fn apply<E: Float>(name: &str, inputs: &[DynTensor<E>]) -> Result<Option<DynTensor<E>>> {
    let Some(name) = name.strip_prefix("loss_") else { return Ok(None) };
    let [x, y, z] = [0, 1, 2].map(|index| move || typed::<s![Dyn, Dyn], E>(&inputs[index]));
    let cube = |index: usize| typed::<Three, E>(&inputs[index]);
    let signs = Tensor::from([[1, -1, -1], [-1, 1, 1]]).cast::<E>();
    let weights = Tensor::from([0.5, 2.0, 1.25]).cast::<E>();
    let spread = weights.broadcast::<s![2, 3]>();
    let labels = Tensor::from([2, 0, -100, 1]);
    let pixels = Tensor::from([[2, 0], [1, 1], [0, 2], [0, 0]]);
    let ctc = |loss: Ctc, last| {
        let targets = Tensor::from([[1, 1, 2], [2, 1, 9], [9, 9, 9], [1, 2, 2]]);
        all(loss.of(
            &cube(0).log_softmax::<2>(),
            &targets,
            &Tensor::from([5, 3, 2, last]),
            &Tensor::from([3, 2, 0, 3]),
        ))
    };
    let smooth = CrossEntropy::new().with_label_smoothing(0.25).with_class_weights(weights.clone());
    match name {
        "l1" => all(L1::new().of(&x(), &y())),
        "mse" => all(Mse::new().of(&x(), &y())),
        "huber" => all(Huber::new().of(&x(), &y())),
        "huber_set" => all(Huber::new().with_delta(1.5).of(&x(), &y()).weighted(spread)),
        "smooth_l1" => all(SmoothL1::new().of(&x(), &y())),
        "smooth_l1_set" => all(SmoothL1::new().with_beta(1.5).of(&x(), &y())),
        "smooth_l1_zero" => all(SmoothL1::new().with_beta(0.0).of(&x(), &y())),
        "mse_weighted" => Ok(Mse::new().of(&x(), &y()).weighted_mean(spread).into_dyn()),
        "l1_weighted" => Ok(L1::new().of(&x(), &y()).weighted_mean(spread).into_dyn()),

        "bce" => all(Bce::new().of(&x(), &y())),
        "bce_set" => all(Bce::new().of(&x(), &y()).weighted(spread)),
        "bce_with_logits" => all(BceWithLogits::new().of(&x(), &y())),
        "bce_with_logits_set" => all(BceWithLogits::new()
            .with_positive_weights(weights.flip::<0>())
            .of(&x(), &y())
            .weighted(spread)),
        "soft_margin" => all(SoftMargin::new().of(&x(), &signs)),
        "multilabel_soft_margin" => all(MultilabelSoftMargin::new().of(&x(), &y())),
        "multilabel_soft_margin_set" => {
            all(MultilabelSoftMargin::new().with_class_weights(weights).of(&x(), &y()))
        }

        "kl_div" => all(KlDiv::new().of(&x(), &y())),
        "kl_div_set" => all(KlDiv::new().with_log_target(true).of(&x(), &y())),
        "kl_div_batch" => {
            Ok(KlDiv::new().of(&x(), &(signs.relu() * E::from_f64(0.5))).batch_mean().into_dyn())
        }
        "gaussian_nll" => all(GaussianNll::new().of(&x(), &y(), &z())),
        "gaussian_nll_set" => {
            all(GaussianNll::new().with_full(true).with_eps(0.5).of(&x(), &y(), &z()))
        }
        "poisson_nll" => all(PoissonNll::new().of(&x(), &y())),
        "poisson_nll_set" => all(PoissonNll::new()
            .with_log_input(false)
            .with_full(true)
            .with_eps(0.1)
            .of(&x(), &y())),

        "hinge_embedding" => all(HingeEmbedding::new().of(&x(), &signs)),
        "hinge_embedding_set" => all(HingeEmbedding::new().with_margin(0.5).of(&x(), &signs)),
        "margin_ranking" => all(MarginRanking::new().of(&x(), &y(), &signs)),
        "margin_ranking_set" => all(MarginRanking::new().with_margin(0.5).of(&x(), &y(), &signs)),
        "cosine_embedding" => all(CosineEmbedding::new().of(&x(), &y(), &signs.flatten())),
        "cosine_embedding_set" => {
            all(CosineEmbedding::new().with_margin(0.5).of(&x(), &y(), &signs.flatten()))
        }
        "triplet_margin" => all(TripletMargin::new().of(&x(), &y(), &z())),
        "triplet_margin_set" => all(TripletMargin::new()
            .with_margin(0.5)
            .with_p(3.0)
            .with_eps(0.01)
            .with_swap(true)
            .of(&x(), &y(), &z())),

        "nll" => all(Nll::new().of(&x(), &labels)),
        "nll_set" => {
            all(Nll::new().with_class_weights(weights).with_ignore_index(1).of(&cube(0), &pixels))
        }
        "cross_entropy" => all(CrossEntropy::new().of(&x(), &labels)),
        "cross_entropy_set" => all(smooth.with_ignore_index(1).of(&cube(0), &pixels)),
        "soft_cross_entropy" => all(CrossEntropy::new().of_probabilities(&x(), &y())),
        "soft_cross_entropy_set" => all(smooth.of_probabilities(&cube(0), &cube(1))),
        "linear_cross_entropy" => {
            all(CrossEntropy::new().of_linear(&x(), &y().fit::<s![3, 5]>(), &labels))
        }
        "probability_cross_entropy" => all(ProbabilityCrossEntropy::new().of(&x(), &y())),
        "multi_margin" => all(MultiMargin::new().of(&x(), &pixels.select::<1>(0))),
        "multi_margin_set" => all(MultiMargin::new()
            .with_squared(true)
            .with_margin(0.5)
            .with_class_weights(weights)
            .of(&x(), &pixels.select::<1>(0))),
        "multilabel_margin" => all(MultilabelMargin::new()
            .of(&x(), &Tensor::from([[2, 0, -1], [1, -1, 2], [-1, 0, 0], [0, 0, 1]]))),
        "ctc" => ctc(Ctc::new(), 4),
        "ctc_set" => ctc(Ctc::new().with_blank(3).with_zero_infinity(true), 3),
        _ => return Ok(None),
    }
    .map(Some)
}
