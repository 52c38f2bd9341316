//! The random streams of a whole model.

use rand::Rng;

use super::state_dict;
use super::stream::Stream;
use super::visit::{Entry, EntryMut, visit, visit_mut};
use crate::io::StateDict;
use crate::nn::{Init, Module};
use crate::{Result, Tensor};

/// Seeds every stream anew or, if `only_loaded`, those that no generator of the user's has seeded.
pub fn seed(module: &mut (impl Module + ?Sized), only_loaded: bool, rng: &mut (impl Rng + ?Sized)) {
    visit_mut(module, |_, entry| match entry {
        EntryMut::Stream(stream) if stream.awaits_seed || !only_loaded => {
            *stream = Stream::init(rng)
        }
        _ => {}
    });
}

/// The streams are numbered in the order of the fields. Their keys would hold the names of private ones.
pub fn streams(module: &(impl Module + ?Sized)) -> StateDict {
    let mut streams = StateDict::new();
    visit(module, |_, entry| {
        if let Entry::Stream(stream) = entry {
            streams.insert(
                format!("stream{}", streams.len()),
                Tensor::from(stream.position().map(u64::cast_signed)),
            );
        }
    });
    streams
}

pub fn set_streams(module: &mut (impl Module + ?Sized), given: &StateDict) -> Result<()> {
    state_dict::compare(&streams(module), given).into_result()?;
    let position = |index| {
        Ok(given
            .get::<i64>(&format!("stream{index}"))?
            .typed::<(crate::Const<2>,)>()?
            .to_array()
            .map(i64::cast_unsigned))
    };
    let mut positions = (0..given.len()).map(position).collect::<Result<Vec<_>>>()?.into_iter();
    visit_mut(module, |_, entry| {
        if let EntryMut::Stream(stream) = entry {
            *stream = Stream::at(
                positions.next().expect("`visit` and `visit_mut` name the same children"),
            );
        }
    });
    Ok(())
}

/// Gives `to` the streams of `from`, to go on with the same keys.
pub fn copy(from: &(impl Module + ?Sized), to: &mut dyn Module) -> Result<()> {
    set_streams(to, &streams(from))?;
    let mut awaiting = Vec::new();
    visit(from, |_, entry| {
        if let Entry::Stream(stream) = entry {
            awaiting.push(stream.awaits_seed);
        }
    });
    let mut awaiting = awaiting.into_iter();
    visit_mut(to, |_, entry| {
        if let EntryMut::Stream(stream) = entry {
            stream.awaits_seed = awaiting.next() == Some(true);
        }
    });
    Ok(())
}
