//! State that is saved with a model but not trained.

use std::cell::RefCell;
use std::fmt::{self, Debug};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::visit::{Entry, EntryMut};
use crate::nn::{Module, Visitor, VisitorMut};
use crate::shape::Shape;
use crate::tensor::trace;
use crate::{Element, Tensor, no_grad};

/// A tensor that is saved with a model, and that `forward` may change: running statistics, say.
///
/// It has no gradient. A clone changes on its own.
pub struct Buffer<S, E = f32> {
    /// It is locked only to be cloned or replaced.
    tensor: Mutex<Tensor<S, E>>,
    /// Held for the whole of an update.
    updating: Mutex<()>,
    flags: BufferFlags,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct BufferFlags {
    pub is_frozen: bool,
    /// Whether it was loaded, and no mode has been chosen for its layer since.
    pub awaits_mode: bool,
    /// Whether a training step of its model is being traced.
    pub is_planned: bool,
}

thread_local! {
    /// The addresses of the buffers that this thread is updating.
    static UPDATING: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// A thread's turn to update a buffer.
struct Turn<'a>(#[expect(dead_code, reason = "it is held")] MutexGuard<'a, ()>);

impl<'a> Turn<'a> {
    #[track_caller]
    fn take(lock: &'a Mutex<()>) -> Self {
        let address = std::ptr::from_ref(lock).addr();
        assert!(
            !UPDATING.with_borrow(|own| own.contains(&address)),
            "Buffer::update: this thread is already updating that buffer, and would wait for itself"
        );
        let turn = Self(lock.lock().unwrap_or_else(PoisonError::into_inner));
        UPDATING.with_borrow_mut(|own| own.push(address));
        turn
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        UPDATING.with_borrow_mut(Vec::pop);
    }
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

    /// Whether [`freeze`](crate::nn::ModuleExt::freeze) chose it. A layer that learns by updating it should then stop.
    pub fn is_frozen(&self) -> bool {
        self.flags.is_frozen
    }
}

impl<S: Shape, E: Element> Buffer<S, E> {
    /// A new buffer that starts with `values`.
    pub fn new(values: Tensor<S, E>) -> Self {
        Self {
            tensor: Mutex::new(values.detach()),
            updating: Mutex::new(()),
            flags: BufferFlags::default(),
        }
    }

    /// Replaces its values.
    pub fn set(&self, values: Tensor<S, E>) {
        self.update(|_| values);
    }

    /// Replaces its values with `change` of them. Other threads' updates wait meanwhile.
    ///
    /// # Panics
    /// If `change` updates this buffer itself.
    #[track_caller]
    pub fn update(&self, change: impl FnOnce(Tensor<S, E>) -> Tensor<S, E>) {
        let _turn = Turn::take(&self.updating);
        let new = no_grad(|| change(self.get())).detach();
        // Compiling a plan then fails, and leaves the model as it was.
        let reason = match trace::is_training() {
            true => {
                "changes a model that is not the trainer's; if that is in training mode, call `eval()` on it first"
            }
            false => "changes the model, which a plan cannot; keep that tensor in a `State`",
        };
        if (self.flags.is_planned && trace::is_training())
            || !trace::forbid("Buffer::update", reason, Some(new.raw()))
        {
            *self.lock() = new;
        }
    }
}

impl<S, E> Clone for Buffer<S, E> {
    fn clone(&self) -> Self {
        Self { tensor: Mutex::new(self.get()), updating: Mutex::new(()), flags: self.flags }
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
        visitor.entry(Entry::Buffer(self.get().raw(), self.flags));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        let tensor = self.tensor.get_mut().unwrap_or_else(PoisonError::into_inner);
        visitor.entry(EntryMut::Buffer(tensor.raw_mut(), &mut self.flags));
    }

    fn is_layer(&self) -> bool {
        false
    }
}
