//! The recurrent layers and the attention of `layer_cases.py`.

use shapewise::Result;
use shapewise::prelude::*;

use super::layers::{Layer, Setup, Three, init, joined, typed};

type Sequences<E> = Tensor<s![3, 4, 2], E>;

/// One tensor, or a pair.
trait State<E>: Sized {
    fn taken(inputs: &[DynTensor<E>]) -> Self;
    fn flat(&self) -> Result<DynTensor<E>>;
}

impl<S: Shape, E: Float> State<E> for Tensor<S, E> {
    fn taken(inputs: &[DynTensor<E>]) -> Self {
        typed(&inputs[0])
    }

    fn flat(&self) -> Result<DynTensor<E>> {
        Ok(self.as_dyn().clone())
    }
}

impl<A: State<E>, B: State<E>, E: Float> State<E> for (A, B) {
    fn taken(inputs: &[DynTensor<E>]) -> Self {
        (A::taken(inputs), B::taken(&inputs[1..]))
    }

    fn flat(&self) -> Result<DynTensor<E>> {
        joined(&[&self.0.flat()?, &self.1.flat()?])
    }
}

/// The inputs after the first, in the type of `zeros`.
fn like<T: State<E>, E>(_zeros: T, inputs: &[DynTensor<E>]) -> T {
    T::taken(&inputs[1..])
}

macro_rules! padded {
    ($setup:ident, $layer:ty) => {
        $setup.with(init::<$layer>(), |layer, x| {
            let state = like(layer.zero_state(Const::<3>), x);
            layer
                .forward_padded::<s![3, 4, 2], _, _, _, _>(
                    typed(&x[0]),
                    state,
                    &Tensor::from([2, 4, 1]),
                )
                .flat()
        })
    };
}

macro_rules! recurrent {
    ($variant:ident, $setup:ident, $layer:ident, $cell:ident) => {
        match $variant {
            "" => $setup.on::<Three, _>(init::<$layer<2, 3, 1, 1, E>>()),
            "no_bias" => $setup.on::<Three, _>(init::<NoBias<$layer<2, 3, 1, 1, E>>>()),
            "wide" => $setup.on::<Three, _>(init::<NoBias<$layer<1, 17, 1, 1, E>>>()),
            "deep" => $setup.with(init::<$layer<2, 3, 2, 2, E>>(), |layer, x| {
                layer.forward((typed(&x[0]) as Sequences<E>, like(layer.zero_state(Const::<3>), x))).flat()
            }),
            "padded" => padded!($setup, $layer<2, 3, 2, 2, E>),
            "stepped" => $setup.with(init::<$layer<2, 3, 2, 1, E>>(), |layer, x| {
                let (mut state, mut outputs) = (like(layer.zero_state(Const::<3>), x), Vec::new());
                for step in 0..4 {
                    let output;
                    (output, state) = layer.step((typed(&x[0]) as Sequences<E>).select::<1>(step), state);
                    outputs.push(output.into_dyn());
                }
                joined(&[&DynTensor::stack(&outputs, 1)?, &state.flat()?])
            }),
            "cell" => $setup.with(init::<$cell<2, 3, E>>(), |cell, x| {
                cell.forward((typed::<s![5, 2], E>(&x[0]), like(cell.zero_state(Const::<5>), x))).flat()
            }),
            _ => return None,
        }
    };
}

pub fn allowed() -> Tensor<s![3, 4], bool> {
    Tensor::from([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]]).cast()
}

fn without_padding(mask: AttentionMask) -> AttentionMask {
    mask.ignoring_keys(&Tensor::from([[0, 0, 0, 1], [0, 0, 1, 1]]).cast())
}

fn three<E: Float>(inputs: &[DynTensor<E>], index: usize) -> Tensor<Three, E> {
    typed(&inputs[index])
}

type Heads<E> = MultiheadAttention<4, 2, 4, 4, E>;
type Encoder<E> = TransformerEncoderLayer<4, 2, 5, E>;
type Decoder<E> = TransformerDecoderLayer<4, 2, 5, E>;

