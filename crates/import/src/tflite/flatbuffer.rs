//! Reads FlatBuffers in place. Every offset is checked when it is followed, and nothing need be aligned.

use std::marker::PhantomData;

use crate::error::{Fault, Outcome};

fn outside() -> Fault {
    Fault::Damaged("it points outside itself".to_owned())
}

/// `len` bytes of `file` from `start` on.
pub fn part(file: &[u8], start: usize, len: usize) -> Outcome<&[u8]> {
    file.get(start..).and_then(|rest| rest.get(..len)).ok_or_else(outside)
}

/// A little-endian number.
pub trait Scalar: Copy + Default {
    fn read(bytes: &[u8]) -> Self;
}

macro_rules! scalars {
    ($($type:ty)*) => {$(
        impl Scalar for $type {
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("it is one number long"))
            }
        }
    )*};
}
scalars!(u8 u16 i32 u32 i64 u64 f32);

fn scalar<T: Scalar>(file: &[u8], at: usize) -> Outcome<T> {
    part(file, at, size_of::<T>()).map(T::read)
}

/// Where the offset at `at` leads.
fn follow(file: &[u8], at: usize) -> Outcome<usize> {
    at.checked_add(scalar::<u32>(file, at)? as usize).ok_or_else(outside)
}

/// The default is a table with no fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Table<'a> {
    file: &'a [u8],
    start: usize,
    /// Where each field is, from the start. One that is left out has 0.
    offsets: Vector<'a, u16>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Vector<'a, T>(pub &'a [u8], PhantomData<T>);

impl<'a, T: Scalar + 'a> Vector<'a, T> {
    pub fn len(self) -> usize {
        self.0.len() / size_of::<T>()
    }

    pub fn get(self, index: usize) -> Option<T> {
        self.0.chunks_exact(size_of::<T>()).nth(index).map(T::read)
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = T> + 'a {
        self.0.chunks_exact(size_of::<T>()).map(T::read)
    }
}

/// A vector of tables.
#[derive(Clone, Copy, Debug)]
pub struct Tables<'a> {
    file: &'a [u8],
    start: usize,
    pub len: usize,
}

impl<'a> Tables<'a> {
    /// It is an error if there is no such `kind` of thing.
    pub fn get(self, index: usize, kind: &str) -> Outcome<Table<'a>> {
        if index >= self.len {
            return Err(Fault::Damaged(format!("it has no {kind} {index}")));
        }
        Table::behind(self.file, self.start + 4 * index)
    }
}

impl<'a> Table<'a> {
    /// The table that the offset at `at` leads to. That of the whole file is at 0.
    pub fn behind(file: &'a [u8], at: usize) -> Outcome<Self> {
        let start = follow(file, at)?;
        let vtable = usize::try_from(start as i64 - i64::from(scalar::<i32>(file, start)?))
            .map_err(|_| outside())?;
        let offsets = part(file, vtable, scalar::<u16>(file, vtable)?.into())?
            .get(4..)
            .ok_or_else(outside)?;
        Ok(Self { file, start, offsets: Vector(offsets, PhantomData) })
    }

    fn place(self, field: usize) -> Option<usize> {
        self.offsets
            .get(field)
            .filter(|&offset| offset > 0)
            .map(|offset| self.start + usize::from(offset))
    }

    pub fn has(self, field: usize) -> bool {
        self.place(field).is_some()
    }

    /// Whether it has any field from `first` on. No schema comes near 64 of them.
    pub fn has_from(self, first: usize) -> bool {
        (first..64).any(|field| self.has(field))
    }

    pub fn get_or<T: Scalar>(self, field: usize, default: T) -> Outcome<T> {
        self.place(field).map_or(Ok(default), |at| scalar(self.file, at))
    }

    /// A number that is 0 if it is left out.
    pub fn get<T: Scalar>(self, field: usize) -> Outcome<T> {
        self.get_or(field, T::default())
    }

    pub fn flag(self, field: usize) -> Outcome<bool> {
        self.get::<u8>(field).map(|byte| byte != 0)
    }

    pub fn table(self, field: usize) -> Outcome<Self> {
        self.place(field).map_or(Ok(Self::default()), |at| Self::behind(self.file, at))
    }

    /// Where the items of a vector start, and their bytes.
    fn items(self, field: usize, size: usize) -> Outcome<(usize, &'a [u8])> {
        let Some(at) = self.place(field) else { return Ok((0, &[])) };
        let start = follow(self.file, at)?;
        let len = (scalar::<u32>(self.file, start)? as usize).saturating_mul(size);
        Ok((start + 4, part(self.file, start + 4, len)?))
    }

    pub fn vector<T: Scalar>(self, field: usize) -> Outcome<Vector<'a, T>> {
        self.items(field, size_of::<T>()).map(|(_, bytes)| Vector(bytes, PhantomData))
    }

    /// A string, or a vector of bytes.
    pub fn bytes(self, field: usize) -> Outcome<&'a [u8]> {
        self.items(field, 1).map(|(_, bytes)| bytes)
    }

    pub fn tables(self, field: usize) -> Outcome<Tables<'a>> {
        self.items(field, 4).map(|(start, bytes)| Tables {
            file: self.file,
            start,
            len: bytes.len() / 4,
        })
    }
}
