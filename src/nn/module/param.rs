//! Parameters.

use std::fmt::{self, Debug};
use std::ops::Deref;

use rand::Rng;

use super::provenance::Provenance;
use super::visit::{Entry, EntryMut};
use crate::autograd::bundle::sealed::Leaves;
use crate::error::or_panic;
use crate::nn::{Module, Visitor, VisitorMut};
use crate::ops::IntoRaw;
use crate::ops::create::blank::is_blank;
use crate::shape::{SameShape, Shape, StaticShape};
use crate::tensor::RawTensor;
use crate::{Bundle, Float, Operand, Tensor};

/// A tensor that training changes.
///
/// It dereferences to its [`Tensor`], which is [tracked](Tensor::tracked) unless it is
/// [frozen](crate::nn::ModuleExt::freeze). It stays the same parameter, to [`Gradients`](crate::Gradients) and optimisers, when its values change.
///
/// A cloned *model* has parameters of its own, with gradients of their own. But `param.clone()` is
/// [this same parameter](Self::clone) as a tensor, so that using it in `forward` trains it. If `forward` uses
/// a copy in another way, as by cloning an `Option<Param>` or a layer, the optimiser's step is refused.
#[doc(alias = "Parameter")]
pub struct Param<S, E = f32> {
    tensor: Tensor<S, E>,
    pub(crate) provenance: Provenance,
}

impl<S: Shape, E: Float> Param<S, E> {
    /// A new parameter that starts with `values`.
    #[track_caller]
    pub fn new(values: Tensor<S, E>) -> Self {
        let array = &values.raw().array;
        Self::stored_in(&values, &array.layout.order())
    }

    #[track_caller]
    pub(crate) fn stored_in(values: &Tensor<S, E>, order: &[usize]) -> Self {
        let array = match values.raw().read("Param::new") {
            repeated if is_blank() && repeated.layout.is_repeated() => repeated.clone(),
            array => or_panic(array.arranged(order)),
        };
        let provenance = Provenance::new(order.iter().copied().collect());
        Self { tensor: Tensor::from_raw(RawTensor::from(array).into_leaf()), provenance }
    }

    /// A new parameter whose `values` were drawn at random.
    pub(crate) fn drawn(values: Tensor<S, E>) -> Self {
        let mut param = Self::new(values);
        param.provenance.is_drawn = true;
        param
    }

    /// The parameter as an owned tensor, whose gradient is the parameter's. This does not copy.
    ///
    /// For a separate parameter with the same values, call `Clone::clone(&param)`, as derives do.
    #[expect(clippy::should_implement_trait, reason = "it hides the trait's method on purpose")]
    pub fn clone(&self) -> Tensor<S, E> {
        self.tensor.clone()
    }

    /// Replaces its values. Tensors that were computed from the old ones do not change.
    ///
    /// # Panics
    /// If a `Dyn` size would change.
    #[track_caller]
    pub fn set(&mut self, values: Tensor<S, E>) {
        assert_eq!(self.sizes(), values.sizes(), "Param::set: the shape must stay the same");
        self.tensor.raw_mut().array =
            or_panic(values.raw().read("Param::set").arranged(&self.provenance.order));
        self.provenance.is_drawn = false;
    }
}

/// Uniform in ±1/√`fan_in`: PyTorch's default for the weights and biases of most layers.
pub(crate) fn fan_in_uniform<S: StaticShape, E: Float>(
    fan_in: usize,
    rng: &mut (impl Rng + ?Sized),
) -> Tensor<S, E> {
    uniform(if fan_in == 0 { 0.0 } else { (fan_in as f64).sqrt().recip() }, rng)
}

/// Uniform in ±`bound`.
pub(crate) fn uniform<S: StaticShape, E: Float>(
    bound: f64,
    rng: &mut (impl Rng + ?Sized),
) -> Tensor<S, E> {
    spread(Tensor::rand(rng), bound)
}

/// From numbers between 0 and 1 to numbers in ±`bound`.
pub(crate) fn spread<S: Shape, E: Float>(unit: Tensor<S, E>, bound: f64) -> Tensor<S, E> {
    if is_blank() && unit.len() > 1 && unit.raw().array.layout.is_repeated() {
        return unit;
    }
    unit * E::from_f64(2.0 * bound) - E::from_f64(bound)
}

/// No op is likely to ask for a dropped model's memory again.
impl<S, E> Drop for Param<S, E> {
    fn drop(&mut self) {
        self.tensor.raw_mut().array.never_recycle();
    }
}

impl<S, E> Deref for Param<S, E> {
    type Target = Tensor<S, E>;

    fn deref(&self) -> &Tensor<S, E> {
        &self.tensor
    }
}

impl<S: Shape, E: Float> Clone for Param<S, E> {
    fn clone(&self) -> Self {
        let mut copy = Self::stored_in(&self.tensor, &self.provenance.order);
        copy.provenance = self.provenance.of_clone(copy.raw().leaf_id());
        copy.tensor.raw_mut().set_tracked(self.is_tracked());
        copy
    }
}

/// The element type and the shape. For the values, print its tensor.
impl<S, E> Debug for Param<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Param({}{:?})", self.raw().dtype(), self.raw().sizes())
    }
}

impl<S, E> Module for Param<S, E> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.entry(Entry::Param(self.raw(), &self.provenance));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.entry(EntryMut::Param(self.tensor.raw_mut(), &mut self.provenance));
    }

    fn is_layer(&self) -> bool {
        false
    }
}

impl<S, E> IntoRaw for &Param<S, E> {
    fn into_operand(self) -> RawTensor {
        self.raw().clone()
    }
}

impl<S: Shape + SameShape<T>, T: Shape, E> Operand<Tensor<S, E>> for &Param<T, E> {
    type Shape = <S as SameShape<T>>::Common;
    const CHECK: () = <Tensor<T, E> as Operand<Tensor<S, E>>>::CHECK;
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Shape, E: Float, R: Operand<Tensor<S, E>>> std::ops::$operator<R> for &Param<S, E> {
            type Output = Tensor<R::Shape, E>;

            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                std::ops::$operator::$method(&self.tensor, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Shape, E: Float> Leaves for Param<S, E> {
    fn push_leaves(&self, leaves: &mut Vec<RawTensor>) {
        self.tensor.push_leaves(leaves);
    }
}

impl<S: Shape, E: Float> Bundle for Param<S, E> {
    type Owned = Tensor<S, E>;

    fn refill(&self, leaves: &mut dyn Iterator<Item = RawTensor>) -> Tensor<S, E> {
        self.tensor.refill(leaves)
    }
}
