//! The checks, in `const` blocks, of reshaping, broadcasting, splitting and renaming a shape `S` to the sizes `T`.
#![cfg_attr(not(feature = "std"), allow(dead_code, reason = "tensors are the only user"))]

use super::assert::{Message, count, differ, inferable};
use super::named::{are_one_name, is_same, position};
use super::{MAX_RANK, Shape};

/// For each axis of a result, an axis of the source.
pub type Sources = [Option<usize>; MAX_RANK];

/// The axes that have a name in both shapes.
const fn shared<S: Shape, T: Shape>() -> Sources {
    let (mut sources, mut taken, mut axis) = ([None; MAX_RANK], 0, T::NAMES.len());
    while axis > 0 {
        axis -= 1;
        if let Some(name) = T::NAMES[axis]
            && let Some(source) = position(S::NAMES, name, taken)
        {
            (sources[axis], taken) = (Some(source), taken | 1 << source);
        }
    }
    sources
}

/// Also refuses to move a named axis, which would mix its items with those of others. It gives those axes.
#[track_caller]
pub const fn reshapes_to<S: Shape, T: Shape>() -> Sources {
    let (from, to, shared) = (S::SIZES, T::SIZES, shared::<S, T>());
    let message =
        Message::new("cannot reshape ").named::<S>().text(" into ").named::<T>().text(": ");
    // The named axes so far: how many are of run-time size, and where the last is.
    let (mut axis, mut unknown, mut last) = (0, 0, 0);
    while axis < to.len() {
        if let (Some(source), Some(name)) = (shared[axis], T::NAMES[axis]) {
            let (before, after) = (count(from.split_at(source).0), count(to.split_at(axis).0));
            if source < last || before.1 == unknown && after.1 == unknown && before.0 != after.0 {
                message
                    .text("that would mix ")
                    .text(name)
                    .text(" with other axes, where `rearrange!` would move it")
                    .fail();
            }
            (last, unknown) =
                (source, unknown + (from[source].is_none() && to[axis].is_none()) as usize);
        }
        axis += 1;
    }
    match (count(from), count(to)) {
        ((have, 0), (want, 0)) if have != want => {
            message.size(have).text(" elements are not ").size(want).fail()
        }
        ((have, 0), (part, 1..)) if !have.is_multiple_of(part) => {
            message.size(have).text(" elements are not a multiple of ").size(part).fail()
        }
        _ => shared,
    }
}

/// Whether both shapes are of run-time size on the same axes, and so can have the same sizes there.
const fn keeps_unknowns<S: Shape, T: Shape>() -> bool {
    let (from, to, mut axis) = (S::SIZES, T::SIZES, 0);
    while axis < to.len() {
        if to[axis].is_none()
            && (axis >= from.len() || from[axis].is_some() || clash(S::NAMES[axis], T::NAMES[axis]))
        {
            return false;
        }
        axis += 1;
    }
    let ((have, unknown), (want, wanted)) = (count(from), count(to));
    have == want && unknown == wanted
}

const fn clash(a: Option<&str>, b: Option<&str>) -> bool {
    matches!((a, b), (Some(a), Some(b)) if !is_same(a, b))
}

/// Where a reshape finds its sizes.
#[derive(Clone, Copy, Debug)]
pub struct Reshaping {
    /// `T::SIZES`: each further use of a shape that failed would add a note to the error.
    pub sizes: &'static [Option<usize>],
    /// The axes that have a name in both shapes.
    pub shared: Sources,
    /// Whether each run-time size is that of the same axis.
    pub keeps_unknowns: bool,
}

/// [`reshapes_to`] for a `T` that is only a type, so that its run-time sizes must follow from `S`.
#[track_caller]
pub const fn reshapes<S: Shape, T: Shape>() -> Reshaping {
    let (shared, keeps_unknowns) = (reshapes_to::<S, T>(), keeps_unknowns::<S, T>());
    // What is left when the names that keep their sizes are taken for 1.
    let (mut left, mut kept, mut axis) = ([Some(1); MAX_RANK], 0, 0);
    while axis < T::SIZES.len() {
        match (T::SIZES[axis], shared[axis]) {
            (None, Some(source)) if S::SIZES[source].is_none() => kept += 1,
            (None, Some(source)) => left[axis] = S::SIZES[source],
            (size, _) => left[axis] = size,
        }
        axis += 1;
    }
    let ((have, unknown), (want, wanted)) = (count(S::SIZES), count(&left));
    if unknown == kept && wanted == 0 && have != want {
        let message = Message::new("cannot reshape ").named::<S>().text(" into ").named::<T>();
        message
            .text(": the fixed sizes multiply to ")
            .size(have)
            .text(" and to ")
            .size(want)
            .fail();
    }
    if !keeps_unknowns && wanted > 1 {
        inferable(T::SIZES, "reshape_to");
    }
    Reshaping { sizes: T::SIZES, shared, keeps_unknowns }
}