pub fn build<E: Float>(name: &str, setup: Setup<'_, E>) -> Option<Layer<E>> {
    Some(match name {
        "rnn_relu" => setup.on::<Three, _>(init::<Rnn<2, 3, 1, 1, E>>().with_relu(true)),
        "rnn_cell_relu" => {
            setup.with(init::<NoBias<RnnCell<2, 3, E>>>().with_relu(true), |cell, x| {
                cell.forward((typed::<s![Dyn, 2], E>(&x[0]), typed::<s![5, Dyn], E>(&x[1]))).flat()
            })
        }
        "gru_dropout_train" => setup.on::<Three, _>(init::<Gru<2, 3, 2, 1, E>>().with_dropout(1.0)),
        "lstm_projected" => padded!(setup, ProjectedLstm<2, 3, 2, 2, 2, E>),

        "self_attention" => setup.on::<Three, _>(init::<Heads<E>>()),
        "self_attention_dropout_train" => {
            setup.on::<Three, _>(init::<Heads<E>>().with_dropout(1.0))
        }
        "self_attention_zeros" => setup.on::<Three, _>(init::<WithZeroAttention<Heads<E>>>()),
        "self_attention_masked" => setup.with(init::<NoBias<Heads<E>>>(), |layer, x| {
            layer.forward((three(x, 0), &without_padding(AttentionMask::causal()))).flat()
        }),
        "cross_attention" => setup.with(init::<Heads<E>>(), |layer, x| {
            layer
                .attend(
                    &three(x, 0),
                    &three(x, 1),
                    &three(x, 2),
                    &without_padding(AttentionMask::default().allowing(allowed())),
                )
                .flat()
        }),
        "cross_attention_sizes" => {
            setup.with(init::<MultiheadAttention<4, 2, 3, 5, E>>(), |layer, x| {
                layer
                    .attend_with_weights(
                        &three(x, 0),
                        &three(x, 1),
                        &three(x, 2),
                        &AttentionMask::default(),
                    )
                    .flat()
            })
        }
        "cross_attention_extras" => {
            setup.with(init::<WithBiasKv<WithZeroAttention<Heads<E>>>>(), |layer, x| {
                layer
                    .attend_with_weights(
                        &three(x, 0),
                        &three(x, 1),
                        &three(x, 2),
                        &without_padding(AttentionMask::causal()),
                    )
                    .flat()
            })
        }

        "encoder" => setup.on::<Three, _>(init::<Encoder<E>>()),
        "encoder_dropout_train" => setup.on::<Three, _>(init::<Encoder<E>>().with_dropout(1.0)),
        "encoder_options" => {
            let layer = init::<NoBias<Encoder<E>>>().with_activation(Activation::Gelu);
            setup.with(layer.with_norm_first(true).with_eps(0.1), |layer, x| {
                layer.forward((three(x, 0), &without_padding(AttentionMask::causal()))).flat()
            })
        }
        "decoder" => setup.with(init::<Decoder<E>>(), |layer, x| {
            layer.forward((three(x, 0), three(x, 1))).flat()
        }),
        "decoder_options" => {
            let layer = init::<NoBias<Decoder<E>>>().with_activation(Activation::Gelu);
            setup.with(layer.with_norm_first(true).with_eps(0.1), |layer, x| {
                let memory_mask = without_padding(AttentionMask::default().allowing(allowed()));
                layer
                    .decode(three(x, 0), &three(x, 1), &AttentionMask::causal(), &memory_mask)
                    .flat()
            })
        }
        _ => match name.split_once('_').unwrap_or((name, "")) {
            ("rnn", variant) => recurrent!(variant, setup, Rnn, RnnCell),
            ("gru", variant) => recurrent!(variant, setup, Gru, GruCell),
            ("lstm", variant) => recurrent!(variant, setup, Lstm, LstmCell),
            _ => return None,
        },
    })
}
