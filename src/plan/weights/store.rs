//! Packs a program's constants, each once, and shares them with the other plans of this process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use super::packed_graph::Packed;
use super::{Bytes, Packing};
use crate::graph::ir::view_of;
use crate::tensor::{Array, Layout};
use crate::{Error, Result};

/// The memory that a plan may still take.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    limit: usize,
    spent: usize,
}

impl Budget {
    pub const UNLIMITED: Self = Self::new(usize::MAX);

    pub const fn new(limit: usize) -> Self {
        Self { limit, spent: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn raise(&mut self, bytes: usize) {
        self.limit = self.limit.saturating_add(bytes);
    }

    /// Fails unless there is room for so many more `bytes`.
    pub fn check(&self, bytes: usize) -> Result<()> {
        if self.spent.saturating_add(bytes) <= self.limit {
            return Ok(());
        }
        let reason = format!(
            "it needs more memory than the limit of {} bytes; `load_with_limit` sets another",
            self.limit
        );
        Err(Error::op("load", &[], reason))
    }

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.check(bytes).map(|()| self.spent = self.spent.saturating_add(bytes))
    }
}

/// The view `layout` of the data of this number, and how to store it.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub data: usize,
    pub layout: Layout,
    pub packing: Packing,
}

/// The length and the checksum of some bytes.
type Digest = (usize, u32);

pub struct Store {
    /// The graph's data, and then what lowering has made.
    pub data: Vec<Array>,
    pub constants: Vec<Arc<Bytes>>,
    /// For each piece of the graph's data, a constant that has all of it.
    pub packed: Vec<Option<Packed>>,
    pub budget: Budget,
    by_parts: HashMap<String, usize>,
    by_digest: HashMap<Digest, usize>,
}

impl Store {
    pub fn new(data: &[Array], budget: Budget) -> Self {
        let (constants, by_parts, by_digest) = Default::default();
        Self {
            data: data.into(),
            constants,
            packed: vec![None; data.len()],
            budget,
            by_parts,
            by_digest,
        }
    }

    /// The number of the constant that holds `parts`, one after another.
    pub fn store(&mut self, parts: &[Part]) -> Result<usize> {
        let key = format!("{parts:?}");
        if let Some(&known) = self.by_parts.get(&key) {
            return Ok(known);
        }
        let (mut ranges, mut end) = (Vec::new(), 0_usize);
        for Part { data, layout, packing } in parts {
            // Before any product of sizes can overflow.
            let size = self.data[*data].dtype().size();
            self.budget.check(layout.len() * size)?;
            let start = end;
            end = end.saturating_add(packing.len(layout.len()).saturating_mul(size));
            ranges.push(start..end);
        }
        self.budget.spend(end)?;
        let mut bytes = Bytes::zeros(end)?;
        for (part, range) in parts.iter().zip(&ranges) {
            part.packing
                .write(&view_of(&self.data[part.data], part.layout), &mut bytes[range.clone()])?;
        }
        let index = self.add(bytes);
        for (&part, range) in parts.iter().zip(ranges) {
            if let Some(packed @ None) = self.packed.get_mut(part.data) {
                *packed = Packed::new(&self.data[part.data], part, &self.constants[index], range);
            }
        }
        self.by_parts.insert(key, index);
        Ok(index)
    }

    /// The number of the constant that holds a copy of `bytes`.
    pub fn store_bytes(&mut self, bytes: &[u8]) -> Result<usize> {
        self.budget.spend(bytes.len())?;
        let mut copy = Bytes::zeros(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(self.add(copy))
    }

    fn add(&mut self, bytes: Bytes) -> usize {
        let mut checksum = flate2::Crc::new();
        checksum.update(&bytes);
        let digest = (bytes.len(), checksum.sum());
        if let Some(&known) =
            self.by_digest.get(&digest).filter(|&&known| **self.constants[known] == *bytes)
        {
            return known;
        }
        self.by_digest.insert(digest, self.constants.len());
        self.constants.push(shared(digest, bytes));
        self.constants.len() - 1
    }
}

/// The copy of `bytes` that some plan holds already, or else these. Going by contents, plans of one model for other
/// sizes find each other's weights, also if those were computed, or loaded from separate files.
fn shared(digest: Digest, bytes: Bytes) -> Arc<Bytes> {
    static HELD: LazyLock<Mutex<HashMap<Digest, Weak<Bytes>>>> = LazyLock::new(Mutex::default);
    let held = || HELD.lock().unwrap_or_else(PoisonError::into_inner);
    let known = held().get(&digest).and_then(Weak::upgrade);
    if let Some(known) = known.filter(|known| ***known == *bytes) {
        return known;
    }
    let (own, mut held) = (Arc::new(bytes), held());
    // Before the table grows, it forgets what has been freed.
    if held.len() == held.capacity() {
        held.retain(|_, other| other.strong_count() > 0);
        let len = held.len();
        held.reserve(len);
    }
    held.insert(digest, Arc::downgrade(&own));
    own
}
