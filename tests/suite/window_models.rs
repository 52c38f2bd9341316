//! Whole models that shrink and grow their input. None needs a where-clause.

use shapewise::Result;
use shapewise::prelude::*;

use crate::allocations::allocator_calls;
use crate::common::rng;

type Block<const I: usize, const O: usize> = (NoBias<Conv2d<I, O, 3, 1, 1>>, BatchNorm2d<O>, Relu);

#[derive(Module)]
struct UNet {
    top: Block<1, 8>,
    middle: (MaxPool2d<2>, Block<8, 16>),
    bottom: (MaxPool2d<2>, Block<16, 16>, ConvTranspose2d<16, 8, 2, 2>),
    #[module(mode = Interpolation::LINEAR)]
    upsample: Upsample2d<2>,
    rise: Block<24, 8>,
    head: (Block<16, 8>, Conv2d<8, 1, 1>),
}

impl<B: Dim> Forward<Tensor<s![B, 1, 16, 24]>> for UNet {
    type Output = Tensor<s![B, 1, 16, 24]>;

    fn forward(&self, x: Tensor<s![B, 1, 16, 24]>) -> Self::Output {
        let top = self.top.forward(x);
        let middle = self.middle.forward(top.clone());
        let bottom = self.bottom.forward(middle.clone());
        let risen = self.upsample.forward(self.rise.forward((&middle, &bottom).concat::<1>()));
        self.head.forward((&top, &risen).concat::<1>())
    }
}

#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 16000])]
struct AudioNet {
    filters: (Conv1d<1, 8, 80, 16>, Relu, Ceil<MaxPool1d<8>>),
    depthwise: (Same<Conv1d<8, 8, 4, 1, 0, 2, 8>>, Conv1d<8, 16, 1>, Relu),
    pool: GlobalAvgPool1d,
    head: Linear<16, 3>,
}

fn assert_plan_matches<M: Forward<Tensor<S>, Output = Tensor<T>>, S: Shape, T: Shape>(
    model: &M,
    x: Tensor<S>,
) -> Result<()> {
    let mut plan = Plan::compile(model, Tensor::zeros_shaped(x.shape()))?;
    assert_eq!(allocator_calls(|| assert!(plan.run(&x).is_ok())), 0, "{}", plan.summary());
    let expected = model.forward(x.clone());
    assert!(
        (plan.run(&x)?.to_tensor() - &expected).abs().max().item()
            <= 1e-4 * expected.abs().max().item()
    );
    Ok(())
}

/// Noisy images of blobs, and where the blobs are.
fn blobs(rng: &mut StdRng) -> [Tensor<s![4, 1, 16, 24]>; 2] {
    let coarse = Tensor::<s![4, 1, 3, 4]>::randn(rng);
    let mask =
        coarse.interpolate((Const::<16>, Const::<24>), Interpolation::CUBIC).gt(0.0).cast::<f32>();
    [&mask + Tensor::<s![4, 1, 16, 24]>::randn(rng), mask]
}

#[test]
fn a_u_net_learns_to_segment_and_matches_as_a_plan() -> Result<()> {
    let mut rng = rng();
    let (mut model, mut adam) = (UNet::init(&mut rng), Adam::new(1e-2));
    for _ in 0..60 {
        let [images, masks] = blobs(&mut rng);
        let gradients = (model.forward(images) - masks).square().mean().backward();
        adam.step(&mut model, &gradients);
    }
    model.eval();
    // Each pixel on its own would give 69%.
    let [images, masks] = blobs(&mut rng);
    let accuracy =
        model.forward(images.clone()).gt(0.5).eq(masks.gt(0.5)).cast::<f32>().mean().item();
    assert!(accuracy > 0.85, "{accuracy}");
    assert_plan_matches(&model, images)
}

type Sounds = Tensor<s![6, 1, 16000]>;

/// A second of three tones in noise, twice each, and which tone each is.
fn tones(rng: &mut StdRng) -> (Sounds, Tensor<s![6], i64>) {
    let tone = |at: usize| ((at % 16000) as f32 * [0.17, 0.35, 0.9][at / 16000 % 3]).sin();
    let noise = Sounds::randn(rng);
    (noise + Sounds::from_fn(tone), Tensor::from_fn(|index| index as i64 % 3))
}

#[test]
fn an_audio_network_learns_tones_and_matches_as_a_plan() -> Result<()> {
    let mut rng = rng();
    let (mut model, mut adam) = (AudioNet::init(&mut rng), Adam::new(1e-2));
    let (sounds, labels) = tones(&mut rng);
    for _ in 0..40 {
        let gradients = cross_entropy(&model.forward(sounds.clone()), &labels).backward();
        adam.step(&mut model, &gradients);
    }
    let (sounds, labels) = tones(&mut rng);
    assert!(cross_entropy(&model.forward(sounds.clone()), &labels).item() < 0.1);
    assert_plan_matches(&model, sounds.narrow::<0, 1>(2))
}
