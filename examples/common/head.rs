//! The layer that a device trains. The example `adaptation` and the firmware's build script both compile this step.

use shapewise::plan::TrainingPlan;
use shapewise::prelude::*;

pub type Head = Linear<48, 10>;
/// The backbone's features of one recording, averaged over its frames.
pub type Features = Tensor<s![1, 48]>;
pub type Lesson = (Features, Tensor<s![1], i64>);

pub fn trainer(head: Head) -> Trainer<Head, Sgd> {
    Trainer::new(head, Sgd::new(0.01).with_momentum(0.9), ChaCha12Rng::seed_from_u64(0))
        .with_max_norm(1.0)
}

pub fn compile(
    trainer: &mut Trainer<Head, Sgd>,
) -> shapewise::Result<TrainingPlan<'_, Head, Sgd, Lesson>> {
    let loss =
        |head: &Head, (features, label): Lesson| cross_entropy(&head.forward(features), &label);
    trainer
        .compile(loss, (Tensor::zeros(), Tensor::zeros()))?
        .with_prediction(|head, features| head.forward(features).argmax(), Features::zeros())
}
