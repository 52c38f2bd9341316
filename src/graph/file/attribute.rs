//! How the text form spells an op's attributes. Plan files hold these words, so none may change.

use crate::DType;
use crate::graph::ir::{CustomFunction, Requirement};
use crate::kernels::elementwise::functions::{binary_functions, unary_functions};
use crate::ops::resize::resample::Kind;
use crate::runtime::{
    Arithmetic, Binary, Cell, Comparison, Divisor, Filter, GateScale, GridPadding, Length,
    LstmScales, Metric, Multiplier, Operation, OutputStage, Positions, Ramp, Reduction, Running,
    Signal, Smoothing, Surround, Transform, Unary,
};
use crate::shape::{MAX_RANK, WindowSizes};
use crate::tensor::Axes;

/// A value, or what is wrong with the text.
pub type Parsed<T> = Result<T, String>;

/// What is left of a line.
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn fault<T>(&self, expected: &str) -> Parsed<T> {
        Err(format!(
            "expected {expected} at {:?}",
            self.0.trim_start().chars().take(24).collect::<String>()
        ))
    }

    /// Takes `token`, if it comes next.
    pub fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.take(token) { Ok(()) } else { self.fault(&format!("`{token}`")) }
    }

    /// A name or a number.
    pub fn word(&mut self) -> &'a str {
        let rest = self.0.trim_start();
        let end = rest.find(|own: char| !own.is_ascii_alphanumeric() && !"_.+-<>".contains(own));
        let word;
        (word, self.0) = rest.split_at(end.unwrap_or(rest.len()));
        word
    }

    /// The word that `read` accepts.
    fn word_as<T>(&mut self, what: &str, read: impl FnOnce(&str) -> Option<T>) -> Parsed<T> {
        let start = Self(self.0);
        read(self.word()).map_or_else(|| start.fault(what), Ok)
    }

    /// `name=value`
    pub fn field<T: Attribute>(&mut self, name: &str) -> Parsed<T> {
        match T::OMITTED {
            Some(omitted) if !Self(self.0).take(name) => Ok(omitted),
            _ => self.expect(name).and_then(|()| self.expect("=")).and_then(|()| T::parse(self)),
        }
    }

    /// Items with commas between them, up to `close`.
    pub fn items<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}

pub trait Attribute: Sized {
    /// What it is if a line leaves it out, where that is allowed.
    const OMITTED: Option<Self> = None;

    fn text(&self) -> String;
    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self>;

    /// ` name=value`
    fn field(&self, name: &str) -> String {
        format!(" {name}={}", self.text())
    }
}

/// An attribute that a line has only if it is set.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Omissible<T>(pub Option<T>);

impl<T: Attribute> Attribute for Omissible<T> {
    const OMITTED: Option<Self> = Some(Self(None));

    fn text(&self) -> String {
        self.0.text()
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        T::parse(cursor).map(|own| Self(Some(own)))
    }

    fn field(&self, name: &str) -> String {
        self.0.as_ref().map(|own| own.field(name)).unwrap_or_default()
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Attribute for $type {
            fn text(&self) -> String {
                format!("{self:?}")
            }

            fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
                cursor.word_as(stringify!($type), |word| word.parse().ok())
            }
        }
    )*};
}
numbers!(usize, isize, i8, u8, i16, i32, u32, bool, f32, f64);

/// `{name=value ..}`, with every field.
macro_rules! structs {
    ($($type:ident { $($field:ident)* } $(if $holds:expr, $fault:literal)?;)*) => {$(
        impl Attribute for $type {
            fn text(&self) -> String {
                format!("{{{}}}", [$(self.$field.field(stringify!($field))),*].concat().trim_start())
            }

            fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
                cursor.expect("{")?;
                $(let $field = cursor.field(stringify!($field))?;)*
                $(if !$holds {
                    return Err($fault.to_owned());
                })?
                cursor.expect("}").map(|()| Self { $($field),* })
            }
        }
    )*};
}

