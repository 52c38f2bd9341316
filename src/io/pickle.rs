//! Python's pickle format, protocols 2 to 5, read as data.
//!
//! A pickle is a program for a stack machine, which may call any function that it names. Here a call is
//! only written down, so nothing is run. Objects refer to each other by number, and so may form cycles
//! and be nested to any depth.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use super::fault::invalid;
use super::safetensors::MAX_HEADER_BYTES;

/// Enough for several hundred thousand tensors.
const MAX_OBJECTS: usize = 1 << 23;

/// A place in [`Pickle::objects`].
pub type Id = usize;

#[derive(Debug)]
pub enum Object {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Box<str>),
    /// A tuple, a list or a set.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    /// A module's name, and that of something in it.
    Global([Id; 2]),
    Call(Box<Call>),
    /// What the writer stored outside the pickle.
    Persistent(Id),
    /// Bytes, or a very large integer.
    Other,
}

/// What a function or a class would have returned.
#[derive(Debug)]
pub struct Call {
    pub callee: Id,
    pub arguments: Id,
    /// What was then put into it as into a dict: keys and values in turn.
    pub items: Vec<Id>,
    /// Its attributes, usually as a dict.
    pub state: Option<Id>,
}

#[derive(Debug, Default)]
pub struct Pickle {
    pub objects: Vec<Object>,
    pub root: Id,
    /// The bytes that it took.
    pub len: u64,
}

fn damaged<T>() -> io::Result<T> {
    invalid("its pickle is damaged")
}

