//! Checks that run in `const` blocks, for what trait bounds cannot express.
//!
//! They need no where-clause in generic code, but fire in `cargo build`, not in `cargo check`.
#![cfg_attr(not(feature = "std"), allow(dead_code, reason = "tensors are the main user"))]

type Sizes<'a> = &'a [Option<usize>];

/// Text with numbers in it, since `format!` does not work at compile time.
pub struct Message {
    bytes: [u8; 512],
    len: usize,
}

impl Message {
    pub const fn new(text: &str) -> Self {
        Self { bytes: [0; 512], len: 0 }.text(text)
    }

    const fn byte(mut self, byte: u8) -> Self {
        self.bytes[self.len] = byte;
        self.len += 1;
        self
    }

    pub const fn text(mut self, text: &str) -> Self {
        let mut rest = text.as_bytes();
        while let [first, tail @ ..] = rest {
            self = self.byte(*first);
            rest = tail;
        }
        self
    }

    pub const fn size(self, size: usize) -> Self {
        let leading = if size >= 10 { self.size(size / 10) } else { self };
        leading.byte(b'0' + (size % 10) as u8)
    }

    const fn shape(mut self, mut sizes: Sizes) -> Self {
        self = self.text("[");
        while let [first, rest @ ..] = sizes {
            self = match first {
                Some(size) => self.size(*size),
                None => self.text("Dyn"),
            };
            self = self.text(if rest.is_empty() { "" } else { ", " });
            sizes = rest;
        }
        self.text("]")
    }

    #[track_caller]
    pub const fn fail(&self) -> ! {
        match core::str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => panic!("{}", text),
            Err(_) => panic!("a message is made of whole strings"),
        }
    }
}

/// The product of the static sizes, and the number of other axes.
const fn count(mut sizes: Sizes) -> (usize, usize) {
    let (mut product, mut unknown) = (1_usize, 0);
    while let [first, rest @ ..] = sizes {
        match first {
            Some(size) => product = product.saturating_mul(*size),
            None => unknown += 1,
        }
        sizes = rest;
    }
    (product, unknown)
}

const fn differ(a: Option<usize>, b: Option<usize>) -> bool {
    matches!((a, b), (Some(a), Some(b)) if a != b)
}

#[track_caller]
pub const fn same_size(a: Option<usize>, b: Option<usize>) {
    if let (Some(a), Some(b)) = (a, b)
        && a != b
    {
        Message::new("the sizes ").size(a).text(" and ").size(b).text(" must be equal here").fail();
    }
}

#[track_caller]
pub const fn same_shape(a: Sizes, b: Sizes) {
    let mut same = a.len() == b.len();
    let mut axis = 0;
    while same && axis < a.len() {
        same = !differ(a[axis], b[axis]);
        axis += 1;
    }
    if !same {
        Message::new("the shapes ")
            .shape(a)
            .text(" and ")
            .shape(b)
            .text(" must be equal here")
            .fail();
    }
}

#[track_caller]
pub const fn reshapes(from: Sizes, to: Sizes) {
    let message = Message::new("cannot reshape ").shape(from).text(" into ").shape(to).text(": ");
    match (count(from), count(to)) {
        ((have, 0), (want, 0)) if have != want => {
            message.size(have).text(" elements are not ").size(want).fail()
        }
        ((have, 0), (part, 1..)) if !have.is_multiple_of(part) => {
            message.size(have).text(" elements are not a multiple of ").size(part).fail()
        }
        _ => {}
    }
}

/// Whether both shapes are `Dyn` on the same axes, and so can have the same sizes there.
const fn keeps_unknowns(from: Sizes, to: Sizes) -> bool {
    let ((have, unknown), (want, wanted)) = (count(from), count(to));
    let mut axis = 0;
    while axis < to.len() {
        if to[axis].is_none() && (axis >= from.len() || from[axis].is_some()) {
            return false;
        }
        axis += 1;
    }
    have == want && unknown == wanted
}

/// Gives `to`, and whether it [keeps the unknowns](keeps_unknowns): each further use of a shape that
/// failed would add a note to the error.
#[track_caller]
pub const fn reshapes_alone<'a>(from: Sizes, to: Sizes<'a>) -> (Sizes<'a>, bool) {
    reshapes(from, to);
    let keeps = keeps_unknowns(from, to);
    if !keeps {
        inferable(to, "reshape_to");
    }
    (to, keeps)
}

#[track_caller]
pub const fn inferable(sizes: Sizes, instead: &str) {
    if count(sizes).1 > 1 {
        let message = Message::new("cannot work out more than one `Dyn` size in ").shape(sizes);
        message.text(": give the sizes to `").text(instead).text("`").fail();
    }
}

#[track_caller]
pub const fn broadcasts(from: Sizes, to: Sizes) {
    let mut fits = from.len() <= to.len();
    let mut back = 1;
    while fits && back <= from.len() {
        let size = from[from.len() - back];
        fits = matches!(size, Some(1)) || !differ(size, to[to.len() - back]);
        back += 1;
    }
    if !fits {
        let message = Message::new("cannot broadcast ").shape(from).text(" to ").shape(to);
        message.text(": counting from the last axis, each size must be equal or 1").fail();
    }
}

#[track_caller]
pub const fn narrows(size: Option<usize>, len: usize) {
    if let Some(size) = size
        && len > size
    {
        Message::new("cannot take ")
            .size(len)
            .text(" items from an axis of size ")
            .size(size)
            .fail();
    }
}

#[track_caller]
pub const fn elementwise(a: Sizes, b: Sizes) {
    if !a.is_empty() && !b.is_empty() {
        same_shape(a, b);
    }
}

/// Also refuses what may be `[batch, steps, classes]`, which would train on the wrong axis
/// whenever there are as many steps as classes.
#[track_caller]
pub const fn labeled(scores: Sizes, positions: Sizes, labels: Sizes) {
    same_shape(positions, labels);
    let doubt = match (scores, labels) {
        ([_, None, .., Some(_)], [.., None]) => " seem to end in them",
        ([_, Some(classes), .., Some(last)], _)
            if *classes == *last && *last > 1 && fits_start(scores, labels) =>
        {
            " could as well end in them"
        }
        _ => return,
    };
    Message::new("the classes must be on axis 1, but the scores ")
        .shape(scores)
        .text(doubt)
        .text(": name their axis, with `.with_class_axis::<-1>()` or `::<1>()` on the loss, or use `cross_entropy_last`")
        .fail();
}

/// Whether no static size of `start` differs from that of `sizes` on the same axis.
const fn fits_start(sizes: Sizes, start: Sizes) -> bool {
    match (sizes, start) {
        ([Some(a), ..], [Some(b), ..]) if *a != *b => false,
        ([_, sizes @ ..], [_, start @ ..]) => fits_start(sizes, start),
        _ => true,
    }
}

#[track_caller]
pub const fn not_empty(sizes: Sizes) {
    if count(sizes).0 == 0 {
        Message::new("cannot resize to ")
            .shape(sizes)
            .text(": each size must be at least 1")
            .fail();
    }
}

#[track_caller]
pub const fn splits(size: Option<usize>, mut parts: Sizes) {
    let (message, mut total) = (Message::new("parts of the sizes ").shape(parts), 0_usize);
    while let [Some(first), rest @ ..] = parts {
        (total, parts) = (total.saturating_add(*first), rest);
    }
    if let (Some(size), []) = (size, parts)
        && size != total
    {
        message.text(" do not add up to an axis of size ").size(size).fail();
    }
}
