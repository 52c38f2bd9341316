//! The tables of TFLite's schema, version 3. Fields go by their numbers in `schema.fbs`.

use std::borrow::Cow;
use std::fmt::{self, Display};

use shapewise::DType;

use super::flatbuffer::{Table, Tables, Vector, part};
use crate::error::{Outcome, damaged, need};

/// The name of each builtin op, on the line of its code.
const BUILTINS: &str = include_str!("builtins.txt");
const CUSTOM: i32 = 32;
/// A name is cut to so many bytes. TensorFlow's have a few thousand at the most.
const LONGEST_NAME: usize = 1 << 14;

pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)])
}

/// An element type, by its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type(u8);

impl Type {
    pub const F32: Self = Self(0);
    pub const F16: Self = Self(1);
    pub const I32: Self = Self(2);
    pub const U8: Self = Self(3);
    pub const I64: Self = Self(4);
    pub const BOOL: Self = Self(6);
    pub const I16: Self = Self(7);
    pub const I8: Self = Self(9);
    pub const U64: Self = Self(12);
    pub const U32: Self = Self(15);
    pub const I4: Self = Self(17);

    /// What holds it in the graph. A `u8` is held as the `i8` that is 128 less, so that one set of kernels serves both.
    pub fn dtype(self) -> Option<DType> {
        Some(match self {
            Self::F32 => DType::F32,
            Self::F16 => DType::F16,
            Self::I32 | Self::U32 => DType::I32,
            Self::I64 | Self::U64 => DType::I64,
            Self::BOOL => DType::Bool,
            Self::I16 => DType::I16,
            Self::I8 | Self::U8 | Self::I4 => DType::I8,
            _ => return None,
        })
    }

    /// Whether only the Signal ops can read it. The graph holds its bits in a signed type.
    pub fn is_wide_unsigned(self) -> bool {
        matches!(self, Self::U32 | Self::U64)
    }

    /// What holds a tensor that is not a constant.
    pub fn computed(self) -> Option<DType> {
        self.dtype().filter(|_| !matches!(self, Self::F16 | Self::I4))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = "f32 f16 i32 u8 i64 string bool i16 complex64 i8 f64 complex128 u64 resource variant u32 u16 i4 bf16 i2 u4 f8e4m3 f8e5m2";
        match names.split(' ').nth(self.0.into()) {
            Some(name) => f.write_str(name),
            None => write!(f, "type {}", self.0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Model<'a> {
    file: &'a [u8],
    codes: Tables<'a>,
    subgraphs: Tables<'a>,
    buffers: Tables<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Subgraph<'a> {
    pub tensors: Tables<'a>,
    pub inputs: Vector<'a, i32>,
    pub outputs: Vector<'a, i32>,
    pub operators: Tables<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub name: &'a [u8],
    pub ty: Type,
    shape: Vector<'a, i32>,
    /// Whether the model leaves some size open. Its shape is then only an example.
    pub is_dynamic: bool,
    /// The buffer's number, and its bytes, of which only a constant has any.
    pub buffer: (u32, &'a [u8]),
    pub is_variable: bool,
    pub scales: Vector<'a, f32>,
    pub zero_points: Vector<'a, i64>,
    /// What several scales lie along.
    pub axis: i32,
    /// Why its elements cannot be read, if they cannot.
    pub obstacle: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Operator<'a> {
    pub name: Cow<'a, str>,
    pub is_custom: bool,
    /// An optional one that is left out is -1.
    pub inputs: Vector<'a, i32>,
    pub outputs: Vector<'a, i32>,
    /// Which member of the union `BuiltinOptions` the options are, or 0 for none.
    pub options_kind: u8,
    pub options: Table<'a>,
    pub custom_options: &'a [u8],
}

impl<'a> Model<'a> {
    pub fn read(file: &'a [u8]) -> Outcome<Self> {
        let root = Table::behind(file, 0)?;
        match root.get::<u32>(0)? {
            3 => Ok(Self {
                file,
                codes: root.tables(1)?,
                subgraphs: root.tables(2)?,
                buffers: root.tables(4)?,
            }),
            other => damaged(format!("its schema has version {other}, not 3")),
        }
    }

    pub fn subgraph(&self, index: usize) -> Outcome<Subgraph<'a>> {
        let table = self.subgraphs.get(index, "subgraph")?;
        Ok(Subgraph {
            tensors: table.tables(0)?,
            inputs: table.vector(1)?,
            outputs: table.vector(2)?,
            operators: table.tables(3)?,
        })
    }

    fn buffer(&self, index: u32) -> Outcome<&'a [u8]> {
        // The first stands for no data, and some writers leave it out.
        if index == 0 && self.buffers.len == 0 {
            return Ok(&[]);
        }
        let table = self.buffers.get(index as usize, "buffer")?;
        let [start, len] =
            [table.get::<u64>(1)?, table.get(2)?].map(|own| own.try_into().unwrap_or(usize::MAX));
        // Large models have their data after the FlatBuffer.
        if start > 1 { part(self.file, start, len) } else { table.bytes(0) }
    }

    pub fn tensor(&self, subgraph: &Subgraph<'a>, index: i32) -> Outcome<Tensor<'a>> {
        let table = subgraph.tensors.get(index.cast_unsigned() as usize, "tensor")?;
        let (quantization, buffer) = (table.table(4)?, table.get(2)?);
        let obstacles = [
            (table.has(6), "sparse tensors are not supported"),
            (table.get::<u32>(10)? != 0, "weights in other files are not supported"),
            (
                quantization.get::<u8>(4)? != 0,
                "blockwise and custom quantization are not supported",
            ),
        ];
        Ok(Tensor {
            name: table.bytes(3)?,
            ty: Type(table.get(1)?),
            shape: table.vector(0)?,
            is_dynamic: table.vector::<i32>(7)?.iter().take(8).any(|size| size < 0),
            buffer: (buffer, self.buffer(buffer)?),
            is_variable: table.flag(5)?,
            scales: quantization.vector(2)?,
            zero_points: quantization.vector(3)?,
            axis: quantization.get(6)?,
            obstacle: obstacles.into_iter().find(|own| own.0).map(|own| own.1),
        })
    }

    pub fn operator(&self, subgraph: &Subgraph<'a>, index: usize) -> Outcome<Operator<'a>> {
        let table = subgraph.operators.get(index, "operator")?;
        let kind = self.codes.get(table.get::<u32>(0)? as usize, "operator code")?;
        // Old files have only the byte, and new ones have at most 127 in it.
        let code = kind.get::<i32>(3)?.max(kind.get::<u8>(0)?.into());
        let name = match BUILTINS.lines().nth(code as usize) {
            _ if code == CUSTOM => text(kind.bytes(1)?),
            Some(name) => name.into(),
            None => format!("builtin {code}").into(),
        };
        Ok(Operator {
            name,
            is_custom: code == CUSTOM,
            inputs: table.vector(1)?,
            outputs: table.vector(2)?,
            options_kind: table.get(3)?,
            options: table.table(4)?,
            custom_options: table.bytes(5)?,
        })
    }
}

impl Tensor<'_> {
    pub fn sizes(&self) -> Outcome<Vec<usize>> {
        need(self.shape.len() <= 6, "a tensor has more than six axes")?;
        let sizes: Result<_, _> = self.shape.iter().map(usize::try_from).collect();
        sizes.or_else(|_| damaged(format!("the tensor {:?} has a negative size", text(self.name))))
    }
}
