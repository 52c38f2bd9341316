//! Recurrent layers over whole sequences.

use std::marker::PhantomData;

use rand::Rng;

use super::cell_kind::{AllWeights, CellWeights, joined, parted, state_widths, zeros};
use crate::autograd::bundle::sealed::Fixed;
use crate::error::or_panic;
use crate::kernels::rnn::Cell;
use crate::nn::{
    CellKind, Dropout, Forward, GruKind, LstmKind, Module, Presence, ProjectedKind, RecurrentState,
    RnnKind, With,
};
use crate::shape::{Const, Dim, Meet, PerDirection, SequenceInput, StepInput};
use crate::tensor::RawTensor;
use crate::{DynTensor, Float, Result, Tensor};

macro_rules! aliases {
    ($($(#[$doc:meta])* $name:ident $alias:literal $kind:ident $($size:ident)?;)*) => {$(
        $(#[$doc])*
        ///
        /// [`Recurrent`] has its methods.
        #[doc(alias = $alias)]
        pub type $name<const I: usize, const H: usize, $(const $size: usize,)? const LAYERS: usize = 1, const DIRECTIONS: usize = 1, E = f32> =
            Recurrent<$kind$(<$size>)?, I, H, LAYERS, DIRECTIONS, E>;
    )*};
}

aliases! {
    /// Elman's recurrent layer, from `I` features to `H` units.
    Rnn "RNN" RnnKind;
    /// A layer of `H` gated recurrent units, on `I` features.
    Gru "GRU" GruKind;
    /// A long short-term memory of `H` units, on `I` features.
    Lstm "LSTM" LstmKind;
    /// An [`Lstm`] whose `H` outputs are projected to `P`. Its steps are not fused, and so slower.
    ProjectedLstm "proj_size" ProjectedKind P;
}

type Both<D, const DIRECTIONS: usize> = <D as PerDirection<DIRECTIONS>>::Out;

/// The state of `N` layers and directions of the kind `K`, for a batch of `B`: `[N, B, H]`, or in an LSTM a pair of those.
pub type LayerState<K, N, B, const H: usize, E = f32> =
    <K as CellKind>::State<(N, B, <K as CellKind>::Width<H>), (N, B, Const<H>), E>;

/// A stack of `LAYERS` recurrent layers, each in 1 or 2 `DIRECTIONS`: an [`Rnn`], a [`Gru`] or an [`Lstm`].
///
/// It takes `[batch, steps, I]`, as with PyTorch's `batch_first=True`, and gives `[batch, steps, DIRECTIONS × H]`.
/// Its parameters have PyTorch's names, such as `weight_ih_l0` and `bias_hh_l1_reverse`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let lstm = Lstm::<3, 8, 2, 2>::init(&mut StdRng::seed_from_u64(0));
/// let x = Tensor::<s![5, 20, 3]>::ones();
/// let y: Tensor<s![5, 20, 16]> = lstm.forward(x.clone());
///
/// // With a state in, there is a state out.
/// let (y, (last, memory)) = lstm.forward((x, lstm.zero_state(Const::<5>)));
/// let _: Tensor<s![4, 5, 8]> = last;
/// ```
///
/// # Panics
/// Its methods panic if there are no steps, or if `Dyn` sizes do not fit.
#[derive(Module, Clone, Debug)]
pub struct Recurrent<
    K: CellKind,
    const I: usize,
    const H: usize,
    const LAYERS: usize = 1,
    const DIRECTIONS: usize = 1,
    E: Float = f32,
    B: Presence = With,
> {
    #[module(flatten, init = |rng| Self::init_weights(rng))]
    weights: AllWeights<E>,
    #[module(flatten, rate = 0.0)]
    dropout: Dropout,
    #[module(skip, init = K::CELL)]
    cell: Cell,
    #[module(skip)]
    kind: PhantomData<(K, B)>,
}

impl<
    const I: usize,
    const H: usize,
    const LAYERS: usize,
    const DIRECTIONS: usize,
    E: Float,
    B: Presence,
> Recurrent<RnnKind, I, H, LAYERS, DIRECTIONS, E, B>
{
    /// Sets whether each step ends in `relu` rather than `tanh`. By default it does not.
    #[must_use]
    #[doc(alias = "nonlinearity")]
    pub fn with_relu(self, relu: bool) -> Self {
        Self { cell: if relu { Cell::Relu } else { Cell::Tanh }, ..self }
    }
}

impl<
    K: CellKind,
    const I: usize,
    const H: usize,
    const LAYERS: usize,
    const DIRECTIONS: usize,
    E: Float,
    B: Presence,
> Recurrent<K, I, H, LAYERS, DIRECTIONS, E, B>
{
    fn init_weights(rng: &mut (impl Rng + ?Sized)) -> AllWeights<E> {
        const {
            assert!(
                LAYERS > 0 && matches!(DIRECTIONS, 1 | 2),
                "it needs at least 1 layer, in 1 or 2 directions"
            )
        };
        let one = |index: usize| {
            let (layer, suffix) = (index / DIRECTIONS, ["", "_reverse"][index % DIRECTIONS]);
            let inputs = if layer == 0 { I } else { DIRECTIONS * state_widths::<K, H>()[0] };
            CellWeights::init::<K, H>(format!("_l{layer}{suffix}"), inputs, B::IS_PRESENT, rng)
        };
        AllWeights((0..LAYERS * DIRECTIONS).map(one).collect())
    }

    /// Sets the rate of the [`Dropout`] between its layers. The default is 0.
    ///
    /// # Panics
    /// Unless it is from 0 to 1.
    #[must_use]
    #[track_caller]
    pub fn with_dropout(self, rate: f64) -> Self {
        Self { dropout: self.dropout.with_rate(rate), ..self }
    }

    /// The state before the first step of a `batch` of sequences.
    #[track_caller]
    pub fn zero_state<N: Dim>(
        &self,
        batch: N,
    ) -> LayerState<K, Both<Const<LAYERS>, DIRECTIONS>, N, H, E>
    where
        Const<LAYERS>: PerDirection<DIRECTIONS>,
    {
        Fixed::from_leaves(&mut zeros::<K, H, E>(&[LAYERS * DIRECTIONS, batch.size()]).into_iter())
    }

    /// `forward` with a state, for sequences of which only the first `lengths` steps count.
    ///
    /// The outputs of the other steps are zeros, and the state is that after each sequence's own last step.
    ///
    /// # Panics
    /// If a length is not from 0 to the number of steps.
    #[track_caller]
    #[doc(alias = "pack_padded_sequence")]
    pub fn forward_padded<S, State, N, Outputs, Last>(
        &self,
        x: Tensor<S, E>,
        state: State,
        lengths: &Tensor<(N,), i64>,
    ) -> (Tensor<Outputs, E>, Last)
    where
        Self: Forward<(Tensor<S, E>, State), Output = (Tensor<Outputs, E>, Last)>,
        S: SequenceInput<I, Batch: Meet<N>>,
        N: Dim,
        Outputs: crate::Shape,
        State: Fixed,
        Last: Fixed,
    {
        self.typed(x.into_raw(), state.leaves(), Some(lengths.as_dyn()))
    }

    #[track_caller]
    fn typed<S: crate::Shape, Last: Fixed>(
        &self,
        x: RawTensor,
        state: Vec<RawTensor>,
        lengths: Option<&DynTensor<i64>>,
    ) -> (Tensor<S, E>, Last) {
        let (outputs, last) = or_panic(self.apply(x, state, lengths));
        (Tensor::from_raw(outputs), Last::from_leaves(&mut last.into_iter()))
    }

    fn apply(
        &self,
        mut x: RawTensor,
        state: Vec<RawTensor>,
        lengths: Option<&DynTensor<i64>>,
    ) -> Result<(RawTensor, Vec<RawTensor>)> {
        let (op, widths, [batch, steps, _]) =
            (self.cell.name(), state_widths::<K, H>(), x.sizes().around(1));
        let (starts, mut lasts) =
            (joined(op, state, &[LAYERS * DIRECTIONS, batch], &widths)?, Vec::new());
        if let Some(lengths) = lengths.filter(|lengths| lengths.len() != batch) {
            return x.refuse_with(&lengths.raw, op, "there must be a length for each sequence");
        }
        let is_padding =
            lengths.map(|lengths| !lengths.length_to_mask(steps)?.unsqueeze(2)?).transpose()?;
        let cleared = |x: RawTensor| match &is_padding {
            Some(is_padding) => is_padding
                .raw
                .clone()
                .broadcast(&x.sizes())
                .and_then(|mask| x.fill_where(mask, 0.0)),
            None => Ok(x),
        };

        // Padding may be anything, even NaN, which a zero gradient would not cancel.
        x = cleared(x)?;
        for (layer, directions) in self.weights.0.chunks(DIRECTIONS).enumerate() {
            let (input, mut outputs) =
                (if layer == 0 { x } else { self.dropout.apply(x)? }, Vec::new());
            for (direction, weights) in directions.iter().enumerate() {
                let oriented = |x: RawTensor| match (direction, lengths) {
                    (0, _) => Ok(x),
                    (_, None) => DynTensor::<E>::from_raw(x).flip(1).map(|x| x.raw),
                    (_, Some(lengths)) => {
                        DynTensor::<E>::from_raw(x).length_masked_reverse(lengths).map(|x| x.raw)
                    }
                };
                let start = starts.clone().select(0, lasts.len())?;
                let states =
                    oriented(input.clone())?.rnn(self.cell, weights.raw(), start.clone())?;
                outputs.push(oriented(states.clone().narrow(op, 2, 0, widths[0])?)?);
                let last = match lengths {
                    None => states.select(1, steps - 1)?,
                    Some(lengths) => {
                        let all = RawTensor::concat(vec![start.unsqueeze(1)?, states], 1)?;
                        DynTensor::<E>::from_raw(all).batched_index_select(lengths)?.raw
                    }
                };
                lasts.push(last.unsqueeze(0)?);
            }
            x = RawTensor::concat(outputs, 2)?;
        }
        Ok((cleared(x)?, parted(&RawTensor::concat(lasts, 0)?, &widths)?))
    }
}

impl<K: CellKind, const I: usize, const H: usize, const LAYERS: usize, E: Float, B: Presence>
    Recurrent<K, I, H, LAYERS, 1, E, B>
{
    /// One step of each sequence: from `[batch, I]` and the state to `[batch, H]` and the next state.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let gru = Gru::<1, 8, 2>::init(&mut StdRng::seed_from_u64(0));
    /// let mut state = gru.zero_state(Const::<1>);
    /// for sample in [0.1, 0.4, -0.2] {
    ///     let output: Tensor<s![1, 8]>;
    ///     (output, state) = gru.step(Tensor::from([[sample]]), state);
    /// }
    /// ```
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "it shows both shapes")]
    pub fn step<S: StepInput<I>, State>(
        &self,
        x: Tensor<S, E>,
        state: State,
    ) -> (Tensor<(S::Batch, K::Width<H>), E>, LayerState<K, Const<LAYERS>, S::Batch, H, E>)
    where
        State: RecurrentState<LayerState<K, Const<LAYERS>, S::Batch, H, E>>,
    {
        let () = S::CHECK;
        let (outputs, last) =
            or_panic(x.into_raw().unsqueeze(1).and_then(|x| self.apply(x, state.leaves(), None)));
        (Tensor::from_op(outputs.squeeze(1)), Fixed::from_leaves(&mut last.into_iter()))
    }
}