structs! {
    Multiplier { mantissa left right } if u8::max(left, right) < 32, "a shift is over 31";
    GateScale { factor shift } if (..32).contains(&shift), "a shift is over 31";
    Smoothing { factors floor bits extra_bits clamps };
    Length { offset divisor factor extra } if divisor > 0, "a divisor is 0";
    OutputStage { zero_point low high };
    Ramp { zero_point negative positive output };
    Arithmetic { operation zero_points first second result output };
    Positions { first step count };
    LstmScales { zero_point input recurrent forget update cell_limits cell hidden output };
}

macro_rules! words {
    ($($type:ident { $($variant:ident $word:expr),* $(,)? })*) => {$(
        impl Attribute for $type {
            fn text(&self) -> String {
                let words = [$((Self::$variant, $word)),*];
                words.iter().find(|(own, _)| own == self).expect("each variant has a word").1.to_owned()
            }

            fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
                let words = [$((Self::$variant, $word)),*];
                cursor.word_as(stringify!($type), |word| Some(words.iter().find(|own| own.1 == word)?.0))
            }
        }
    )*};
}

words! {
    DType {
        F32 "f32", F64 "f64", F16 "f16", BF16 "bf16", I64 "i64", I32 "i32", I16 "i16", I8 "i8", U8 "u8", Bool "bool",
        ComplexF32 "Complex<f32>", ComplexF64 "Complex<f64>",
    }
    Comparison { Eq "eq", Ne "ne", Lt "lt", Le "le", Gt "gt", Ge "ge" }
    Requirement {
        BceInput "bce_input", BceTarget "bce_target", Variance "variance", PoolSamples "pool_samples",
        Divisor "divisor", Radicand "radicand", WithinLength "within_length",
    }
    Operation {
        Add "add", Sub "sub", SquaredDifference "squared_difference", Mul "mul", Div "div", Prelu "prelu", Maximum "maximum",
        Minimum "minimum", Quotient "quotient", FloorDiv "floor_div", FloorMod "floor_mod",
    }
    Surround { Fill "constant", Reflect "reflect", Replicate "replicate", Circular "circular" }
    Reduction { Sum "sum", Product "prod", Max "max", Min "min" }
    Running { Sum "sum", Product "prod", Linear "linear" }
    Metric {
        Nonzero "hamming", Manhattan "manhattan", Euclidean "euclidean", Largest "chebyshev", Power "minkowski",
        LogSumExp "log_sum_exp",
    }
    Kind { Nearest "nearest", NearestExact "nearest_exact", Linear "linear", Cubic "cubic", Area "area" }
    Filter { Nearest "nearest", Linear "linear", Cubic "cubic" }
    GridPadding { Zeros "zeros", Border "border", Reflection "reflection" }
    Transform { Forward "forward", Inverse "inverse", Real "real", InverseReal "inverse_real" }
    Cell { Tanh "tanh", Relu "relu", Gru "gru", Lstm "lstm" }
}

