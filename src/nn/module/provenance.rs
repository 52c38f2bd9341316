//! What is known of a parameter besides its values.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crate::tensor::{Axes, NodeId};

pub(crate) struct Provenance {
    /// The order in which its layer stores its axes.
    pub order: Axes,
    /// Whether its values are only what `init` drew, and so nobody's work.
    pub is_drawn: bool,
    /// Whether it was loaded, and no mode has been chosen for its layer since.
    pub awaits_mode: bool,
    /// Its own id, if it is a clone.
    clone: Option<NodeId>,
    /// Shared by a parameter and its clones: the id of the clone that was dropped last.
    dropped_clone: Arc<AtomicU64>,
    alive: Arc<()>,
}

impl Provenance {
    pub fn new(order: Axes) -> Self {
        let dropped_clone = Arc::new(AtomicU64::new(NodeId::MAX));
        Self {
            order,
            is_drawn: false,
            awaits_mode: false,
            clone: None,
            dropped_clone,
            alive: Arc::new(()),
        }
    }

    pub fn of_clone(&self, id: Option<NodeId>) -> Self {
        Self {
            clone: id,
            dropped_clone: Arc::clone(&self.dropped_clone),
            alive: Arc::new(()),
            ..*self
        }
    }

    /// If this has a gradient, a clone was used in its place, and nothing is left to train with it.
    pub fn dropped_clone(&self) -> NodeId {
        self.dropped_clone.load(Relaxed)
    }

    /// It dangles once the parameter is gone, whatever tensors of it are left.
    pub fn life(&self) -> Weak<()> {
        Arc::downgrade(&self.alive)
    }
}

impl Drop for Provenance {
    fn drop(&mut self) {
        if let Some(id) = self.clone {
            self.dropped_clone.store(id, Relaxed);
        }
    }
}
