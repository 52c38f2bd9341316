//! The layers of `layer_cases.py`, loaded under PyTorch's keys.

use shapewise::Result;
use shapewise::prelude::*;

use super::{Case, sequences};
use crate::common::rng;

pub type Layer<E> = Box<dyn Fn(&[DynTensor<E>]) -> Result<DynTensor<E>>>;

type Call<M, E> = fn(&M, &[DynTensor<E>]) -> Result<DynTensor<E>>;

pub fn init<M: Init>() -> M {
    M::init(&mut rng())
}

pub fn typed<S: Shape, E: Float>(x: &DynTensor<E>) -> Tensor<S, E> {
    x.clone().typed().unwrap()
}

pub fn joined<E: Float>(parts: &[&DynTensor<E>]) -> Result<DynTensor<E>> {
    DynTensor::concat(&parts.iter().map(|part| part.flatten()).collect::<Result<Vec<_>>>()?, 0)
}

/// A case, and its values for a layer's parameters.
pub struct Setup<'a, E>(&'a Case, &'a mut [DynTensor<E>]);

impl<E: Float> Setup<'_, E> {
    /// Loads the values, and puts the layer's own parameters in their place, to get their gradients.
    fn load(&mut self, layer: &mut dyn Module) {
        let (Self(case, values), mut state) = (self, StateDict::new());
        case.keys()
            .into_iter()
            .zip(&**values)
            .for_each(|(key, value)| state.insert(key, value.clone()));
        if layer.state_dict().dtype("running_mean").is_some() {
            state.insert("running_mean", Tensor::from([0.5, -1.0, 0.0]));
            state.insert("running_var", Tensor::from([0.25, 2.0, 1.0]));
        }
        layer.load_state_dict(&state).unwrap();
        layer.set_mode(if case.op().ends_with("_train") { Mode::Train } else { Mode::Eval });
        for (key, value) in case.keys().into_iter().zip(&mut **values) {
            *value = layer.find_parameters(key).unwrap().remove(0).1;
        }
    }

    pub fn with<M: Module + 'static>(mut self, mut layer: M, call: Call<M, E>) -> Layer<E> {
        self.load(&mut layer);
        Box::new(move |inputs| call(&layer, inputs))
    }

    pub fn on<S: Shape, T: Shape>(
        self,
        layer: impl Module + Forward<Tensor<S, E>, Output = Tensor<T, E>> + 'static,
    ) -> Layer<E> {
        self.with(layer, |layer, x| Ok(layer.forward(typed(&x[0])).into_dyn()))
    }

    fn extremes(
        self,
        layer: impl Module + Forward<Tensor<Three, E>, Output = Tensor<Three, E>> + 'static,
    ) -> Layer<E> {
        self.with(layer, |layer, x| {
            let y = layer.forward(x[0].broadcast(&[20, 20, 2])?.typed()?);
            joined(&[y.min().as_dyn(), y.max().as_dyn()])
        })
    }

    fn learning(self, layer: impl Module + Forward<Tensor<Three, E>> + 'static) -> Layer<E> {
        self.with(layer, |layer, x| {
            layer.forward(typed(&x[0]));
            layer.forward(typed(&x[0]).square());
            let state = layer.state_dict();
            joined(&[
                &state.get::<i64>("num_batches_tracked")?.cast()?,
                &state.get("running_mean")?,
                &state.get("running_var")?,
            ])
        })
    }

    fn on_words<T: Shape>(
        self,
        layer: impl Module + Forward<Words, Output = Tensor<T, E>> + 'static,
    ) -> Layer<E> {
        self.with(layer, |layer, x| layer.forward(words()).into_dyn() + &x[0])
    }

    fn on_bags(self, layer: EmbeddingBag<5, 3, E>) -> Layer<E> {
        self.with(layer, |layer, x| layer.bags(&words().flatten(), &offsets()).into_dyn() + &x[0])
    }
}

type Two = s![Dyn, Dyn];
pub type Three = s![Dyn, Dyn, Dyn];
type Four = s![Dyn, Dyn, Dyn, Dyn];
type Five = s![Dyn, Dyn, Dyn, Dyn, Dyn];
type Words = Tensor<s![3, 3], i64>;
type Tracking<E> = WithRunningStats<WithAffine<InstanceNorm1d<3, E>>>;

fn words() -> Words {
    Tensor::from([[1, 4, 1], [2, 2, 2], [0, 2, 3]])
}

fn offsets() -> Tensor<s![5], i64> {
    Tensor::from([0, 2, 2, 6, 9])
}

