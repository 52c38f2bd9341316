//! The models that need no file. But for the digits' their weights are seeded, not trained: no kernel's cost depends on them.

use shapewise::plan::QuantizeOptions;
use shapewise::prelude::*;
use shapewise::{DType, Result};

use crate::layers;
use crate::networks::{Anomaly, Keyword, Mixed, ResNet8, WakeWords};

type Flat<E = f32> = Tensor<s![Dyn], E>;

struct Model {
    /// From a sensor's bytes to the result and the features before it, which make a comparison more telling.
    plan: Plan<Flat<i8>, (Flat, Flat)>,
    input: Vec<i8>,
}

type Maker = fn() -> Result<DynPlan>;
const EVERY_CORE: &str = "m0 m3 m4 m33 m55 rv32";

/// Each with its name, and the cores that it runs on.
pub const ALL: [(&str, &str, Maker); 12] = [
    ("digits", "m4", || Ok(model::plan()?.into_dyn())),
    ("anomaly", "m4", || int8(model::<Anomaly, _>(640, |x| x.reshape::<s![1, 640]>())?)),
    ("keyword", EVERY_CORE, || int8(keyword()?)),
    ("resnet8", "m4", || int8(model::<ResNet8, _>(32 * 32 * 3, channels_first::<32, 32>)?)),
    ("wake_words", "m4", || int8(model::<WakeWords, _>(96 * 96 * 3, channels_first::<96, 96>)?)),
    ("mixed", "m0 m4", || {
        int8(model::<Mixed, _>(15 * 11 * 3, |x| channels_first::<15, 11>(x).sin())?)
    }),
    ("keyword_int16", "m4 m55", || quantized(keyword()?, DType::I16)),
    ("keyword_f32", "m4 m33 m55", || Ok(keyword()?.plan.into_dyn())),
    ("keyword_weights", "m4", || Ok(keyword()?.plan.quantize_weights()?.into_dyn())),
    ("layers", EVERY_CORE, || layers::plan(32, DType::I8)),
    ("layers_int16", "m4 m55", || layers::plan(6, DType::I16)),
    ("layers_f32", "m4 m55", || layers::plan(8, DType::F32)),
];

fn keyword() -> Result<Model> {
    model::<Keyword, _>(49 * 10, |x| x.reshape::<s![1, 1, 49, 10]>())
}

/// A camera gives pixel after pixel, which is also how the steps read them.
fn channels_first<const H: usize, const W: usize>(x: Flat) -> Tensor<s![1, 3, { H }, { W }]> {
    x.reshape::<s![1, { H }, { W }, 3]>().permute::<axes![0, 3, 1, 2]>()
}

fn int8(model: Model) -> Result<DynPlan> {
    quantized(model, DType::I8)
}

fn quantized(model: Model, activations: DType) -> Result<DynPlan> {
    let options = QuantizeOptions::default().with_activations(activations);
    Ok(model.plan.quantize_with([&model.input], &options)?.into_dyn())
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
