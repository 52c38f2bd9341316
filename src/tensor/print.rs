//! Printing tensors as PyTorch does.

use std::fmt::{self, Debug, Display, Formatter, Write};

use super::{Array, Axes, DType, DynTensor, RawTensor, Scalar, Tensor};

/// A tensor with more elements shows only the ends of each axis, unless printed with `{:#}`.
const THRESHOLD: usize = 1000;
const EDGE_ITEMS: usize = 3;
const LINE_WIDTH: usize = 80;
const DEFAULT_PRECISION: usize = 4;
const PREFIX: &str = "tensor(";

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Whole,
    Fixed,
    Scientific,
}

struct Printer<'a> {
    array: &'a Array,
    summarise: bool,
    precision: usize,
    style: Style,
    width: usize,
}

impl<'a> Printer<'a> {
    /// Chooses one style and width for all the elements that will be shown.
    fn new(array: &'a Array, summarise: bool, precision: usize) -> Self {
        let mut printer = Self { array, summarise, precision, style: Style::Whole, width: 1 };
        let mut shown = Vec::new();
        printer.collect(Axes::default(), &mut shown);
        shown.retain(|scalar| !matches!(scalar, Scalar::Float(x) if *x == 0.0 || !x.is_finite()));

        let (mut least, mut most, mut whole) = (f64::INFINITY, 0.0_f64, true);
        for scalar in &shown {
            if let Scalar::Float(x) = scalar {
                (least, most, whole) =
                    (least.min(x.abs()), most.max(x.abs()), whole && x.fract() == 0.0);
            }
        }
        printer.style = match whole {
            _ if most / least > 1000.0 || most > 1e8 || least < 1e-4 => Style::Scientific,
            true => Style::Whole,
            false => Style::Fixed,
        };
        printer.width = shown.iter().map(|&scalar| printer.text(scalar).len()).fold(1, usize::max);
        printer
    }

    /// The positions shown along `axis`, with `None` for the gap.
    fn positions(&self, axis: usize) -> Vec<Option<usize>> {
        let size = self.array.sizes()[axis];
        if !self.summarise || size <= 2 * EDGE_ITEMS {
            return (0..size).map(Some).collect();
        }
        (0..EDGE_ITEMS).map(Some).chain([None]).chain((size - EDGE_ITEMS..size).map(Some)).collect()
    }

    fn collect(&self, index: Axes, shown: &mut Vec<Scalar>) {
        if index.len() == self.array.sizes().len() {
            return shown.push(self.array.scalar(&index));
        }
        for position in self.positions(index.len()).into_iter().flatten() {
            self.collect(index.iter().copied().chain([position]).collect(), shown);
        }
    }

    fn text(&self, scalar: Scalar) -> String {
        let precision = self.precision;
        match (scalar, self.style) {
            (Scalar::Int(x), _) if self.array.dtype() == DType::Bool => (x != 0).to_string(),
            (Scalar::Int(x), _) => x.to_string(),
            (Scalar::Float(x), _) if !x.is_finite() => x.to_string().to_lowercase(),
            (Scalar::Float(x), Style::Whole) => format!("{x:.0}."),
            (Scalar::Float(x), Style::Fixed) => format!("{x:.precision$}"),
            (Scalar::Float(x), Style::Scientific) => {
                let text = format!("{x:.precision$e}");
                let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
                format!("{mantissa}e{:+03}", exponent.parse().unwrap_or(0))
            }
        }
    }

    fn write(&self, f: &mut Formatter<'_>, index: Axes) -> fmt::Result {
        let (axis, rank) = (index.len(), self.array.sizes().len());
        if axis == rank {
            return write!(f, "{:>1$}", self.text(self.array.scalar(&index)), self.width);
        }
        let (indent, innermost) = (PREFIX.len() + axis, axis + 1 == rank);
        let per_line =
            if innermost { ((LINE_WIDTH - indent) / (self.width + 2)).max(1) } else { 1 };
        f.write_char('[')?;
        for (count, position) in self.positions(axis).into_iter().enumerate() {
            match count {
                0 => {}
                _ if count % per_line != 0 => f.write_str(", ")?,
                _ => write!(f, ",{}{:indent$} ", "\n".repeat((rank - axis - 1).max(1)), "")?,
            }
            match position {
                Some(position) => {
                    self.write(f, index.iter().copied().chain([position]).collect())?
                }
                None => f.write_str(if innermost { " ..." } else { "..." })?,
            }
        }
        f.write_char(']')
    }
}

impl RawTensor {
    fn print(&self, f: &mut Formatter<'_>, with_type: bool) -> fmt::Result {
        f.write_str(PREFIX)?;
        let len = self.array.len();
        if len == 0 {
            f.write_str("[]")?;
        } else {
            // `{:#?}` is how structs and `dbg!` print, so it must not unfold a model's weights.
            let summarise = len > THRESHOLD && (with_type || !f.alternate());
            let precision = f.precision().unwrap_or(DEFAULT_PRECISION);
            Printer::new(&self.array, summarise, precision).write(f, Axes::default())?;
        }
        if with_type {
            let tracked = if self.is_tracked() { ", tracked" } else { "" };
            write!(f, ", {}{:?}{tracked}", self.dtype(), self.sizes())?;
        }
        f.write_char(')')
    }
}

impl Debug for RawTensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, true)
    }
}

/// The values as PyTorch prints them. `{:.2}` sets the precision, and `{:#}` shows every element
/// even if there are over 1,000.
impl<E> Display for DynTensor<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.raw.print(f, false)
    }
}

/// The values, and then the element type and the shape.
impl<E> Debug for DynTensor<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.raw.print(f, true)
    }
}

/// As for [`DynTensor`].
impl<S, E> Display for Tensor<S, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self.as_dyn(), f)
    }
}

impl<S, E> Debug for Tensor<S, E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Debug::fmt(self.as_dyn(), f)
    }
}
