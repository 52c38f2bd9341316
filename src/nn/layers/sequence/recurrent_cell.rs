//! One step of a recurrent layer, as a layer of its own.

use std::marker::PhantomData;

use super::cell_kind::{CellWeights, joined, parted, state_widths, zeros};
use crate::autograd::bundle::sealed::Fixed;
use crate::error::or_panic;
use crate::kernels::rnn::Cell;
use crate::nn::{
    CellKind, Forward, GruKind, LstmKind, Module, Presence, RecurrentState, RnnKind, With,
};
use crate::shape::{Const, Dim, StepInput};
use crate::tensor::RawTensor;
use crate::{Float, Result, Tensor};

/// One step of an [`Rnn`](crate::nn::Rnn).
#[doc(alias = "RNNCell")]
pub type RnnCell<const I: usize, const H: usize, E = f32> = RecurrentCell<RnnKind, I, H, E>;
/// One step of a [`Gru`](crate::nn::Gru).
#[doc(alias = "GRUCell")]
pub type GruCell<const I: usize, const H: usize, E = f32> = RecurrentCell<GruKind, I, H, E>;
/// One step of an [`Lstm`](crate::nn::Lstm).
#[doc(alias = "LSTMCell")]
pub type LstmCell<const I: usize, const H: usize, E = f32> = RecurrentCell<LstmKind, I, H, E>;

/// The state of a cell of the kind `K` for a batch of `B`: `[B, H]`, or in an LSTM a pair of those.
pub type CellState<K, B, const H: usize, E = f32> =
    <K as CellKind>::State<(B, <K as CellKind>::Width<H>), (B, Const<H>), E>;

/// From a pair of `[batch, I]` and a state of `H` units to the next state.
///
/// Its parameters are `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let cell = LstmCell::<3, 8>::init(&mut StdRng::seed_from_u64(0));
/// let (output, memory) = cell.forward((Tensor::<s![2, 3]>::ones(), cell.zero_state(Const::<2>)));
/// let _: Tensor<s![2, 8]> = output;
/// ```
#[derive(Module, Clone, Debug)]
pub struct RecurrentCell<
    K: CellKind,
    const I: usize,
    const H: usize,
    E: Float = f32,
    B: Presence = With,
> {
    #[module(flatten, init = |rng| CellWeights::init::<K, H>(String::new(), I, B::IS_PRESENT, rng))]
    weights: CellWeights<E>,
    #[module(skip, init = K::CELL)]
    cell: Cell,
    #[module(skip)]
    kind: PhantomData<(K, B)>,
}

impl<const I: usize, const H: usize, E: Float, B: Presence> RecurrentCell<RnnKind, I, H, E, B> {
    /// Sets whether it ends in `relu` rather than `tanh`. By default it does not.
    #[must_use]
    #[doc(alias = "nonlinearity")]
    pub fn with_relu(self, relu: bool) -> Self {
        Self { cell: if relu { Cell::Relu } else { Cell::Tanh }, ..self }
    }
}

impl<K: CellKind, const I: usize, const H: usize, E: Float, B: Presence>
    RecurrentCell<K, I, H, E, B>
{
    /// The state before the first step of a `batch` of sequences.
    #[track_caller]
    pub fn zero_state<N: Dim>(&self, batch: N) -> CellState<K, N, H, E> {
        Fixed::from_leaves(&mut zeros::<K, H, E>(&[batch.size()]).into_iter())
    }

    fn apply(&self, x: RawTensor, state: Vec<RawTensor>) -> Result<Vec<RawTensor>> {
        let widths = state_widths::<K, H>();
        let start = joined(self.cell.name(), state, &x.sizes()[..1], &widths)?;
        parted(&x.unsqueeze(1)?.rnn(self.cell, self.weights.raw(), start)?.squeeze(1)?, &widths)
    }
}

impl<S, State, K: CellKind, const I: usize, const H: usize, E: Float, B: Presence>
    Forward<(Tensor<S, E>, State)> for RecurrentCell<K, I, H, E, B>
where
    S: StepInput<I>,
    State: RecurrentState<CellState<K, S::Batch, H, E>>,
{
    type Output = CellState<K, S::Batch, H, E>;

    #[track_caller]
    fn forward(&self, (x, state): (Tensor<S, E>, State)) -> Self::Output {
        let () = S::CHECK;
        Fixed::from_leaves(&mut or_panic(self.apply(x.into_raw(), state.leaves())).into_iter())
    }
}