impl Pickle {
    /// Reads one pickle, and nothing after it.
    pub fn read(source: &mut dyn BufRead) -> io::Result<Self> {
        let source = source.take(MAX_HEADER_BYTES);
        let mut reader = Reader {
            source,
            objects: Vec::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        loop {
            match reader.step() {
                Ok(None) => {}
                Ok(Some(root)) => {
                    return Ok(Self {
                        root,
                        len: MAX_HEADER_BYTES - reader.source.limit(),
                        objects: reader.objects,
                    });
                }
                Err(_) if reader.source.limit() == 0 => {
                    return invalid(format!(
                        "its pickle is over the limit of {MAX_HEADER_BYTES} bytes"
                    ));
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        if let Object::Text(text) = &self.objects[id] { Some(text) } else { None }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        if let Object::Int(number) = self.objects[id] { number.try_into().ok() } else { None }
    }

    /// The items of a sequence, or none.
    pub fn items(&self, id: Id) -> &[Id] {
        if let Object::Sequence(items) = &self.objects[id] { items } else { &[] }
    }

    /// The keys and values of a dict, or of a subclass of it, or none.
    pub fn pairs(&self, id: Id) -> &[[Id; 2]] {
        match &self.objects[id] {
            Object::Dict(items) => items.as_chunks().0,
            Object::Call(call) => call.items.as_chunks().0,
            _ => &[],
        }
    }

    /// The names of a module and of something in it.
    pub fn global(&self, id: Id) -> Option<[&str; 2]> {
        let Object::Global([module, name]) = self.objects[id] else { return None };
        Some([self.text(module)?, self.text(name)?])
    }
}

struct Reader<'a> {
    source: io::Take<&'a mut dyn BufRead>,
    objects: Vec<Object>,
    stack: Vec<Id>,
    /// The heights of the stack at which lists of items start.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Reader<'_> {
    /// A little-endian number of `width` bytes.
    fn number(&mut self, width: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.source.read_exact(&mut bytes[..width])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Bytes that follow their count. The buffer grows with what is really there.
    fn counted(&mut self, width: usize) -> io::Result<Vec<u8>> {
        let (len, mut bytes) = (self.number(width)?, Vec::new());
        match self.source.by_ref().take(len).read_to_end(&mut bytes)? as u64 == len {
            true => Ok(bytes),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    fn text(&mut self, width: usize) -> io::Result<Object> {
        Ok(Object::Text(String::from_utf8_lossy(&self.counted(width)?).into()))
    }

    fn line(&mut self) -> io::Result<Id> {
        let mut line = Vec::new();
        self.source.read_until(b'\n', &mut line)?;
        self.add(Object::Text(String::from_utf8_lossy(line.trim_ascii_end()).into()))
    }

    /// An integer in two's complement, of any length.
    fn long(&mut self, width: usize) -> io::Result<Object> {
        let bytes = self.counted(width)?;
        let mut all = [if bytes.last().is_some_and(|&last| last >= 0x80) { 0xff } else { 0 }; 8];
        let Some(own) = all.get_mut(..bytes.len()) else { return Ok(Object::Other) };
        own.copy_from_slice(&bytes);
        Ok(Object::Int(i64::from_le_bytes(all)))
    }

    fn add(&mut self, object: Object) -> io::Result<Id> {
        if self.objects.len() == MAX_OBJECTS {
            return invalid(format!("its pickle is over the limit of {MAX_OBJECTS} objects"));
        }
        self.objects.push(object);
        Ok(self.objects.len() - 1)
    }

    fn top(&self) -> io::Result<Id> {
        self.stack.last().copied().map_or_else(damaged, Ok)
    }

    fn pop(&mut self, count: usize) -> io::Result<Vec<Id>> {
        self.stack
            .len()
            .checked_sub(count)
            .map_or_else(damaged, |rest| Ok(self.stack.split_off(rest)))
    }

    fn pop_to_mark(&mut self) -> io::Result<Vec<Id>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        count.map_or_else(damaged, |count| self.pop(count))
    }

    /// The callee and its arguments are the first two of `count` items on the stack.
    fn call(&mut self, count: usize) -> io::Result<Object> {
        let parts = self.pop(count)?;
        Ok(Object::Call(Box::new(Call {
            callee: parts[0],
            arguments: parts[1],
            items: Vec::new(),
            state: None,
        })))
    }

    /// Adds `items` to what is on top: as keys and values in turn if `in_pairs`.
    fn fill(&mut self, items: Vec<Id>, in_pairs: bool) -> io::Result<()> {
        let top = self.top()?;
        match (&mut self.objects[top], in_pairs) {
            (_, true) if items.len() % 2 == 1 => return damaged(),
            (Object::Dict(own), true) | (Object::Sequence(own), false) => own.extend(items),
            (Object::Call(call), true) => call.items.extend(items),
            (Object::Call(_), false) => {}
            _ => return damaged(),
        }
        Ok(())
    }

    /// Runs one instruction, and returns the root after the last. The names are those of Python's `pickletools`.
    fn step(&mut self) -> io::Result<Option<Id>> {
        let code = self.number(1)? as u8;
        let object = match code {
            b'N' => Object::None,
            0x88 | 0x89 => Object::Bool(code == 0x88),
            b'K' => Object::Int(self.number(1)?.cast_signed()), // BININT1
            b'M' => Object::Int(self.number(2)?.cast_signed()), // BININT2
            b'J' => Object::Int((self.number(4)? as i32).into()), // BININT
            0x8a => self.long(1)?,
            0x8b => self.long(4)?,
            b'G' => Object::Float(f64::from_bits(self.number(8)?.swap_bytes())), // BINFLOAT
            0x8c | b'U' => self.text(1)?, // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => self.text(4)?, // BINUNICODE, BINSTRING
            0x8d => self.text(8)?,        // BINUNICODE8
            b'C' => self.counted(1).map(|_| Object::Other)?, // SHORT_BINBYTES
            b'B' => self.counted(4).map(|_| Object::Other)?, // BINBYTES
            0x8e | 0x96 => self.counted(8).map(|_| Object::Other)?, // BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Object::Sequence(Vec::new()), // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
            b't' | b'l' | 0x91 => Object::Sequence(self.pop_to_mark()?), // TUPLE, LIST, FROZENSET
            0x85..=0x87 => Object::Sequence(self.pop(usize::from(code - 0x84))?), // TUPLE1 to TUPLE3
            b'}' => Object::Dict(Vec::new()),
            b'c' => Object::Global([self.line()?, self.line()?]),
            0x93 => self.pop(2).map(|names| Object::Global([names[0], names[1]]))?, // STACK_GLOBAL
            b'R' | 0x81 => self.call(2)?, // REDUCE, NEWOBJ
            0x92 => self.call(3)?,        // NEWOBJ_EX
            b'Q' => Object::Persistent(self.pop(1)?[0]), // BINPERSID
            b'.' => return self.top().map(Some), // STOP
            _ => return self.rearrange(code).map(|()| None),
        };
        let id = self.add(object)?;
        self.stack.push(id);
        Ok(None)
    }

    /// Runs an instruction that makes no object.
    fn rearrange(&mut self, code: u8) -> io::Result<()> {
        match code {
            0x80 => drop(self.number(1)?), // PROTO
            0x95 => drop(self.number(8)?), // FRAME
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop(1)?),
            b'1' => drop(self.pop_to_mark()?),
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let place = if code == 0x94 {
                    self.memo.len() as u64
                } else {
                    self.number(if code == b'q' { 1 } else { 4 })?
                };
                // Python puts each object there once.
                if self.memo.len() >= self.objects.len() {
                    return damaged();
                }
                self.memo.insert(place, self.top()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let place = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(self.memo.get(&place).copied().map_or_else(damaged, Ok)?);
            }
            b'a' => self.pop(1).and_then(|item| self.fill(item, false))?, // APPEND
            b'e' | 0x90 => self.pop_to_mark().and_then(|items| self.fill(items, false))?, // APPENDS, ADDITEMS
            b's' => self.pop(2).and_then(|pair| self.fill(pair, true))?,                  // SETITEM
            b'u' => self.pop_to_mark().and_then(|pairs| self.fill(pairs, true))?, // SETITEMS
            // BUILD
            b'b' => {
                let (state, top) = (self.pop(1)?[0], self.top()?);
                if let Object::Call(call) = &mut self.objects[top] {
                    call.state = Some(state);
                }
            }
            _ => {
                return invalid(format!(
                    "its pickle is damaged, or older than protocol 2: it has the instruction {code:#04x}"
                ));
            }
        }
        Ok(())
    }
}
