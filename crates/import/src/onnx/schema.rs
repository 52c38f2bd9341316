//! The numbers of the fields in `onnx.proto`, and its element types.

use std::borrow::Cow;
use std::fmt::{self, Display};

use shapewise::DType;

use super::protobuf::Message;
use crate::error::{Outcome, damaged, unsupported};

macro_rules! messages {
    ($($message:ident { $($field:ident $number:literal)* })*) => {$(
        pub mod $message {
            $(pub const $field: u64 = $number;)*
        }
    )*};
}

messages! {
    model { IR_VERSION 1 PRODUCER 2 GRAPH 7 OPSETS 8 FUNCTIONS 25 }
    opset { DOMAIN 1 VERSION 2 }
    graph { NODES 1 NAME 2 INITIALIZERS 5 INPUTS 11 OUTPUTS 12 SPARSE_INITIALIZERS 15 }
    function { NAME 1 INPUTS 4 OUTPUTS 5 NODES 7 OPSETS 9 DOMAIN 10 DEFAULTS 11 OVERLOAD 13 }
    node { INPUTS 1 OUTPUTS 2 NAME 3 OP 4 ATTRIBUTES 5 DOMAIN 7 OVERLOAD 8 METADATA 9 }
    attribute { NAME 1 FLOAT 2 INT 3 STRING 4 TENSOR 5 GRAPH 6 FLOATS 7 INTS 8 STRINGS 9 TYPE 20 REFERENCE 21 }
    tensor { DIMS 1 TYPE 2 SEGMENT 3 FLOATS 4 INT32S 5 INT64S 7 NAME 8 RAW 9 DOUBLES 10 EXTERNAL 13 LOCATION 14 }
    entry { KEY 1 VALUE 2 }
    value_info { NAME 1 TYPE 2 }
    value_type { TENSOR 1 SEQUENCE 4 MAP 5 OPTIONAL 9 }
    tensor_type { ELEMENTS 1 SHAPE 2 }
    shape { DIMS 1 }
    dim { VALUE 1 NAME 2 }
}

/// `AttributeProto.type` for the value in this field.
pub fn attribute_type(field: u64) -> i64 {
    field as i64 - 1
}

pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// The names of a graph's inputs, or of its outputs.
pub fn port_names(graph: Message<'_>, field: u64) -> Outcome<Vec<&[u8]>> {
    graph.messages(field).map(|own| Ok(own?.string(value_info::NAME))).collect()
}

/// The value of `key` in a repeated field of entries.
pub fn look_up<'a>(message: Message<'a>, field: u64, key: &str) -> Option<&'a [u8]> {
    let mut entries = message.messages(field).flatten();
    entries.find(|own| own.string(entry::KEY) == key.as_bytes()).map(|own| own.string(entry::VALUE))
}

/// `TensorProto.DataType`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(pub i64);

const TYPES: [(i64, DType); 10] = [
    (1, DType::F32),
    (2, DType::U8),
    (3, DType::I8),
    (5, DType::I16),
    (6, DType::I32),
    (7, DType::I64),
    (9, DType::Bool),
    (10, DType::F16),
    (11, DType::F64),
    (16, DType::BF16),
];

impl Type {
    pub const F32: Self = Self(1);
    pub const I64: Self = Self(7);

    pub fn of(dtype: DType) -> Outcome<Self> {
        match TYPES.iter().find(|(_, own)| *own == dtype) {
            Some(&(number, _)) => Ok(Self(number)),
            None => unsupported(format!("the type {dtype} is not supported")),
        }
    }

    pub fn dtype(self) -> Outcome<DType> {
        match TYPES.iter().find(|(own, _)| *own == self.0) {
            Some(&(_, dtype)) => Ok(dtype),
            None => unsupported(format!("the type {self} is not supported")),
        }
    }
}

/// The type that a plan computes with.
pub fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: &str = "undefined f32 u8 i8 u16 i16 i32 i64 string bool f16 f64 u32 u64 complex64 complex128 bf16 \
            float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz u4 i4 float4e2m1 float8e8m0 u2 i2";
        match usize::try_from(self.0).ok().and_then(|number| NAMES.split(' ').nth(number)) {
            Some(name) => f.write_str(name),
            None => write!(f, "number {}", self.0),
        }
    }
}

/// The size of an axis, as a file declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// A number.
    Fixed(usize),
    /// A name, such as `batch`.
    Named(String),
    /// Neither.
    Unknown,
}

/// An input or an output, as a file declares it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Declaration {
    /// Its name.
    pub name: String,
    /// The type of its elements, such as `f16` or `string`, or else `sequence`, `map` or `optional`.
    pub dtype: String,
    /// The size of each axis, if the file says how many there are.
    pub sizes: Option<Vec<Size>>,
    pub(super) elements: Option<Type>,
}

impl Declaration {
    pub(super) fn read(info: Message<'_>) -> Outcome<Self> {
        let ty = info.message(value_info::TYPE)?;
        let tensor = ty.message(value_type::TENSOR)?;
        let elements = tensor.int(tensor_type::ELEMENTS).map(Type);
        let kinds = [
            (value_type::SEQUENCE, "sequence"),
            (value_type::MAP, "map"),
            (value_type::OPTIONAL, "optional"),
        ];
        let dtype = match kinds.iter().find(|(field, _)| ty.has(*field)) {
            Some((_, kind)) => (*kind).to_owned(),
            None => elements.unwrap_or(Type(0)).to_string(),
        };
        let size = |dim: Outcome<Message<'_>>| {
            let dim = dim?;
            // Some exporters write -1 for a size that they do not know.
            Ok(match (dim.int(dim::VALUE).map(usize::try_from), dim.string(dim::NAME)) {
                (Some(Ok(size)), _) => Size::Fixed(size),
                (_, b"" | b"?") => Size::Unknown,
                (_, name) => Size::Named(text(name).into_owned()),
            })
        };
        let dims = tensor.message(tensor_type::SHAPE)?.messages(shape::DIMS);
        let sizes: Vec<_> = dims.take(65).map(size).collect::<Outcome<_>>()?;
        if sizes.len() > 64 {
            return damaged("a tensor has over 64 axes");
        }
        let (name, sizes) = (
            text(info.string(value_info::NAME)).into_owned(),
            tensor.has(tensor_type::SHAPE).then_some(sizes),
        );
        Ok(Self { name, dtype, sizes, elements })
    }

    /// Whether a plan can take or return it. An `f16` or a `bf16` is an `f32` there.
    pub fn is_supported(&self) -> bool {
        self.element_type().is_ok()
    }

    pub(super) fn element_type(&self) -> Outcome<DType> {
        self.elements.map_or_else(
            || unsupported(format!("the type {} is not supported", self.dtype)),
            Type::dtype,
        )
    }
}