#[doc(hidden)]
#[track_caller]
pub const fn broadcasts<S: Shape, T: Shape>() {
    let (from, to) = (S::SIZES, T::SIZES);
    let (mut fits, mut back) = (from.len() <= to.len(), 1);
    while fits && back <= from.len() {
        let (own, other) = (from.len() - back, to.len() - back);
        fits = match ((S::NAMES[own], from[own]), (T::NAMES[other], to[other])) {
            ((None, Some(1)), _) => true,
            ((Some(_), None), (None, Some(_))) | ((None, Some(_)), (Some(_), None)) => false,
            ((name, size), (wanted_name, wanted)) => {
                !clash(name, wanted_name) && !differ(size, wanted)
            }
        };
        back += 1;
    }
    if !fits {
        let message = Message::new("cannot broadcast ").named::<S>().text(" to ").named::<T>();
        message.text(": counting from the last axis, each size must be equal or 1").fail();
    }
}

/// `S` is the one axis that is split.
#[track_caller]
pub const fn splits<S: Shape, T: Shape>() {
    let (mut parts, mut total) = (T::SIZES, 0_usize);
    while let [Some(first), rest @ ..] = parts {
        (total, parts) = (total.saturating_add(*first), rest);
    }
    if let ([Some(size)], []) = (S::SIZES, parts)
        && *size != total
    {
        Message::new("parts of the sizes ")
            .named::<T>()
            .text(" do not add up to an axis of size ")
            .size(*size)
            .fail();
    }
}

/// `S` is one axis, and `T` the size that a pattern gives it.
#[track_caller]
pub const fn matches_pattern<S: Shape, T: Shape>() {
    if let ([Some(size)], [Some(given)]) = (S::SIZES, T::SIZES)
        && *size != *given
    {
        Message::new("this pattern needs an axis of size ")
            .size(*given)
            .text(" where the tensor has ")
            .size(*size)
            .fail();
    }
}

/// `S` is an axis that a pattern splits, and `T` the first and the last of its parts.
#[track_caller]
pub const fn splits_in_order<S: Shape, T: Shape>() {
    let (&[[first, last]], &[outer, inner]) = (S::ENDS, T::NAMES) else { return };
    if let (Some(a), Some(b)) = (first, last)
        && !are_one_name(first, last)
        && (are_one_name(outer, last) || are_one_name(inner, first))
    {
        let message =
            Message::new("this axis was merged with `").text(a).text("` before `").text(b);
        message.text("`, but the pattern splits it in the other order").fail();
    }
}

/// Two names that change places while the elements stay are a transpose left out.
#[track_caller]
pub const fn keeps_order_of_names<S: Shape, T: Shape>() {
    let (from, to) = (S::NAMES, T::NAMES);
    let mut pair = 0;
    while from.len() == to.len() && pair < from.len() * from.len() {
        let (a, b) = (pair / from.len(), pair % from.len());
        if are_one_name(from[a], to[b])
            && are_one_name(from[b], to[a])
            && !are_one_name(from[a], to[a])
        {
            let message = Message::new("`fit` moves no element, so it cannot turn ").named::<S>();
            message.text(" into ").named::<T>().text(": transpose it").fail();
        }
        pair += 1;
    }
}

/// Refuses `[.., batch, steps, heads, width]`: a name of run-time size, and then a plain number.
#[track_caller]
pub const fn heads_before_steps<S: Shape>() {
    if let ([_, .., None, Some(2..), _], [.., Some(_), None, _]) = (S::SIZES, S::NAMES) {
        let message = Message::new("this takes [.., heads, steps, width], but ").named::<S>();
        message
            .text(" seems to have its steps first: transpose it, or give its steps a name")
            .fail();
    }
}