macro_rules! unary_words {
    ($($(#[$doc:meta])* $name:ident $vis:vis $method:ident: $bound:ident $body:tt)*) => {
        words!(Unary { $($name stringify!($method)),* });
    };
}
unary_functions!(unary_words);

macro_rules! binary_words {
    ($($name:ident $method:ident $body:tt)*) => {
        words!(Binary { $($name stringify!($method)),* });
    };
}
binary_functions!(binary_words);

/// As in JSON.
impl Attribute for String {
    fn text(&self) -> String {
        serde_json::Value::from(self.as_str()).to_string()
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        let mut strings = serde_json::Deserializer::from_str(cursor.0).into_iter::<String>();
        let Some(Ok(string)) = strings.next() else { return cursor.fault("a string") };
        cursor.0 = &cursor.0[strings.byte_offset()..];
        Ok(string)
    }
}

fn list<T: Attribute>(items: &[T]) -> String {
    format!("[{}]", items.iter().map(T::text).collect::<Vec<_>>().join(", "))
}

impl<T: Attribute> Attribute for Vec<T> {
    fn text(&self) -> String {
        list(self)
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        cursor.expect("[").and_then(|()| cursor.items("]", T::parse))
    }
}

impl<T: Attribute, const N: usize> Attribute for [T; N] {
    fn text(&self) -> String {
        list(self)
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        Vec::parse(cursor)?.try_into().map_err(|_| format!("expected a list of {N}"))
    }
}

impl Attribute for Axes {
    fn text(&self) -> String {
        list(self)
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        Self::new("", &Vec::parse(cursor)?)
            .map_err(|_| format!("a tensor has at most {MAX_RANK} axes"))
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn text(&self) -> String {
        self.as_ref().map_or("none".to_owned(), T::text)
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        if cursor.take("none") { Ok(None) } else { T::parse(cursor).map(Some) }
    }
}

impl Attribute for Divisor {
    fn text(&self) -> String {
        match self {
            Self::WithPadding => "with_padding".to_owned(),
            Self::WithoutPadding => "without_padding".to_owned(),
            Self::Fixed(number) => number.text(),
            _ => unreachable!("the kernels are of this same version"),
        }
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        cursor.word_as("a divisor", |word| match word {
            "with_padding" => Some(Self::WithPadding),
            "without_padding" => Some(Self::WithoutPadding),
            number => number.parse().ok().map(Self::Fixed),
        })
    }
}

/// `{kernel=3}`, and then those of its other settings that are not a plain window's.
impl Attribute for WindowSizes {
    fn text(&self) -> String {
        let (plain, mut text) = (Self::new(self.kernel), format!("{{kernel={}", self.kernel));
        macro_rules! fields {
            ($($field:ident)*) => {$(
                if self.$field != plain.$field {
                    text += &format!(" {}={}", stringify!($field), self.$field.text());
                }
            )*};
        }
        fields!(stride padding dilation ceil_mode output_padding);
        text + "}"
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        cursor.expect("{")?;
        let mut window = Self::new(cursor.field("kernel")?);
        macro_rules! fields {
            ($($field:ident)*) => {$(
                if cursor.take(concat!(stringify!($field), "=")) {
                    window.$field = Attribute::parse(cursor)?;
                }
            )*};
        }
        fields!(stride padding dilation ceil_mode output_padding);
        cursor.expect("}").map(|()| window)
    }
}

/// Its name, and then its settings.
macro_rules! signals {
    ($($word:literal $variant:ident { $($field:tt: $name:ident)* })*) => {
        #[cfg(test)]
        pub const SIGNALS: &[&str] = &[$($word),*];

        #[allow(clippy::init_numbered_fields, reason = "one pattern serves each kind of variant")]
        impl Attribute for Signal {
            fn text(&self) -> String {
                match self {
                    $(Self::$variant { $($field: $name),* } => [$word.to_owned(), $($name.field(stringify!($name))),*].concat(),)*
                }
            }

            fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
                match cursor.word() {
                    $($word => Ok(Self::$variant { $($field: cursor.field(stringify!($name))?),* }),)*
                    other => Err(format!("there is no signal op {other:?}")),
                }
            }
        }
    };
}

signals! {
    "window" Window { shift: shift }
    "headroom" Headroom { skips: skips }
    "shift_left" ShiftLeft {}
    "rfft" Rfft {}
    "energy" Energy { start: start end: end }
    "filter_bank" FilterBank {}
    "square_root" SquareRoot {}
    "noise_estimate" NoiseEstimate { 0: smoothing }
    "spectral_subtraction" SpectralSubtraction { 0: smoothing }
    "pcan" Pcan { shift: shift }
    "log" Log { shift: shift scale: scale }
}

impl Attribute for CustomFunction {
    fn text(&self) -> String {
        self.function.name().to_owned().text()
    }

    fn parse(_: &mut Cursor<'_>) -> Parsed<Self> {
        Err("a custom op is code, which a file cannot hold".to_owned())
    }
}
