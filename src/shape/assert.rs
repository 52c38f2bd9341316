//! Checks that run in `const` blocks, for what trait bounds cannot express.
//!
//! They need no where-clause in generic code, but fire in `cargo build`, unless a macro puts them in the user's own function.
#![cfg_attr(not(feature = "std"), allow(dead_code, reason = "tensors are the main user"))]

use super::Shape;
use super::named::position;

pub type Sizes<'a> = &'a [Option<usize>];

/// Text with numbers in it, since `format!` does not work at compile time.
pub struct Message {
    bytes: [u8; 1024],
    len: usize,
}

impl Message {
    pub const fn new(text: &str) -> Self {
        Self { bytes: [0; 1024], len: 0 }.text(text)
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

    pub const fn shape(self, sizes: Sizes) -> Self {
        self.axes(sizes, &[None; super::MAX_RANK])
    }

    pub const fn named<S: Shape>(self) -> Self {
        self.axes(S::SIZES, S::NAMES)
    }

    const fn axes(mut self, sizes: Sizes, names: &[Option<&str>]) -> Self {
        self = self.text("[");
        let mut axis = 0;
        while axis < sizes.len() {
            self = self.text(if axis == 0 { "" } else { ", " });
            self = match (names[axis], sizes[axis]) {
                (Some(name), Some(size)) => self.text(name).text(" = ").size(size),
                (Some(name), None) => self.text(name),
                (None, Some(size)) => self.size(size),
                (None, None) => self.text("Dyn"),
            };
            axis += 1;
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
pub const fn count(mut sizes: Sizes) -> (usize, usize) {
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

pub const fn differ(a: Option<usize>, b: Option<usize>) -> bool {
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
pub const fn inferable(sizes: Sizes, instead: &str) {
    if count(sizes).1 > 1 {
        let message = Message::new("cannot work out more than one `Dyn` size in ").shape(sizes);
        message.text(": give the sizes to `").text(instead).text("`").fail();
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
pub const fn labeled<S: Shape, Positions: Shape, L: Shape>() {
    let (scores, labels) = (S::SIZES, L::SIZES);
    same_shape(Positions::SIZES, labels);
    let doubt = match (scores, labels) {
        _ if matches!(names_say_axis_1::<S, L>(), Some(true)) => return,
        _ if names_say_axis_1::<S, L>().is_some() => " have an axis of the labels there",
        ([_, None, .., Some(_)], [.., None]) => " seem to end in them",
        ([_, Some(classes), .., Some(last)], _)
            if *classes == *last && *last > 1 && fits_start(scores, labels) =>
        {
            " could as well end in them"
        }
        _ => return,
    };
    Message::new("the classes must be on axis 1, but the scores ")
        .named::<S>()
        .text(doubt)
        .text(": name their axis, with `.with_class_axis::<-1>()` or `::<1>()` on the loss, or use `cross_entropy_last`")
        .fail();
}

/// Whether the classes of the scores `S` are on axis 1, if names tell: the labels `L` have every other axis.
pub const fn names_say_axis_1<S: Shape, L: Shape>() -> Option<bool> {
    match S::NAMES {
        [_, Some(second), _, ..] => Some(position(L::NAMES, second, 0).is_none()),
        [_, _, .., Some(last)] if position(L::NAMES, last, 0).is_some() => Some(true),
        _ => None,
    }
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
