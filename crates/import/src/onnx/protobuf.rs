//! Protocol Buffers' wire format. A message is read in place, and only as deep as it is asked.

use crate::error::{Outcome, damaged};

/// A message whose own fields are well formed.
#[derive(Clone, Copy, Default)]
pub struct Message<'a>(&'a [u8]);

#[derive(Clone, Copy)]
enum Field<'a> {
    Varint(u64),
    /// Of 4 or 8 bytes.
    Fixed(&'a [u8]),
    Delimited(&'a [u8]),
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let len = rest.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    let bytes = rest.split_off(..len)?;
    Some(bytes.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
}

fn field<'a>(rest: &mut &'a [u8]) -> Option<(u64, Field<'a>)> {
    let tag = varint(rest).filter(|&tag| tag >= 8)?;
    let field = match tag & 7 {
        0 => Field::Varint(varint(rest)?),
        1 => Field::Fixed(rest.split_off(..8)?),
        2 => {
            let len = usize::try_from(varint(rest)?).ok()?;
            Field::Delimited(rest.split_off(..len)?)
        }
        5 => Field::Fixed(rest.split_off(..4)?),
        _ => return None,
    };
    Some((tag >> 3, field))
}

impl<'a> Message<'a> {
    pub fn new(bytes: &'a [u8]) -> Outcome<Self> {
        let mut rest = bytes;
        while !rest.is_empty() {
            if field(&mut rest).is_none() {
                return damaged("a field is malformed, or runs past the end");
            }
        }
        Ok(Self(bytes))
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    fn fields(self, number: u64) -> impl Iterator<Item = Field<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || field(&mut rest))
            .filter_map(move |(own, field)| (own == number).then_some(field))
    }

    pub fn has(self, number: u64) -> bool {
        self.fields(number).next().is_some()
    }

    pub fn int(self, number: u64) -> Option<i64> {
        match self.fields(number).last()? {
            Field::Varint(value) => Some(value as i64),
            _ => None,
        }
    }

    /// Each of a repeated field of strings or bytes.
    pub fn strings(self, number: u64) -> impl Iterator<Item = &'a [u8]> {
        self.fields(number).filter_map(|field| match field {
            Field::Delimited(bytes) => Some(bytes),
            _ => None,
        })
    }

    /// One that is left out is empty.
    pub fn string(self, number: u64) -> &'a [u8] {
        self.strings(number).last().unwrap_or_default()
    }

    /// One that is left out has no fields.
    pub fn message(self, number: u64) -> Outcome<Self> {
        Self::new(self.string(number))
    }

    pub fn messages(self, number: u64) -> impl Iterator<Item = Outcome<Self>> {
        self.strings(number).map(Self::new)
    }

    /// Packed or not.
    pub fn ints(self, number: u64) -> Outcome<Vec<i64>> {
        let mut all = Vec::new();
        for field in self.fields(number) {
            match field {
                Field::Varint(value) => all.push(value as i64),
                Field::Delimited(mut rest) => {
                    while !rest.is_empty() {
                        let Some(value) = varint(&mut rest) else {
                            return damaged("a list ends inside a number");
                        };
                        all.push(value as i64);
                    }
                }
                Field::Fixed(_) => return damaged("a list of integers holds floats"),
            }
        }
        Ok(all)
    }

    /// The bytes of a repeated field of floats, packed or not.
    pub fn fixed(self, number: u64) -> Vec<u8> {
        let mut all = Vec::new();
        for field in self.fields(number) {
            if let Field::Fixed(bytes) | Field::Delimited(bytes) = field {
                all.extend_from_slice(bytes);
            }
        }
        all
    }

    pub fn floats(self, number: u64) -> Vec<f32> {
        self.fixed(number).as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }
}

/// A message that is being written.
#[derive(Clone, Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn int(self, number: u64, value: i64) -> Self {
        self.varint(number << 3).varint(value as u64)
    }

    pub fn float(self, number: u64, value: f32) -> Self {
        let mut own = self.varint(number << 3 | 5);
        own.0.extend(value.to_le_bytes());
        own
    }

    pub fn string(self, number: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut own = self.varint(number << 3 | 2).varint(bytes.as_ref().len() as u64);
        own.0.extend_from_slice(bytes.as_ref());
        own
    }

    pub fn strings(self, number: u64, all: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        all.into_iter().fold(self, |own, each| own.string(number, each))
    }

    pub fn ints(self, number: u64, all: impl IntoIterator<Item = i64>) -> Self {
        all.into_iter().fold(self, |own, each| own.int(number, each))
    }
}

impl AsRef<[u8]> for Writer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
