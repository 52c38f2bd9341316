//! What a model holds besides its weights: each layer's mode and random stream.

use super::stream::Stream;
use super::visit::{Entry, EntryMut, visit, visit_mut};
use super::{Mode, Module, state};
use crate::io::StateDict;
use crate::{Result, Tensor};

pub fn modes(module: &(impl Module + ?Sized)) -> Vec<Mode> {
    let mut modes = Vec::new();
    visit(module, |_, entry| {
        if let Entry::Mode(mode) = entry {
            modes.push(mode);
        }
    });
    modes
}

pub fn set_modes(module: &mut (impl Module + ?Sized), modes: &[Mode]) {
    let mut modes = modes.iter();
    visit_mut(module, |_, entry| {
        if let EntryMut::Mode(mode) = entry {
            *mode = *modes.next().unwrap_or(mode);
        }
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
    state::compare(&streams(module), given).into_result()?;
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
