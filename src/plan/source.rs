//! Steps as Rust expressions.

use super::program::{Kernel, kernels};
use crate::runtime::*;

pub trait Source {
    /// A constant expression for this value, where `shapewise::runtime` is named `rt`.
    fn source(&self) -> String;
}

macro_rules! as_debug {
    ($($type:ident $path:literal),*) => {$(
        impl Source for $type {
            fn source(&self) -> String {
                format!("{}{self:?}", $path)
            }
        }
    )*};
}
as_debug!(usize "", isize "", u8 "", i8 "", u32 "", i32 "", bool "", f32 "", str "");
as_debug!(Unary "rt::Unary::", Binary "rt::Binary::", Comparison "rt::Comparison::", Fold "rt::Fold::");
as_debug!(Measure "rt::Measure::", Running "rt::Running::", Cell "rt::Cell::", Clip "rt::Clip::");
as_debug!(Divisor "rt::Divisor::", Filter "rt::Filter::", GridPadding "rt::GridPadding::", Surround "rt::Surround::");

macro_rules! by_fields {
    ($($type:ident { $($field:ident)* })*) => {$(
        impl Source for $type {
            fn source(&self) -> String {
                let fields = [$(format!("{}: {}", stringify!($field), self.$field.source())),*];
                format!("rt::{} {{ {} }}", stringify!($type), fields.join(", "))
            }
        }
    )*};
}

by_fields! {
    Span { kernel stride padding dilation }
    Border { size before after }
    Lookup { size count inner }
    Stack { starts rows columns row_step column_step }
    Regions { input output }
    Sampling { filter padding align_corners }
    Sampler { input axes channels sampling orders }
    Coding { scale zero }
    Rescale { unit weight offset }
    Mean { divisor multiplier shift zero }
}

impl<T: Source> Source for [T] {
    fn source(&self) -> String {
        format!("[{}]", self.iter().map(T::source).collect::<Vec<_>>().join(", "))
    }
}

impl Source for Frame {
    fn source(&self) -> String {
        format!(
            "rt::Frame::new(&{}, {}, {})",
            self.borders().source(),
            self.inner,
            self.surround.source()
        )
    }
}

impl Source for Sequences {
    fn source(&self) -> String {
        format!(
            "rt::Sequences {{ cell: {}, steps: {}, hidden: {} }}",
            self.cell.source(),
            self.steps,
            self.hidden
        )
    }
}

impl Source for Walk {
    fn source(&self) -> String {
        format!(
            "rt::Walk::new(&{:?})",
            self.loops().iter().filter(|(count, _)| *count != 1).collect::<Vec<_>>()
        )
    }
}

impl Source for Geometry {
    fn source(&self) -> String {
        let windows: String = self
            .windows
            .iter()
            .map(|window| format!("            {},\n", window.source()))
            .collect();
        let Self { input, output, .. } = self;
        format!(
            "rt::Geometry {{\n        input: {input:?},\n        output: {output:?},\n        windows: [\n{windows}        ],\n    }}"
        )
    }
}

macro_rules! definitions {
    ($($name:ident { $($field:ident)* })*) => {
        impl Kernel {
            /// Its type and its value, or `None` if it runs only on a host.
            pub fn definition(&self) -> Option<(&'static str, String)> {
                match self {
                    $(Self::$name($name { $($field),* }) => {
                        let fields: &[String] = &[$(format!("\n    {}: {},", stringify!($field), $field.source())),*];
                        let end = if fields.is_empty() { "" } else { "\n" };
                        Some((stringify!($name), format!("rt::{} {{{}{end}}}", stringify!($name), fields.concat())))
                    })*
                    Self::Winograd(..) | Self::Chain(_) | Self::Eager(_) => None,
                }
            }
        }
    };
}
kernels!(definitions);
