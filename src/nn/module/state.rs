//! What a model carries from one call of `forward` to the next.

use std::any::Any;
use std::fmt::{self, Debug};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rand::Rng;

use super::carried::Carried;
use super::visit::EntryMut;
use crate::nn::{Init, Module, Visitor, VisitorMut};
use crate::shape::{Shape, StaticShape};
use crate::tensor::trace::{self, StateKey};
use crate::tensor::{Array, RawTensor};
use crate::{Element, Tensor};

/// A tensor that `forward` reads and replaces: a recurrent layer's memory, a filter's history, a cache.
///
/// In a [`Plan`](crate::plan::Plan) it lives in the plan and is updated in place, and emitted code has a `State` for
/// each stream. The model's own is then left alone. Called eagerly, `forward` changes the model's own in the same way.
///
/// ```
/// use shapewise::prelude::*;
///
/// let total = State::new(Tensor::<s![2]>::zeros());
/// let running_sum = |x: Tensor<s![2]>| {
///     total.set(total.get() + x);
///     total.get()
/// };
/// let mut plan = Plan::from_fn(running_sum, Tensor::zeros())?;
/// plan.run(&[1.0, 2.0])?;
/// assert_eq!(plan.run(&[1.0, 2.0])?.as_slice(), [2.0, 4.0]);
/// plan.reset();
/// assert_eq!(plan.state(&total)?.as_slice(), [0.0, 0.0]);
/// # Ok::<(), shapewise::Error>(())
/// ```
///
/// It is not saved with the weights. As a field of a derived module it starts as zeros, and `#[module(name = "hidden")]`
/// names it. A clone is a state of its own.
///
/// It keeps no history, so a stream of any length takes no more memory. A gradient that would have to flow through it is
/// refused: [`detach`](Self::detach) or [`reset`](Self::reset) it between steps of training.
pub struct State<S, E = f32> {
    key: StateKey,
    initial: Array,
    /// It is locked only to be cloned or replaced.
    current: Mutex<Tensor<S, E>>,
}

impl<S, E> State<S, E> {
    fn lock(&self) -> MutexGuard<'_, Tensor<S, E>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives it a name in plans and in emitted code. It is `state` otherwise. States that share a name get a number after it.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.key.name = name.into();
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.key.name
    }

    pub(crate) fn id(&self) -> u64 {
        self.key.id
    }
}

impl<S: Shape, E: Element> State<S, E> {
    /// A state that starts as `initial`, and goes back to that on a reset.
    pub fn new(initial: Tensor<S, E>) -> Self {
        let initial = initial.raw().read("State::new").clone();
        let current = Mutex::new(Tensor::from_raw(initial.clone().into()));
        Self { key: StateKey::new("state".to_owned()), initial, current }
    }

    /// What it holds now. This does not copy.
    pub fn get(&self) -> Tensor<S, E> {
        trace::state(&self.key, &self.initial, None)
            .map_or_else(|| self.lock().clone(), Tensor::from_raw)
    }

    /// Replaces what it holds.
    ///
    /// # Panics
    /// If a `Dyn` size would change.
    #[track_caller]
    pub fn set(&self, values: Tensor<S, E>) {
        let (old, new) = (self.initial.sizes(), values.raw().sizes());
        if old != new {
            crate::error::or_panic(Err(crate::Error::op(
                "State::set",
                &[],
                format!("the shape must stay {old:?}, and not become {new:?}"),
            )))
        }
        if trace::state(&self.key, &self.initial, Some(values.raw())).is_none()
            && !trace::forbid("State::set", trace::ON_ANOTHER_THREAD, Some(values.raw()))
        {
            *self.lock() = Tensor::from_raw(values.into_raw().without_history(CARRIES_NO_GRADIENT));
        }
    }

    /// Replaces what it holds by what `change` makes of that, which it may overwrite. If that fails, the state is reset.
    pub(crate) fn update(
        &self,
        change: impl FnOnce(RawTensor) -> crate::Result<RawTensor>,
    ) -> crate::Result<()> {
        let old = self.get().into_raw();
        self.reset();
        change(old).map(|new| self.set(Tensor::from_raw(new)))
    }

    /// Gives it its initial value again.
    pub fn reset(&self) {
        self.set(Tensor::from_raw(RawTensor::from(self.initial.clone())));
    }

    /// Lets gradients stop at what it holds now, as in truncated backpropagation through time.
    pub fn detach(&self) {
        self.set(self.get().detach());
    }
}

const CARRIES_NO_GRADIENT: &str = "a gradient would have to flow through a `State`, which keeps no history; call its `detach` or `reset` between steps, or carry the tensor by hand to train through time";

impl<S, E> Clone for State<S, E> {
    fn clone(&self) -> Self {
        Self {
            key: StateKey::new(self.key.name.clone()),
            initial: self.initial.clone(),
            current: Mutex::new(self.lock().clone()),
        }
    }
}

/// Zeros.
impl<S: StaticShape, E: Element> Default for State<S, E> {
    fn default() -> Self {
        Self::new(Tensor::zeros())
    }
}

/// Its name, element type and shape. For the values, print its tensor.
impl<S, E> Debug for State<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "State({:?}, {}{:?})", self.key.name, self.initial.dtype(), self.initial.sizes())
    }
}

/// What [`cast_to`](crate::nn::ModuleExt::cast_to) carries over: the name, and the initial and current values.
#[derive(Clone)]
struct Contents(String, [Array; 2]);

struct Receiver<'a, S, E>(&'a mut State<S, E>);

impl<S, E> State<S, E> {
    fn contents(&self) -> Contents {
        Contents(self.key.name.clone(), [self.initial.clone(), self.lock().raw().array.clone()])
    }
}

impl<S: Shape, E: Element> Carried for Receiver<'_, S, E> {
    fn copy(&self) -> Box<dyn Any> {
        Box::new(self.0.contents())
    }

    fn replace(&mut self, value: Box<dyn Any>) -> bool {
        let Ok(Contents(name, arrays)) = value.downcast().map(|contents| *contents) else {
            return false;
        };
        let [Ok(initial), Ok(current)] = arrays.map(|array| array.converted(E::DTYPE)) else {
            return false;
        };
        let fits = S::from_sizes(&initial.sizes()).is_some();
        if fits {
            (self.0.key.name, self.0.initial) = (name, initial);
            *self.0.lock() = Tensor::from_raw(current.into());
        }
        fits
    }
}

impl<S: Shape, E: Element> Module for State<S, E> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.setting("state", &self.contents());
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.entry(EntryMut::Setting("state", Some(&mut Receiver(self))));
    }

    fn is_layer(&self) -> bool {
        false
    }
}

impl<S: StaticShape, E: Element> Init for State<S, E> {
    fn init<R: Rng + ?Sized>(_: &mut R) -> Self {
        Self::default()
    }
}
