//! Making a model from weights alone.

use std::path::Path;

use super::mode;
use super::state_dict::{self, Leniency};
use super::visit::{EntryMut, visit_mut};
use crate::Result;
use crate::io::StateDict;
use crate::nn::{Init, Module};
use crate::ops::create::blank::with_blank_draws;
use crate::tensor::without_recycling;

/// An `M` whose parameters, which are about to be replaced, take no memory.
pub fn blank<M: Init>() -> Result<M> {
    let mut module = without_recycling(|| with_blank_draws(|rng| M::init(rng)));
    release(&mut module)?;
    Ok(module)
}

/// Frees what a user's `init` has computed, and marks the streams as having no seed of the user's.
fn release(module: &mut dyn Module) -> Result<()> {
    let mut outcome = Ok(());
    without_recycling(|| {
        visit_mut(module, |_, entry| match entry {
            EntryMut::Param(param, _) => match param.zeros_like() {
                Ok(zeros) => param.array = zeros.array,
                Err(error) => outcome = Err(error),
            },
            EntryMut::Stream(stream) => stream.awaits_seed = true,
            _ => {}
        });
    });
    outcome
}

pub fn build<M: Init>(
    weights: &mut dyn FnMut() -> Result<StateDict>,
    path: Option<&Path>,
) -> Result<M> {
    let mut module = blank::<M>()?;
    state_dict::replace(&mut module, weights()?, &Leniency::default(), path)?;
    module.eval();
    mode::choose(&mut module, std::iter::repeat(None));
    Ok(module)
}
