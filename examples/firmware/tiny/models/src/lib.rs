//! The plans that the programs of `tiny` run. Their weights are seeded, not trained: no kernel's cost depends on them.

mod networks;

use networks::{Anomaly, Keyword, Mixed, ResNet8, WakeWords};
use shapewise::plan::QuantizeOptions;
use shapewise::prelude::*;
use shapewise::{DType, Result};

type Flat<E = f32> = Tensor<s![Dyn], E>;

pub struct Model {
    /// From a sensor's bytes to the result and the features before it, which make a comparison more telling.
    pub plan: Plan<Flat<i8>, (Flat, Flat)>,
    pub input: Vec<i8>,
}

pub type Maker = fn() -> Result<Model>;

pub const ALL: [(&str, Maker); 8] = [
    ("anomaly", || int8(model::<Anomaly, _>(640, |x| x.reshape::<s![1, 640]>())?)),
    ("keyword", || int8(keyword()?)),
    ("resnet8", || int8(model::<ResNet8, _>(32 * 32 * 3, channels_first::<32, 32>)?)),
    ("wake_words", || int8(model::<WakeWords, _>(96 * 96 * 3, channels_first::<96, 96>)?)),
    ("mixed", || int8(model::<Mixed, _>(15 * 11 * 3, |x| channels_first::<15, 11>(x).sin())?)),
    ("keyword_int16", || quantized(keyword()?, DType::I16)),
    ("keyword_f32", keyword),
    ("keyword_weights", || {
        keyword().and_then(|model| Ok(Model { plan: model.plan.quantize_weights()?, ..model }))
    }),
];

fn keyword() -> Result<Model> {
    model::<Keyword, _>(49 * 10, |x| x.reshape::<s![1, 1, 49, 10]>())
}

/// A camera gives pixel after pixel, which is also how the steps read them.
fn channels_first<const H: usize, const W: usize>(x: Flat) -> Tensor<s![1, 3, { H }, { W }]> {
    x.reshape::<s![1, { H }, { W }, 3]>().permute::<axes![0, 3, 1, 2]>()
}

fn int8(model: Model) -> Result<Model> {
    quantized(model, DType::I8)
}

fn quantized(model: Model, activations: DType) -> Result<Model> {
    let options = QuantizeOptions::default().with_activations(activations);
    Ok(Model { plan: model.plan.quantize_with([&model.input], &options)?, ..model })
}

trait Network<X>: Init + ModuleExt {
    fn outputs(&self, x: X) -> (Flat, Flat);
}

impl<X, Body, Head, S: Shape, T: Shape> Network<X> for (Body, Head)
where
    Self: Init,
    Body: Forward<X, Output = Tensor<S>>,
    Head: Forward<Tensor<S>, Output = Tensor<T>>,
{
    fn outputs(&self, x: X) -> (Flat, Flat) {
        let features = self.0.forward(x);
        let flat =
            |all: DynTensor| all.flatten().and_then(DynTensor::typed).expect("it has one axis");
        (flat(self.1.forward(features.clone()).into_dyn()), flat(features.into_dyn()))
    }
}

fn model<N: Network<X>, X>(len: usize, shaped: impl Fn(Flat) -> X) -> Result<Model> {
    let mut rng = StdRng::seed_from_u64(0);
    let mut network = N::init(&mut rng);
    network.eval();
    // With the layers' own small weights, the input would fade away before the end.
    network.update_parameters::<f32>("*weight", |_, old| {
        old.clone() * if old.sizes().len() > 1 { 2.4 } else { 1.0 }
    })?;
    let input = (Flat::rand_shaped((Dyn(len),), &mut rng) * 255.0 - 127.5).cast::<i8>();
    let plan = Plan::from_fn(
        |bytes: Flat<i8>| network.outputs(shaped(bytes.cast() / 128.0)),
        input.clone(),
    )?;
    Ok(Model { plan, input: input.to_vec() })
}
