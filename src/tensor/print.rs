//! Printing tensors as PyTorch does.

use std::fmt::{self, Debug, Display, Formatter, Write};

use super::{Array, Axes, DType, DynTensor, RawTensor, Scalar, Tensor};

const DEFAULT_PRECISION: usize = 4;
const PREFIX: &str = "tensor(";

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Truth,
    Whole,
    Fixed,
    Scientific,
}

/// One style and width for all the real numbers, or all the parts of one kind, that are shown.
struct Format {
    precision: usize,
    style: Style,
    width: usize,
}

impl Format {
    fn new(
        mut shown: Vec<Scalar>,
        dtype: DType,
        precision: usize,
        scientific: Option<bool>,
    ) -> Self {
        shown.retain(|scalar| !matches!(scalar, Scalar::Float(x) if *x == 0.0 || !x.is_finite()));
        let (mut least, mut most, mut whole) = (f64::INFINITY, 0.0_f64, true);
        for scalar in &shown {
            if let Scalar::Float(x) = scalar {
                (least, most, whole) =
                    (least.min(x.abs()), most.max(x.abs()), whole && x.fract() == 0.0);
            }
        }
        let is_spread = most / least > 1000.0 || most > 1e8 || least < 1e-4;
        let style = match whole {
            _ if dtype == DType::Bool => Style::Truth,
            _ if scientific.unwrap_or(is_spread) => Style::Scientific,
            true => Style::Whole,
            false => Style::Fixed,
        };
        let format = Self { precision, style, width: 1 };
        let width = shown.iter().map(|&scalar| format.text(scalar).len()).fold(1, usize::max);
        Self { width, ..format }
    }

    fn text(&self, scalar: Scalar) -> String {
        let (precision, x) = (self.precision, scalar.as_f64());
        match (scalar, self.style) {
            (_, Style::Truth) => (x != 0.0).to_string(),
            (Scalar::Int(x), _) => x.to_string(),
            _ if !x.is_finite() => x.to_string().to_lowercase(),
            (_, Style::Whole) => format!("{x:.0}."),
            (_, Style::Fixed) => format!("{x:.precision$}"),
            (_, Style::Scientific) => {
                let text = format!("{x:.precision$e}");
                let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
                format!("{mantissa}e{:+03}", exponent.parse().unwrap_or(0))
            }
        }
    }
}

/// A number, and its imaginary part if it has one.
fn parts(scalar: Scalar) -> (Scalar, Option<Scalar>) {
    match scalar {
        Scalar::Complex([real, imaginary]) => (Scalar::Float(real), Some(Scalar::Float(imaginary))),
        real => (real, None),
    }
}

/// A tensor's values, to be printed with other settings than PyTorch's defaults.
///
/// ```
/// use shapewise::prelude::*;
///
/// let x = Tensor::<s![10]>::linspace(0.0, 1.0);
/// let short = x.printed().with_threshold(5).with_edge_items(1);
/// assert_eq!(format!("{short:.2}"), "tensor([0.,  ..., 1.])");
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
#[doc(alias = "set_printoptions")]
pub struct Printed<'a> {
    array: &'a Array,
    threshold: usize,
    edge_items: usize,
    line_width: usize,
    scientific: Option<bool>,
}

impl<'a> Printed<'a> {
    fn new(array: &'a Array) -> Self {
        Self { array, threshold: 1000, edge_items: 3, line_width: 80, scientific: None }
    }

    /// Sets the most elements that are all shown. The default is 1,000.
    pub fn with_threshold(self, threshold: usize) -> Self {
        Self { threshold, ..self }
    }

    /// Sets how many items a larger tensor shows at each end of an axis. The default is 3.
    pub fn with_edge_items(self, edge_items: usize) -> Self {
        Self { edge_items, ..self }
    }

    /// Sets the length at which lines are broken. The default is 80.
    pub fn with_line_width(self, line_width: usize) -> Self {
        Self { line_width, ..self }
    }

    /// Sets whether floats have exponents. By default they do if they are very large, small or unequal.
    #[doc(alias = "sci_mode")]
    pub fn with_scientific(self, scientific: bool) -> Self {
        Self { scientific: Some(scientific), ..self }
    }

