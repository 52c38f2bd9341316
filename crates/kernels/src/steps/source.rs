//! Steps as Rust expressions.

use super::{Frame, StridedIndex};

pub trait Source {
    /// A constant expression for this value, where this module's parent is named `rt`.
    fn source(&self) -> String;
}

/// On one line if that is short, and else with a line for each of `items`.
pub fn listed([open, close]: [&str; 2], items: &[String]) -> String {
    let line = items.join(", ");
    if line.len() <= 80 && !line.contains('\n') {
        return format!("{open}{line}{close}");
    }
    let lines: String =
        items.iter().map(|item| format!("    {},\n", item.replace('\n', "\n    "))).collect();
    format!("{}\n{lines}{}", open.trim_end(), close.trim_start())
}

pub fn of_struct(name: &str, fields: &[(&str, &dyn Source)]) -> String {
    let fields: Vec<_> =
        fields.iter().map(|(field, value)| format!("{field}: {}", value.source())).collect();
    listed([&format!("rt::{name} {{ "), " }"], &fields)
}

macro_rules! as_debug {
    ($($type:ty),*) => {$(
        impl Source for $type {
            fn source(&self) -> String {
                format!("{self:?}")
            }
        }
    )*};
}
// An `f64` is a setting of training, and so is finite.
as_debug!(usize, isize, bool, f64, &str);

/// These come from scales and weights, and not from shapes. Their suffixes let a file of replaceable weights take them over.
macro_rules! with_suffix {
    ($($type:ty),*) => {$(
        impl Source for $type {
            fn source(&self) -> String {
                format!("{self}_{}", stringify!($type))
            }
        }
    )*};
}
with_suffix!(u8, i8, i16, u32, i32, i64);

impl Source for f32 {
    fn source(&self) -> String {
        match self.is_finite() {
            true => format!("{self:?}_f32"),
            false => format!("f32::from_bits({:#x})", self.to_bits()),
        }
    }
}

impl<T: Source> Source for [T] {
    fn source(&self) -> String {
        listed(["[", "]"], &self.iter().map(T::source).collect::<Vec<_>>())
    }
}

impl<T: Source, const N: usize> Source for [T; N] {
    fn source(&self) -> String {
        self.as_slice().source()
    }
}

impl Source for Frame {
    fn source(&self) -> String {
        let (borders, surround) = (self.borders().source(), self.surround.source());
        format!("rt::Frame::new(&{borders}, {}, {surround})", self.inner)
    }
}

impl Source for StridedIndex {
    fn source(&self) -> String {
        let loops: Vec<_> = self.loops().iter().filter(|(count, _)| *count != 1).collect();
        format!("rt::StridedIndex::new(&{loops:?})")
    }
}
