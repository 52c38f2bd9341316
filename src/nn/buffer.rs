//! State that is saved with a model but not trained.

use std::fmt::{self, Debug};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::visit::{Entry, EntryMut};
use super::{Module, Visitor, VisitorMut};
use crate::shape::Shape;
use crate::tensor::trace;
use crate::{Element, Tensor, no_grad};

/// A tensor that is saved with a model, and that `forward` may change: running statistics, say.
///
/// It has no gradient. A clone changes on its own.
pub struct Buffer<S, E = f32> {
    tensor: Mutex<Tensor<S, E>>,
}

impl<S, E> Buffer<S, E> {
    /// The tensor is replaced whole, so a panic under the lock cannot have harmed it.
    fn lock(&self) -> MutexGuard<'_, Tensor<S, E>> {
        self.tensor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its current values. This does not copy.
    pub fn get(&self) -> Tensor<S, E> {
        self.lock().clone()
    }
}

impl<S: Shape, E: Element> Buffer<S, E> {
    /// A new buffer that starts with `values`.
    pub fn new(values: Tensor<S, E>) -> Self {
        Self { tensor: Mutex::new(values.detach()) }
    }

    /// Replaces its values.
    pub fn set(&self, values: Tensor<S, E>) {
        self.update(|_| values);
    }

    /// Replaces its values with `change` of them. Other threads wait meanwhile, so `change` must
    /// not use this buffer itself.
    pub fn update(&self, change: impl FnOnce(Tensor<S, E>) -> Tensor<S, E>) {
        let mut tensor = self.lock();
        let new = no_grad(|| change(tensor.clone())).detach();
        // Compiling a plan then fails, and leaves the model as it was.
        if !trace::forbid(
            "Buffer::update",
            "changes the model, which a plan cannot; return the state instead",
            Some(new.raw()),
        ) {
            *tensor = new;
        }
    }
}

impl<S, E> Clone for Buffer<S, E> {
    fn clone(&self) -> Self {
        Self { tensor: Mutex::new(self.get()) }
    }
}

/// The element type and the shape. For the values, print its tensor.
impl<S, E> Debug for Buffer<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tensor = self.get();
        write!(f, "Buffer({}{:?})", tensor.raw().dtype(), tensor.raw().sizes())
    }
}

impl<S, E> Module for Buffer<S, E> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.entry(Entry::Buffer(self.get().raw()));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        let tensor = self.tensor.get_mut().unwrap_or_else(PoisonError::into_inner);
        visitor.entry(EntryMut::Buffer(tensor.raw_mut()));
    }

    fn is_layer(&self) -> bool {
        false
    }
}
