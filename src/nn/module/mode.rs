//! Training and eval mode, and the state of a loaded model, for which neither has been chosen.
//!
//! Such a model predicts. A trainer puts it in training mode, and an optimiser refuses it if that mode
//! would have made a difference.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rand::Rng;

use super::visit::{Entry, EntryMut, visit, visit_mut};
use crate::nn::{Init, Module, Visitor, VisitorMut};
use crate::tensor::is_recording;

/// Whether a layer is training or predicting.
///
/// A layer of your own that must know has a field of this type, which `train` and `eval` set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Dropout drops, and batch norm uses and learns the batch's statistics.
    #[default]
    Train,
    /// Dropout does nothing, and batch norm uses the statistics that it has learnt.
    Eval,
}

/// The mode of one of this crate's layers.
#[derive(Debug)]
pub(crate) struct LayerMode {
    chosen: Option<Mode>,
    /// Whether the layer has run for gradients with no mode chosen.
    was_missed: AtomicBool,
}

impl LayerMode {
    fn new(chosen: Option<Mode>) -> Self {
        Self { chosen, was_missed: AtomicBool::new(false) }
    }

    /// A layer asks this only if the answer changes its result.
    pub fn is_training(&self) -> bool {
        if self.chosen.is_none() && is_recording() {
            self.was_missed.store(true, Relaxed);
        }
        self.chosen == Some(Mode::Train)
    }
}

impl Clone for LayerMode {
    fn clone(&self) -> Self {
        Self::new(self.chosen)
    }
}

macro_rules! modules {
    ($($name:ident: |$own:ident| $entry:expr, $training:expr;)*) => {$(
        impl Module for $name {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                let $own = self;
                visitor.entry(Entry::$name($entry));
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                visitor.entry(EntryMut::$name(self));
            }

            fn is_layer(&self) -> bool {
                false
            }
        }

        impl Init for $name {
            fn init<R: Rng + ?Sized>(_: &mut R) -> Self {
                $training
            }
        }
    )*};
}

modules! {
    Mode: |own| *own, Self::Train;
    LayerMode: |own| own, Self::new(Some(Mode::Train));
}

/// What an entry knows of its layer's mode, if anything: the mode, or `None` if none is chosen. A user's
/// [`Mode`] has no room for that, so parameters and buffers keep it too.
fn choice(entry: &Entry<'_>) -> Option<Option<Mode>> {
    match *entry {
        Entry::Mode(mode) => Some(Some(mode)),
        Entry::LayerMode(mode) => Some(mode.chosen),
        Entry::Param(_, provenance) => Some((!provenance.awaits_mode).then_some(Mode::Train)),
        Entry::Buffer(_, flags) => Some((!flags.awaits_mode).then_some(Mode::Train)),
        _ => None,
    }
}

/// Each [`choice`] in `module`, for [`choose`].
pub(crate) fn choices(module: &(impl Module + ?Sized)) -> Vec<Option<Mode>> {
    let mut all = Vec::new();
    visit(module, |_, entry| all.extend(choice(&entry)));
    all
}

pub(crate) fn choose(
    module: &mut (impl Module + ?Sized),
    choices: impl IntoIterator<Item = Option<Mode>>,
) {
    let mut choices = choices.into_iter();
    let mut next = || choices.next().flatten();
    visit_mut(module, |_, entry| match entry {
        EntryMut::Mode(mode) => *mode = next().unwrap_or(Mode::Eval),
        EntryMut::LayerMode(mode) => *mode = LayerMode::new(next()),
        EntryMut::Param(_, provenance) => provenance.awaits_mode = next().is_none(),
        EntryMut::Buffer(_, flags) => flags.awaits_mode = next().is_none(),
        _ => {}
    });
}

/// Runs `code` with `module` in eval mode. Each layer then gets its own mode back, on a panic too.
pub(crate) fn in_eval<M: Module, R>(module: &mut M, code: impl FnOnce(&mut M) -> R) -> R {
    struct Restore<'a, M: Module>(Vec<Option<Mode>>, &'a mut M);
    impl<M: Module> Drop for Restore<'_, M> {
        fn drop(&mut self) {
            choose(self.1, self.0.drain(..));
        }
    }
    let restore = Restore(choices(module), module);
    restore.1.eval();
    code(restore.1)
}

/// The positions among the [`choices`], and the keys, of the users' modes that only `load` has set. Each
/// goes by the other entries of the innermost layer that has some.
fn unchosen_user_modes(module: &dyn Module) -> Vec<(usize, String)> {
    let (mut modes, mut others, mut position) = (Vec::new(), Vec::new(), 0);
    visit(module, |key, entry| {
        let Some(choice) = choice(&entry) else { return };
        match entry {
            Entry::Mode(Mode::Eval) => modes.push((position, key.to_owned())),
            Entry::Mode(Mode::Train) => {}
            _ => others.push((format!("{key}."), choice.is_none())),
        }
        position += 1;
    });
    modes.retain(|(_, key)| {
        let key = format!("{key}.");
        let layers = key.rmatch_indices('.').map(|(dot, _)| &key[..=dot]).chain([""]);
        let mut answers = layers.filter_map(|layer| {
            others.iter().filter(|(other, _)| other.starts_with(layer)).map(|other| other.1).max()
        });
        answers.next() == Some(true)
    });
    modes
}

/// Puts each layer for which no mode has been chosen in training mode.
pub(crate) fn train_unless_chosen(module: &mut dyn Module) {
    let mut choices = choices(module);
    if choices.contains(&None) {
        unchosen_user_modes(module).into_iter().for_each(|(position, _)| choices[position] = None);
        choose(module, choices.into_iter().map(|choice| choice.or(Some(Mode::Train))));
    }
}

/// The key of a layer that may have predicted, for want of a chosen mode, when it was meant to train.
pub(crate) fn missed_choice(module: &dyn Module) -> Option<String> {
    let (mut missed, mut was_loaded, mut has_user_modes) = (None, false, false);
    visit(module, |key, entry| {
        was_loaded |= choice(&entry) == Some(None);
        match entry {
            Entry::LayerMode(mode) if mode.was_missed.load(Relaxed) => {
                missed.get_or_insert_with(|| key.to_owned());
            }
            Entry::Mode(_) => has_user_modes = true,
            _ => {}
        }
    });
    if missed.is_none() && was_loaded && has_user_modes {
        return unchosen_user_modes(module).into_iter().next().map(|(_, key)| key);
    }
    missed
}
