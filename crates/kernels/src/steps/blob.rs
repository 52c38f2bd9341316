//! Weights that are a file of their own, and the checks of emitted code's self-test.
//!
//! The file starts with 32 bytes: [`MAGIC`], the fingerprint of the code that it is for, and the CRC-32 of all that follows the 32.

use core::fmt;
use core::ops::Range;

use super::{Plain, slice_of};

pub const MAGIC: [u8; 8] = *b"\x89SWBLOB\n";
/// That of a training step's saved state, which has the same header.
pub const STATE_MAGIC: [u8; 8] = *b"\x89SWLRN1\n";
pub const HEADER_BYTES: usize = 32;

/// Why some bytes are not the weights of an emitted model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeightsError {
    /// They are no file of weights. Erased flash is not.
    Missing,
    /// They are for other layers, sizes, options or another name, or from another version of shapewise.
    OtherModel,
    /// They are cut short, or their checksum does not match.
    Damaged,
    /// Their address is no multiple of 8.
    Misaligned,
}

impl fmt::Display for WeightsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "these bytes are not a file of weights",
            Self::OtherModel => {
                "these weights are for another model, or from another version of shapewise"
            }
            Self::Damaged => "these weights are truncated or damaged",
            Self::Misaligned => "weights must start at a multiple of 8 bytes",
        })
    }
}

impl core::error::Error for WeightsError {}

/// As in zip and PNG, from a table of 64 bytes.
pub fn checksum(bytes: &[u8]) -> u32 {
    const TABLE: [u32; 16] = {
        let (mut table, mut at) = ([0; 16], 0);
        while at < 4 * table.len() {
            let own = if at % 4 == 0 { at as u32 / 4 } else { table[at / 4] };
            (table[at / 4], at) = ((own >> 1) ^ ((own & 1) * 0xedb8_8320), at + 1);
        }
        table
    };
    let half = |sum: u32| sum >> 4 ^ TABLE[sum as usize % 16];
    !bytes.iter().fold(!0, |sum, &byte| half(half(sum ^ u32::from(byte))))
}

/// What goes before `contents`.
pub fn header((magic, fingerprint): ([u8; 8], u64), contents: &[u8]) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(&magic);
    header[8..16].copy_from_slice(&fingerprint.to_le_bytes());
    header[16..20].copy_from_slice(&checksum(contents).to_le_bytes());
    header
}

/// The contents of the file of `len` bytes that `bytes` start with.
fn checked(
    bytes: &[u8],
    (magic, fingerprint): ([u8; 8], u64),
    len: usize,
) -> Result<&[u8], WeightsError> {
    let header = bytes
        .first_chunk::<HEADER_BYTES>()
        .filter(|own| own[..8] == magic)
        .ok_or(WeightsError::Missing)?;
    if header[8..16] != fingerprint.to_le_bytes() {
        return Err(WeightsError::OtherModel);
    }
    bytes
        .get(HEADER_BYTES..len)
        .filter(|own| header[16..20] == checksum(own).to_le_bytes())
        .ok_or(WeightsError::Damaged)
}

/// The state of `len` bytes that `bytes` hold after a [`header`].
pub fn saved_state(bytes: &[u8], fingerprint: u64, len: usize) -> Result<&[u8], WeightsError> {
    checked(bytes, (STATE_MAGIC, fingerprint), HEADER_BYTES + len)
}

/// A file of `N` bytes that has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Blob<'a, const N: usize>(&'a [u8; N]);

impl<'a, const N: usize> Blob<'a, N> {
    /// More `bytes` may follow it.
    pub fn new(bytes: &'a [u8], fingerprint: u64) -> Result<Self, WeightsError> {
        checked(bytes, (MAGIC, fingerprint), N)?;
        let own = bytes.first_chunk().ok_or(WeightsError::Damaged)?;
        if own.as_ptr().addr().is_multiple_of(8) {
            Ok(Self(own))
        } else {
            Err(WeightsError::Misaligned)
        }
    }

    #[inline(always)]
    pub fn get<T: Plain>(self, bytes: Range<usize>) -> &'a [T] {
        slice_of(&self.0[bytes])
    }

    #[inline(always)]
    pub fn number<T: Plain>(self, at: usize) -> T {
        bytemuck::pod_read_unaligned(&self.0[at..at + size_of::<T>()])
    }
}

/// Whether each of `found` is within this `share` of the largest that is `expected`, or the same non-number.
pub fn is_near(found: &[f32], expected: &[f32], share: f32) -> bool {
    let tolerance = share
        * expected
            .iter()
            .filter(|own| own.is_finite())
            .fold(0.0, |largest, own| own.abs().max(largest));
    found
        .iter()
        .zip(expected)
        .all(|(&a, &b)| a == b || (a - b).abs() <= tolerance || a.is_nan() && b.is_nan())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checksum_has_its_check_value() {
        assert_eq!(super::checksum(b"123456789"), 0xcbf4_3926);
    }
}
