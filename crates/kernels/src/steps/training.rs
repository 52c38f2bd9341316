//! The other steps of training: batch norm's passes, dropout, norms and the optimisers.

use num_traits::Float;
use shapewise_macros::{Source, step};

use super::{Context, Rule, slice_of_mut};
use crate::elementwise::dropout::{dropout, random_bits};
use crate::elementwise::update::{self, update};
use crate::norm::batch_norm::{Centred, affine, column_dots, column_sums};
use crate::reduce::{scaled_norm, squares};

/// For each `part` of its `len` elements: each channel's sum of `a`, and then of `a * b`, both less their centres.
#[derive(Clone, Copy, Debug, Source)]
pub struct ChannelSums {
    pub channels: usize,
    pub len: usize,
    pub part: usize,
}

#[step(unit = 2 * self.channels, cost = (len / self.channels).saturating_mul(self.part))]
impl ChannelSums {
    pub fn run(
        &self,
        context: Context,
        a: &[f32],
        a_centre: &[f32],
        b: &[f32],
        b_centre: &[f32],
        out: &mut [f32],
    ) {
        let channels = self.channels;
        for (index, out) in context.items(out, 2 * channels).zip(out.chunks_exact_mut(2 * channels))
        {
            let [a, b] = [(a, a_centre), (b, b_centre)].map(|(values, centre)| Centred {
                values: &values[index * self.part..self.len.min((index + 1) * self.part)],
                centre: &centre[..channels],
            });
            let (sums, dots) = out.split_at_mut(channels);
            column_dots(context.level, a, b, dots);
            column_sums(context.level, a, sums);
        }
    }
}

/// An [`Affine`](super::Affine) with a second term.
#[derive(Clone, Copy, Debug, Source)]
pub struct AffineSum {
    pub channels: usize,
}

#[step(unit = self.channels, cost = len.saturating_mul(2))]
impl AffineSum {
    pub fn run(
        &self,
        context: Context,
        a: &[f32],
        a_centre: &[f32],
        a_scale: &[f32],
        b: &[f32],
        b_centre: &[f32],
        b_scale: &[f32],
        shift: &[f32],
        out: &mut [f32],
    ) {
        let terms =
            [(a, a_centre, a_scale), (b, b_centre, b_scale)].map(|(values, centre, scale)| {
                (Centred { values: &values[context.start..], centre }, scale)
            });
        affine(context.level, &terms, &shift[..self.channels], out);
    }
}

/// Its key is so many draws on from where a stream is: its seed, and how many keys it has given.
#[derive(Clone, Copy, Debug, Source)]
pub struct Dropout {
    pub rate: f64,
    pub draw: usize,
}

#[step(unit = super::LINES, cost = len.saturating_mul(4))]
impl Dropout {
    pub fn run(&self, context: Context, x: &[f32], stream: &[i64], out: &mut [f32]) {
        let key = random_bits(
            stream[0].cast_unsigned(),
            stream[1].cast_unsigned().wrapping_add(self.draw as u64),
        );
        dropout(context.level, key, self.rate, context.start, &x[context.start..], out);
    }
}

/// The Euclidean norm of `len` elements.
#[derive(Clone, Copy, Debug, Source)]
pub struct Norm {
    pub len: usize,
}

#[step(cost = self.len / 2)]
impl Norm {
    pub fn run(&self, context: Context, x: &[f32], out: &mut [f32]) {
        squares(context.level, &x[..self.len], out);
        out[0] = if out[0].is_infinite() {
            scaled_norm(self.len, &|at| x[at])
        } else {
            Float::sqrt(out[0])
        };
    }
}

/// Moves `len` of a parameter's weights, from `start` on, unless the step is skipped.
///
/// Its output is several states that lie `pitch` bytes apart: the weights, the moments that it has, the
/// average if it has one, and the count of steps.
#[derive(Clone, Copy, Debug, Source)]
pub struct Update {
    pub rule: Rule,
    /// Its rate is the first plus the second times the learning rate.
    pub rate: [f64; 2],
    pub weight_decay: f64,
    /// The three of the rule, and then the average.
    pub has: [bool; 4],
    pub average_decay: f64,
    /// What the count was when the average began.
    pub average_start: isize,
    pub start: usize,
    pub len: usize,
    pub pitch: usize,
}

#[step(cost = self.len.saturating_mul(3))]
impl Update {
    pub fn run(
        &self,
        context: Context,
        gradient: &[f32],
        is_finite: &[u8],
        scale: &[f32],
        rate: &[f32],
        out: &mut [u8],
    ) {
        if is_finite[0] == 0 {
            return;
        }
        let (planes, count) = out.split_at_mut(out.len() - size_of::<i64>());
        let count = &mut slice_of_mut::<i64>(count)[0];
        *count = count.saturating_add(i64::from(self.start == 0));
        let mut planes = planes
            .chunks_exact_mut(self.pitch)
            .map(|own| &mut slice_of_mut::<f32>(own)[self.start..][..self.len]);
        let weights = planes.next().unwrap_or_default();
        let [first, second, third, average] =
            self.has.map(|has| has.then(|| planes.next()).flatten().unwrap_or_default());
        let part = update::Update {
            rate: self.rate[0] + self.rate[1] * f64::from(rate[0]),
            weight_decay: self.weight_decay,
            count: count.cast_unsigned(),
            weights,
            gradient: (&gradient[..self.len], scale[0]),
            moments: [first, second, third],
        };
        update(context.level, self.rule, part);
        let averaged = count.saturating_sub(self.average_start as i64).max(1).cast_unsigned();
        update::follow(context.level, (self.average_decay, averaged), weights, average);
    }
}
