//! The kinds of recurrent layer, their states and their weights.

use std::fmt::Debug;

use rand::Rng;

use crate::autograd::bundle::sealed::Fixed;
use crate::error::or_panic;
use crate::kernels::rnn::Cell;
use crate::nn::module::param::spread;
use crate::nn::{Param, Visitor, VisitorMut};
use crate::ops::sequence::rnn::Weights;
use crate::shape::{Const, Dyn, Shape, StateShape, StaticDim};
use crate::tensor::RawTensor;
use crate::{Float, Result, Tensor};

/// What a recurrent layer computes at each step. The layers' aliases, such as [`Lstm`](crate::nn::Lstm), choose it.
pub trait CellKind: sealed::Kind + Copy + Debug + Send + Sync + 'static {
    /// The size of the output, for `H` units.
    type Width<const H: usize>: StaticDim;
    /// The state: the last `Output`, paired in an LSTM with its `Memory`.
    type State<Output: Shape, Memory: Shape, E: Float>: Fixed;
}

/// A state that a recurrent layer can take, if its own is an `Own`: one whose sizes agree with that.
#[diagnostic::on_unimplemented(
    message = "this layer's state is a `{Own}`, not a `{Self}`",
    note = "an LSTM's state is a pair of tensors, and the others' one tensor; `zero_state` makes one"
)]
pub trait RecurrentState<Own>: Fixed {}

impl<S: StateShape<Own>, Own, E: Float> RecurrentState<Tensor<Own, E>> for Tensor<S, E> {}
impl<A: RecurrentState<X>, B: RecurrentState<Y>, X, Y> RecurrentState<(X, Y)> for (A, B) {}

mod sealed {
    use super::Cell;

    pub trait Kind {
        const CELL: Cell;
        const IS_PROJECTED: bool = false;
    }
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident $(<$size:ident>)?: $cell:ident, $width:ident, $state:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $name$(<const $size: usize>)? {}

        impl$(<const $size: usize>)? sealed::Kind for $name$(<$size>)? {
            const CELL: Cell = Cell::$cell;
            $(const IS_PROJECTED: bool = { assert!($size > 0, "a projection needs at least 1 output"); true };)?
        }

        impl$(<const $size: usize>)? CellKind for $name$(<$size>)? {
            type Width<const H: usize> = Const<$width>;
            type State<Output: Shape, Memory: Shape, E: Float> = $state;
        }
    )*};
}

kinds! {
    /// The kind of an [`Rnn`](crate::nn::Rnn).
    RnnKind: Tanh, H, Tensor<Output, E>;
    /// The kind of a [`Gru`](crate::nn::Gru).
    GruKind: Gru, H, Tensor<Output, E>;
    /// The kind of an [`Lstm`](crate::nn::Lstm).
    LstmKind: Lstm, H, (Tensor<Output, E>, Tensor<Memory, E>);
    /// The kind of a [`ProjectedLstm`](crate::nn::ProjectedLstm).
    ProjectedKind<P>: Lstm, P, (Tensor<Output, E>, Tensor<Memory, E>);
}

/// The sizes of the parts of a state.
pub(crate) fn state_widths<K: CellKind, const H: usize>() -> Vec<usize> {
    const { assert!(H > 0, "a recurrent layer needs at least 1 unit") };
    [crate::Dim::size(K::Width::<H>::default()), H][..K::CELL.states()].to_vec()
}

/// A state of zeros, with the `leading` axes before each part's own.
#[track_caller]
pub(crate) fn zeros<K: CellKind, const H: usize, E: Float>(leading: &[usize]) -> Vec<RawTensor> {
    let mut parts = Vec::new();
    for width in state_widths::<K, H>() {
        parts.push(or_panic(crate::DynTensor::<E>::zeros(&[leading, &[width]].concat())).raw);
    }
    parts
}

/// Puts the parts of a state side by side, if they have the sizes that [`zeros`] gives them.
pub(crate) fn joined(
    op: &'static str,
    parts: Vec<RawTensor>,
    leading: &[usize],
    widths: &[usize],
) -> Result<RawTensor> {
    for (part, &width) in parts.iter().zip(widths) {
        let wanted = [leading, &[width]].concat();
        if *part.sizes() != wanted {
            return part.refuse(op, format!("for this input, the state must be {wanted:?}"));
        }
    }
    RawTensor::concat(parts, -1)
}

/// The reverse of [`joined`].
pub(crate) fn parted(state: &RawTensor, widths: &[usize]) -> Result<Vec<RawTensor>> {
    widths
        .iter()
        .zip([0, widths[0]])
        .map(|(&width, start)| state.clone().narrow("", -1, start, width))
        .collect()
}

/// The parameters of one direction of one layer.
#[derive(Clone, Debug)]
pub(crate) struct CellWeights<E: Float> {
    /// What follows each name: `_l0_reverse`, say.
    suffix: String,
    ih: Param<(Dyn, Dyn), E>,
    hh: Param<(Dyn, Dyn), E>,
    biases: Option<[Param<(Dyn,), E>; 2]>,
    hr: Option<Param<(Dyn, Dyn), E>>,
}

impl<E: Float> CellWeights<E> {
    pub fn init<K: CellKind, const H: usize>(
        suffix: String,
        inputs: usize,
        biased: bool,
        rng: &mut (impl Rng + ?Sized),
    ) -> Self {
        fn draw<S: Shape, E: Float>(
            shape: S,
            units: usize,
            rng: &mut (impl Rng + ?Sized),
        ) -> Param<S, E> {
            Param::new(spread(Tensor::rand_shaped(shape, rng), (units as f64).sqrt().recip()))
        }
        let (sums, width) = (Dyn(K::CELL.gates() * H), Dyn(state_widths::<K, H>()[0]));
        Self {
            suffix,
            ih: draw((sums, Dyn(inputs)), H, rng),
            hh: draw((sums, width), H, rng),
            biases: biased.then(|| [(); 2].map(|()| draw((sums,), H, rng))),
            hr: K::IS_PROJECTED.then(|| draw((width, Dyn(H)), H, rng)),
        }
    }

    pub fn raw(&self) -> Weights<'_> {
        let biases = self.biases.as_ref().map(|biases| biases.each_ref().map(|bias| bias.raw()));
        Weights {
            ih: self.ih.raw(),
            hh: self.hh.raw(),
            biases,
            hr: self.hr.as_ref().map(|hr| hr.raw()),
        }
    }
}

macro_rules! visit {
    ($method:ident $visitor:ident $($mutable:tt)?) => {
        fn $method(&$($mutable)? self, visitor: &mut $visitor<'_>) {
            let name = |name: &str| [name, &self.suffix].concat();
            visitor.child(&name("weight_ih"), &$($mutable)? self.ih);
            visitor.child(&name("weight_hh"), &$($mutable)? self.hh);
            if let Some([ih, hh]) = &$($mutable)? self.biases {
                visitor.child(&name("bias_ih"), ih);
                visitor.child(&name("bias_hh"), hh);
            }
            visitor.child(&name("weight_hr"), &$($mutable)? self.hr);
        }
    };
}

impl<E: Float> crate::nn::Module for CellWeights<E> {
    visit!(visit Visitor);
    visit!(visit_mut VisitorMut mut);
}

/// Those of all layers, whose names differ by their suffixes.
#[derive(Clone, Debug)]
pub(crate) struct AllWeights<E: Float>(pub Vec<CellWeights<E>>);

impl<E: Float> crate::nn::Module for AllWeights<E> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.0.iter().for_each(|weights| weights.visit(visitor));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.0.iter_mut().for_each(|weights| weights.visit_mut(visitor));
    }
}
