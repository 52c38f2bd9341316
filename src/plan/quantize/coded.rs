//! Tensors that are stored as bytes.

use crate::plan::layout::Value;
use crate::runtime::Coding;
use crate::tensor::Array;
use crate::{DType, Result};

/// Bytes, and what they stand for. An elementwise function changes only that, and so needs no step of its own.
#[derive(Clone, Debug)]
pub struct Coded {
    pub bytes: Value,
    /// The value of each of the 256 bytes, by its bits.
    pub meanings: Array,
    /// The ops that are in `meanings`, for the name of the step that looks them up.
    pub pending: Vec<&'static str>,
}

/// Each byte, by its bits.
pub fn all_bytes() -> impl Iterator<Item = i8> {
    (0..=u8::MAX).map(u8::cast_signed)
}

impl Coded {
    pub fn with_meanings(bytes: Value, meaning: impl Fn(i8) -> f32) -> Result<Self> {
        let mut meanings = Array::row_major(DType::F32, &[256])?;
        meanings.dense_mut().iter_mut().zip(all_bytes()).for_each(|(to, byte)| *to = meaning(byte));
        Ok(Self { bytes, meanings, pending: Vec::new() })
    }

    pub fn new(bytes: Value, coding: Coding) -> Result<Self> {
        Self::with_meanings(bytes, |byte| coding.decode(byte))
    }

    /// The coding that gives the meanings, to within their rounding, if one does.
    pub fn coding(&self) -> Option<Coding> {
        if (self.bytes.dtype, self.meanings.dtype()) != (DType::I8, DType::F32) {
            return None;
        }
        let meanings = self.meanings.dense::<f32>();
        let zero = all_bytes().zip(meanings).min_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?.0;
        let beside = if zero < i8::MAX { zero + 1 } else { zero - 1 };
        let coding = Coding { scale: meanings[usize::from(beside.cast_unsigned())].abs(), zero };
        let fits = all_bytes()
            .zip(meanings)
            .all(|(byte, meaning)| (coding.decode(byte) - meaning).abs() <= 1e-2 * coding.scale);
        (fits && coding.scale.is_normal()).then_some(coding)
    }
}

/// The coding whose bytes span `range` and zero, in steps of at least `least`.
pub fn covering([low, high]: [f32; 2], least: f64) -> Option<Coding> {
    /// Any step does for a tensor of zeros, if the products of several such do not underflow.
    const SMALLEST: f64 = 1e-12;
    let (low, high) = (f64::from(low.min(0.0)), f64::from(high.max(0.0)));
    let scale = ((high - low) / 255.0).max(least).max(SMALLEST);
    let coding = Coding { scale: scale as f32, zero: (-128.0 - low / scale).round() as i8 };
    (coding.scale * 255.0).is_finite().then_some(coding)
}

/// The least step of a sum, as a share of a term's: a larger weight would overflow.
pub const LEAST_SHARE: f64 = 1.0 / 32.0;

/// The weights and the offset with which the bytes of `terms`, each times its sign, add up to one of `sum`. They count
/// in 2^-16, and the offset rounds.
pub fn weighed<const N: usize>(terms: [(Coding, f64); N], sum: Coding) -> ([i32; N], i32) {
    let weights = terms.map(|(term, sign)| {
        (sign * f64::from(term.scale) / f64::from(sum.scale) * 65_536.0).round() as i32
    });
    let zeros: i32 =
        terms.iter().zip(weights).map(|((term, _), weight)| i32::from(term.zero) * weight).sum();
    (weights, (i32::from(sum.zero) << 16) + (1 << 15) - zeros)
}
