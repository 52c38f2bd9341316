//! Chooses the kernel that requantizes a layer's sums, and feeds it.

use super::{CHUNK, RELU, RESIDUAL, RequantizeKernel, Rows, TWICE, UNIFORM, kernels, portable};
use crate::gemm::epilogue::Residual;
use crate::int8::requantize::{ChannelMultiplier, OutputScale, Requantize};
use crate::simd::unrolled;

/// The columns that a kernel requantizes at a time.
const BLOCK: usize = 4;

/// A [`Requantize`] with its type of multiplier put into its kernels, so that a driver is compiled once.
pub struct Epilogue<'a> {
    pub(super) bias: &'a [i32],
    multipliers: &'a [u8],
    shifts: &'a [i32],
    scale: OutputScale,
    residual: Residual<'a, i8>,
    kind: usize,
    kernel: RequantizeKernel,
}

/// An epilogue whose sizes have been checked against an output.
pub(super) struct Writer<'a> {
    epilogue: &'a Epilogue<'a>,
    rows: Rows,
    /// The bytes of a channel's multiplier, or 0 if they share one.
    step: usize,
}

impl<'a> Epilogue<'a> {
    #[inline(always)]
    pub fn of<M: ChannelMultiplier>(requantize: &Requantize<'a, M>) -> Self {
        let Requantize { bias, multipliers, shifts, output_scale: scale, residual } = *requantize;
        macro_rules! kind {
            ($kind:expr) => {
                ($kind, kernels::requantize::<{ $kind }> as RequantizeKernel)
            };
        }
        let (kind, kernel) =
            match (M::ROUNDS_TWICE, requantize.is_uniform(), scale.offset == i8::MIN.into()) {
                (false, ..) if matches!(residual, Residual::None) => kind!(0),
                (false, ..) => kind!(RESIDUAL),
                (true, false, false) => kind!(TWICE),
                (true, false, true) => kind!(TWICE | RELU),
                (true, true, false) => kind!(TWICE | UNIFORM),
                (true, true, true) => kind!(TWICE | UNIFORM | RELU),
            };
        Self {
            bias,
            multipliers: bytemuck::cast_slice(multipliers),
            shifts,
            scale,
            residual,
            kind,
            kernel,
        }
    }

    /// For an output of so many `channels`, which is only written through `out` from now on.
    pub(super) fn writer(&self, channels: usize, out: *mut [i8]) -> Writer<'_> {
        let (size, read) = (
            if self.kind & TWICE == 0 { 2 } else { 4 },
            if self.kind & UNIFORM == 0 { channels } else { BLOCK },
        );
        assert!(
            self.multipliers.len() / size >= read
                && (self.kind & TWICE == 0 || self.shifts.len() >= read)
        );
        let residual = match self.residual {
            Residual::Slice(values) => values[..out.len()].as_ptr(),
            _ => out.cast_const().cast(),
        };
        let OutputScale { unit, weight, offset, .. } = self.scale;
        let (sums, multipliers, shifts) = (core::ptr::null(), core::ptr::null(), core::ptr::null());
        let rows = Rows {
            sums,
            gap: 0,
            first: 0,
            columns: 0,
            multipliers,
            shifts,
            offset,
            unit,
            weight,
            residual: residual.wrapping_sub(out.addr()),
        };
        Writer { epilogue: self, rows, step: if self.kind & UNIFORM == 0 { size } else { 0 } }
    }

    /// Applies the activation's limits, unless saturation has.
    pub(super) fn limit(&self, out: &mut [i8]) {
        let ([low, high], mut at) = (self.scale.limits, 0);
        while self.kind & TWICE != 0 && (low > i8::MIN || high < i8::MAX) && at < out.len() {
            (out[at], at) = (
                if out[at] < low {
                    low
                } else if out[at] > high {
                    high
                } else {
                    out[at]
                },
                at + 1,
            );
        }
    }
}

impl Writer<'_> {
    /// Has it write so many `columns` from the channel `first` on, from rows of sums that are `step` apart.
    #[inline(always)]
    pub fn select(&mut self, sums: *const i32, step: usize, first: usize, columns: usize) {
        self.rows.multipliers = self.epilogue.multipliers.as_ptr().wrapping_add(first * self.step);
        self.rows.shifts = self.epilogue.shifts.as_ptr().wrapping_byte_add(first * self.step);
        (self.rows.sums, self.rows.gap, self.rows.first, self.rows.columns) =
            (sums, 4 * (step - columns), first, columns);
    }

    /// # Safety
    /// What was selected is at least one column, lies within the channels, and has sums for `count` rows. That is at least 1, and each
    /// of `outs` is a pixel of the output.
    #[inline(always)]
    pub unsafe fn write(&self, outs: *const *mut i8, count: usize) {
        // SAFETY: the caller vouches for the rows, and `writer` has checked the rest.
        unsafe {
            match self.rows.columns % BLOCK {
                0 => (self.epilogue.kernel)(&self.rows, outs, count),
                _ => self.write_unevenly(outs, count),
            }
        }
    }

    #[inline(never)]
    unsafe fn write_unevenly(&self, outs: *const *mut i8, count: usize) {
        let Rows { gap, columns, .. } = self.rows;
        let (whole, rest) = (columns - columns % BLOCK, columns % BLOCK);
        // SAFETY: as for `write`.
        unsafe {
            if whole > 0 {
                (self.epilogue.kernel)(
                    &Rows { gap: gap + 4 * rest, columns: whole, ..self.rows },
                    outs,
                    count,
                );
            }
            portable::requantize_from(self.epilogue.kind, whole, &self.rows, outs, count);
        }
    }
}

/// Requantizes the sum of what the two `tables` make of each pair of bytes. With no `first`, that is in `out`. All have one multiplier.
pub fn add(
    tables: &[[i32; 256]; 2],
    epilogue: &Epilogue<'_>,
    first: Option<&[i8]>,
    second: &[i8],
    out: &mut [i8],
) {
    assert!(
        epilogue.kind & UNIFORM != 0
            && first.unwrap_or(second).len() >= out.len()
            && second.len() >= out.len()
    );
    let (mut sums, len, all) = ([0; CHUNK], out.len(), &raw mut *out);
    let (mut writer, mut done) = (epilogue.writer(CHUNK, all), 0);
    let (first, second) = (first.map_or(all.cast_const().cast(), <[i8]>::as_ptr), second.as_ptr());
    while done < len {
        let count = if len - done < CHUNK { len - done } else { CHUNK };
        // SAFETY: all three have `len` bytes, and the sums have room for `count`.
        unsafe {
            let (mut a, mut b, mut sum) =
                (first.add(done).cast::<u8>(), second.add(done).cast::<u8>(), sums.as_mut_ptr());
            let (whole, end) = (sum.add(count - count % 8), sum.add(count));
            macro_rules! next {
                ($count:literal) => {{
                    unrolled!($count, |at| *sum.add(at) = tables[0][usize::from(*a.add(at))]
                        .wrapping_add(tables[1][usize::from(*b.add(at))]));
                    (a, b, sum) = (a.add($count), b.add($count), sum.add($count));
                }};
            }
            while sum != whole {
                next!(8);
            }
            while sum != end {
                next!(1);
            }
            writer.select(sums.as_ptr(), count, 0, count);
            writer.write(&all.cast::<i8>().add(done), 1);
        }
        done += count;
    }
    epilogue.limit(out);
}