/// The layer of `case`, if it has one.
pub fn build<E: Float>(case: &Case, parameters: &mut [DynTensor<E>]) -> Option<Layer<E>> {
    let (name, setup) = (case.op(), Setup(case, parameters));
    let table = init::<Embedding<5, 3, E>>;
    let modes = [("bag_max", BagMode::Max), ("bag_mean", BagMode::Mean), ("bag_", BagMode::Sum)];
    let bag = || {
        init::<EmbeddingBag<5, 3, E>>()
            .with_mode(modes.iter().find(|(start, _)| name.starts_with(start)).unwrap().1)
    };
    Some(match name {
        "rrelu" => setup.on::<Three, _>(init::<Rrelu>()),
        "rrelu_set" => setup.on::<Three, _>(init::<Rrelu>().with_lower(0.2).with_upper(0.6)),
        "prelu" => setup.on::<Three, _>(init::<Prelu<E>>()),
        "channel_prelu" => setup.on::<Three, _>(init::<ChannelPrelu<3, E>>()),

        "dropout_train" => setup.extremes(init::<Dropout>().with_rate(0.3)),
        "dropout1d_train" => setup.extremes(init::<Dropout1d>().with_rate(0.3)),
        "alpha_dropout_train" => setup.extremes(init::<AlphaDropout>().with_rate(0.3)),
        "feature_alpha_dropout_train" => {
            setup.extremes(init::<FeatureAlphaDropout>().with_rate(0.3))
        }

        "batch_norm1d" | "batch_norm1d_flat_train" => {
            setup.on::<Two, _>(init::<BatchNorm1d<3, E>>())
        }
        "batch_norm1d_train" => setup.on::<Three, _>(init::<BatchNorm1d<3, E>>().with_eps(0.1)),
        "batch_norm3d" | "batch_norm3d_train" => {
            setup.on::<Five, _>(init::<NoAffine<BatchNorm3d<3, E>>>())
        }
        "batch_norm_untracked" => setup.on::<Three, _>(init::<NoRunningStats<BatchNorm1d<3, E>>>()),
        "batch_norm_momentum_train" => {
            setup.learning(init::<BatchNorm1d<3, E>>().with_momentum(0.3))
        }
        "batch_norm_cumulative_train" => {
            setup.learning(init::<BatchNorm1d<3, E>>().with_cumulative_average(true))
        }
        "instance_norm1d" => setup.on::<Three, _>(init::<InstanceNorm1d<3, E>>()),
        "instance_norm2d" => {
            setup.on::<Three, _>(init::<WithAffine<InstanceNorm2d<3, E>>>().with_eps(0.1))
        }
        "instance_norm3d" => setup.on::<Five, _>(init::<InstanceNorm3d<3, E>>()),
        "instance_norm_tracked" => setup.on::<Three, _>(init::<Tracking<E>>()),
        "instance_norm_momentum_train" => setup.learning(init::<Tracking<E>>().with_momentum(0.3)),
        "layer_norm" => setup.on::<Two, _>(init::<LayerNorm<19, E>>()),
        "layer_norm_over" => {
            setup.on::<Three, _>(init::<NoBias<LayerNormOver<s![3, 4], E>>>().with_eps(0.1))
        }
        "layer_norm_plain" => setup.on::<Three, _>(init::<NoAffine<LayerNorm<4, E>>>()),
        "layer_norm_empty" => setup.on::<Three, _>(init::<LayerNorm<4, E>>()),
        "rms_norm" => setup.on::<Three, _>(init::<RmsNorm<4, E>>()),
        "rms_norm_over" => {
            setup.on::<Three, _>(init::<NoAffine<RmsNormOver<s![3, 4], E>>>().with_eps(0.1))
        }
        "group_norm" => setup.on::<Four, _>(init::<GroupNorm<2, 6, E>>()),
        "group_norm_plain" => {
            setup.on::<Two, _>(init::<NoAffine<GroupNorm<2, 6, E>>>().with_eps(0.1))
        }
        "local_response_norm" => setup.on::<Three, _>(init::<LocalResponseNorm<3>>()),
        "local_response_norm_set" => setup.on::<Four, _>(
            init::<LocalResponseNorm<4>>().with_alpha(0.5).with_beta(0.6).with_k(2.0),
        ),

        "bilinear" => setup.with(init::<Bilinear<3, 4, 2, E>>(), |layer, x| {
            Ok(layer.forward((typed::<Three, E>(&x[0]), typed::<Three, E>(&x[1]))).into_dyn())
        }),
        "bilinear_no_bias" => setup.with(init::<NoBias<Bilinear<3, 4, 2, E>>>(), |layer, x| {
            Ok(layer.forward((typed::<s![3], E>(&x[0]), typed::<s![4], E>(&x[1]))).into_dyn())
        }),
        "embedding" => setup.on_words(table()),
        "embedding_padding" => setup.on_words(table().with_padding_index(2)),
        "embedding_frequency" => {
            setup.on_words(table().with_padding_index(4).with_scale_by_frequency(true))
        }
        "embedding_max_norm" => setup.on_words(table().with_max_norm(0.8)),
        "embedding_norm_type" => setup.on_words(table().with_max_norm(1.0).with_norm_type(1.0)),
        "bag_sum" | "bag_mean" | "bag_max" => setup.on_words(bag()),
        "bag_sum_offsets" | "bag_mean_offsets" | "bag_max_offsets" => setup.on_bags(bag()),
        "bag_sum_options" | "bag_mean_options" | "bag_max_options" => {
            setup.on_bags(bag().with_padding_index(2).with_max_norm(0.8))
        }
        "bag_weighted" => setup.with(bag(), |layer, x| {
            Ok(layer
                .weighted_bags(&words().flatten(), &offsets(), &typed::<s![9], E>(&x[0]))
                .into_dyn())
        }),
        "bag_mean_ended" => setup.with(bag(), |layer, x| {
            layer.bags_between(&words().flatten(), &offsets()).into_dyn() + &x[0]
        }),
        "bag_weighted_ended" => setup.with(bag(), |layer, x| {
            let weights = typed::<s![9], E>(&x[0]);
            Ok(layer.weighted_bags_between(&words().flatten(), &offsets(), &weights).into_dyn())
        }),
        _ => return sequences::build(name, setup),
    })
}
