//! The parts of a layer that its type may leave out.

use std::fmt::Debug;

use crate::nn::{Module, Param};
use crate::shape::{Const, Dim, Sum};
use crate::tensor::RawTensor;

/// Whether a layer has some part: [`With`] or [`Without`].
///
/// These are a layer's last type parameters. Wrappers such as [`NoBias`](crate::nn::NoBias) set them.
pub trait Presence: sealed::Sealed + Copy + Debug + Send + Sync + 'static {
    /// The part `M` itself, or `()`.
    type Of<M: Part>: Part;

    /// The size `D`, plus one if the part is there.
    type OneMore<D: Dim>: Dim;

    /// Whether the part is there.
    const IS_PRESENT: bool;

    #[doc(hidden)]
    fn make<M: Part>(part: impl FnOnce() -> M) -> Self::Of<M>;

    #[doc(hidden)]
    fn get<M: Part>(part: &Self::Of<M>) -> Option<&M>;
}

mod sealed {
    pub trait Sealed {}
    pub trait Part: super::Module + Clone + super::Debug + Send + Sync {}
}
use sealed::Part;

impl<M: Module + Clone + Debug + Send + Sync> Part for M {}

/// The layer has this part.
#[derive(Clone, Copy, Debug)]
pub enum With {}

/// The layer lacks this part, and its field is `()`.
#[derive(Clone, Copy, Debug)]
pub enum Without {}

impl sealed::Sealed for With {}
impl Presence for With {
    type Of<M: Part> = M;
    type OneMore<D: Dim> = Sum<D, Const<1>>;
    const IS_PRESENT: bool = true;

    fn make<M: Part>(part: impl FnOnce() -> M) -> M {
        part()
    }

    fn get<M: Part>(part: &M) -> Option<&M> {
        Some(part)
    }
}

impl sealed::Sealed for Without {}
impl Presence for Without {
    type Of<M: Part> = ();
    type OneMore<D: Dim> = D;
    const IS_PRESENT: bool = false;

    fn make<M: Part>(_: impl FnOnce() -> M) {}

    fn get<M: Part>((): &()) -> Option<&M> {
        None
    }
}

/// An optional parameter's tensor.
pub(crate) fn raw_of<P: Presence, S: crate::Shape, E: crate::Float>(
    part: &P::Of<Param<S, E>>,
) -> Option<&RawTensor> {
    P::get::<Param<S, E>>(part).map(|param| param.raw())
}
