//! Reads the options of a custom op, which are a FlexBuffer's map from names to numbers.

use super::flatbuffer::part;
use crate::error::{Outcome, damaged, need, unsupported};

/// The codes of its types.
const INT: u8 = 1;
const UINT: u8 = 2;
const MAP: u8 = 9;
const BOOL: u8 = 26;

/// The unsigned number of `width` bytes at `at`.
fn number(bytes: &[u8], at: usize, width: usize) -> Outcome<u64> {
    if !matches!(width, 1 | 2 | 4 | 8) {
        return damaged("an op's options are not a FlexBuffer");
    }
    Ok(part(bytes, at, width)?.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)))
}

/// Where the offset at `at` leads. Each points backwards.
fn follow(bytes: &[u8], at: usize, width: usize) -> Outcome<usize> {
    Ok(at.wrapping_sub(number(bytes, at, width)?.try_into().unwrap_or(usize::MAX)))
}

/// The integers of a map that has just these `names`, in their alphabetical order.
pub fn integers<const N: usize>(bytes: &[u8], names: [&str; N]) -> Outcome<[i64; N]> {
    let &[.., ty, root_width] = bytes else {
        return need(N == 0, "it has no options").map(|()| [0; N]);
    };
    need(ty >> 2 == MAP, "its options are not a map")?;
    let (width, root_width) = (1 << (ty & 3), usize::from(root_width));
    let start = follow(bytes, bytes.len().wrapping_sub(2 + root_width), root_width)?;
    // Before the values come their keys' place and width, and their number.
    let before = |fields: usize| start.wrapping_sub(fields * width);
    let other = || unsupported(format!("its options must be {names:?}"));
    if number(bytes, before(1), width)? != N as u64 {
        return other();
    }
    let (keys, key_width) =
        (follow(bytes, before(3), width)?, number(bytes, before(2), width)?.min(16) as usize);
    let mut all = [0; N];
    for (index, (name, own)) in names.iter().zip(&mut all).enumerate() {
        let key = follow(bytes, keys.saturating_add(index * key_width), key_width)?;
        if part(bytes, key, name.len() + 1).ok().and_then(|own| own.strip_suffix(b"\0"))
            != Some(name.as_bytes())
        {
            return other();
        }
        let (bits, spare) = (number(bytes, start + index * width, width)?, 64 - 8 * width);
        *own = match part(bytes, start + N * width + index, 1)?[0] >> 2 {
            INT => bits.cast_signed() << spare >> spare,
            UINT | BOOL => bits.try_into().unwrap_or(i64::MAX),
            _ => return unsupported(format!("its option {name:?} is not an integer")),
        };
    }
    Ok(all)
}