    /// The positions shown along `axis`, with `None` for the gap.
    fn positions(&self, axis: usize) -> Vec<Option<usize>> {
        let (size, edge) = (self.array.sizes()[axis], self.edge_items);
        if self.array.len() <= self.threshold || size <= edge.saturating_mul(2) {
            return (0..size).map(Some).collect();
        }
        (0..edge).map(Some).chain([None]).chain((size - edge..size).map(Some)).collect()
    }

    fn collect(&self, index: Axes, shown: &mut Vec<Scalar>) {
        if index.len() == self.array.sizes().len() {
            return shown.push(self.array.scalar(&index));
        }
        for position in self.positions(index.len()).into_iter().flatten() {
            self.collect(index.iter().copied().chain([position]).collect(), shown);
        }
    }

    fn write(&self, f: &mut Formatter<'_>, formats: &[Format; 2], index: Axes) -> fmt::Result {
        let (axis, rank) = (index.len(), self.array.sizes().len());
        if axis == rank {
            let (real, imaginary) = parts(self.array.scalar(&index));
            write!(f, "{:>1$}", formats[0].text(real), formats[0].width)?;
            let Some(text) = imaginary.map(|part| formats[1].text(part)) else { return Ok(()) };
            return write!(f, "{}{text}j", if text.starts_with('-') { "" } else { "+" });
        }
        let (indent, innermost) = (PREFIX.len() + axis, axis + 1 == rank);
        let imaginary = if self.array.dtype().is_complex() { formats[1].width + 1 } else { 0 };
        let fitting = self.line_width.saturating_sub(indent) / (formats[0].width + imaginary + 2);
        let per_line = if innermost { fitting.max(1) } else { 1 };
        f.write_char('[')?;
        for (count, position) in self.positions(axis).into_iter().enumerate() {
            match count {
                0 => {}
                _ if count % per_line != 0 => f.write_str(", ")?,
                _ => write!(f, ",{}{:indent$} ", "\n".repeat((rank - axis - 1).max(1)), "")?,
            }
            match position {
                Some(position) => {
                    self.write(f, formats, index.iter().copied().chain([position]).collect())?
                }
                None => f.write_str(if innermost { " ..." } else { "..." })?,
            }
        }
        f.write_char(']')
    }

    /// All but the closing bracket.
    fn write_values(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(PREFIX)?;
        if self.array.len() == 0 {
            return f.write_str("[]");
        }
        let mut shown = Vec::new();
        self.collect(Axes::default(), &mut shown);
        let real = shown.iter().map(|&scalar| parts(scalar).0).collect();
        let imaginary = shown.iter().filter_map(|&scalar| parts(scalar).1).collect();
        let precision = f.precision().unwrap_or(DEFAULT_PRECISION);
        let formats = [real, imaginary]
            .map(|shown| Format::new(shown, self.array.dtype(), precision, self.scientific));
        self.write(f, &formats, Axes::default())
    }
}

impl Display for Printed<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let threshold = if f.alternate() { usize::MAX } else { self.threshold };
        self.with_threshold(threshold).write_values(f)?;
        f.write_char(')')
    }
}

impl<E> DynTensor<E> {
    /// The values, with settings for how they are printed.
    pub fn printed(&self) -> Printed<'_> {
        Printed::new(&self.raw.array)
    }
}

impl<S, E> Tensor<S, E> {
    /// The values, with settings for how they are printed.
    pub fn printed(&self) -> Printed<'_> {
        self.as_dyn().printed()
    }
}

impl Debug for RawTensor {
    // `{:#?}` is how structs and `dbg!` print, so it must not unfold a model's weights.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printed::new(&self.array).write_values(f)?;
        let tracked = if self.is_tracked() { ", tracked" } else { "" };
        write!(f, ", {}{:?}{tracked})", self.dtype(), self.sizes())
    }
}

/// The values as PyTorch prints them. `{:.2}` sets the precision, and `{:#}` shows every element
/// even if there are over 1,000.
impl<E> Display for DynTensor<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.printed(), f)
    }
}

/// The values, and then the element type and the shape.
impl<E> Debug for DynTensor<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.raw, f)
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