impl<
    S,
    K,
    Width,
    const I: usize,
    const H: usize,
    const LAYERS: usize,
    const DIRECTIONS: usize,
    E: Float,
    B: Presence,
> Forward<Tensor<S, E>> for Recurrent<K, I, H, LAYERS, DIRECTIONS, E, B>
where
    S: SequenceInput<I>,
    K: CellKind<Width<H> = Width>,
    Width: PerDirection<DIRECTIONS>,
{
    type Output = Tensor<(S::Batch, S::Steps, Both<Width, DIRECTIONS>), E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let start = zeros::<K, H, E>(&[LAYERS * DIRECTIONS, x.sizes()[0]]);
        Tensor::from_op(self.apply(x.into_raw(), start, None).map(|(outputs, _)| outputs))
    }
}

impl<
    S,
    State,
    K,
    Width,
    Count: Dim,
    const I: usize,
    const H: usize,
    const LAYERS: usize,
    const DIRECTIONS: usize,
    E: Float,
    B: Presence,
> Forward<(Tensor<S, E>, State)> for Recurrent<K, I, H, LAYERS, DIRECTIONS, E, B>
where
    S: SequenceInput<I>,
    K: CellKind<Width<H> = Width>,
    Width: PerDirection<DIRECTIONS>,
    Const<LAYERS>: PerDirection<DIRECTIONS, Out = Count>,
    State: RecurrentState<LayerState<K, Count, S::Batch, H, E>>,
{
    type Output = (
        Tensor<(S::Batch, S::Steps, Both<Width, DIRECTIONS>), E>,
        LayerState<K, Count, S::Batch, H, E>,
    );

    #[track_caller]
    fn forward(&self, (x, state): (Tensor<S, E>, State)) -> Self::Output {
        let () = S::CHECK;
        self.typed(x.into_raw(), state.leaves(), None)
    }
}
