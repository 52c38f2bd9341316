//! Makes sure that one source is right for every value of a model's open sizes.

use shapewise::plan::import::format_error;

use super::sizes::{FIRST, Probe};
use super::{Source, write};
use crate::{Error, Result, onnx};

const SECOND: Probe = [19, 23, 29, 31];
const SMALLEST: usize = 3;
const LARGEST: usize = 1 << 20;

/// The largest prime that is at most `size`, as other numbers may equal one of the model's own sizes.
fn prime(size: usize) -> usize {
    (2..=size).rev().find(|own| (2..=own.isqrt()).all(|factor| own % factor != 0)).unwrap_or(2)
}

/// The largest size, from `least` on, that `works`. It is closely sought only if the model has a bound, and not if memory is one.
fn largest(least: usize, works: impl Fn(usize) -> Result<()>) -> usize {
    let (mut good, mut bad) = (least, None);
    loop {
        let next = prime(bad.map_or(good * 8, |bad: usize| good.midpoint(bad)));
        if next <= good || next > LARGEST {
            return good;
        }
        match works(next) {
            Ok(()) => good = next,
            Err(Error::Unsupported(_)) => bad = Some(next),
            Err(_) => return good,
        }
    }
}

/// The source in which the sizes `names` are named dims.
pub fn source(model: &onnx::Model, names: &[String]) -> Result<Source> {
    let (classes, path) = (model.classes(), model.path());
    let graph = |probe: Probe| {
        names
            .iter()
            .zip(probe)
            .fold(model.clone(), |model, (name, size)| model.with_size(name, size))
            .graph()
    };
    if names.is_empty() {
        return write(&graph(FIRST)?, None, names, &classes, path);
    }
    let refuse = |reason: String| {
        let cure = "give numbers for those that need not stay open, with `--size` or `with_size`";
        Error::Other(format_error(
            path,
            format!("its sizes {names:?} cannot all be named dims; {cure}. {reason}"),
        ))
    };
    if names.len() > FIRST.len() {
        return Err(refuse(format!("At most {} can be.", FIRST.len())));
    }
    let with = |probe: Probe| {
        move |error: Error| refuse(format!("If they are {:?}:\n{error}", &probe[..names.len()]))
    };
    let first = graph(FIRST).map_err(with(FIRST))?;
    let written =
        |probe: Probe, second: &_| write(&first, Some((second, probe)), names, &classes, path);
    let source = graph(SECOND).and_then(|second| written(SECOND, &second)).map_err(with(SECOND))?;
    // A slice or a minimum that stops at a number does one thing below it and another above, so the two ends tell.
    for (at, name) in names.iter().enumerate() {
        let probe =
            |size| std::array::from_fn(|other| if other == at { size } else { SECOND[other] });
        for size in [SMALLEST, largest(SECOND[at], |size| graph(probe(size)).map(drop))] {
            if graph(probe(size)).is_ok_and(|other| {
                !written(probe(size), &other).is_ok_and(|own| own.code == source.code)
            }) {
                return Err(refuse(format!(
                    "It computes something else where {name:?} is {size} than where it is {}.",
                    FIRST[at]
                )));
            }
        }
    }
    Ok(source)
}
