//! [Attention](crate::fixed_point::attention) on bytes, with the same bits, as two products in the microkernels.
//!
//! A key's weight has 16 bits, so each query has two rows in the second product: its upper bytes and its lower ones.

use super::inputs::{self, SPARE};
use super::microkernel::{Factors, add_products};
use super::{Microkernels, Panels};
use crate::fixed_point::Rescale;
use crate::fixed_point::attention::{AttentionScales, Head};
use crate::fixed_point::math::{LARGEST_EXPONENT, LOG2_E, POWER_SERIES};
use crate::gemm::packing::Matrix;
use crate::simd::dot::{DotProduct, MOST_LANES, with_dot_product};
use crate::simd::integers::Integers;
use crate::simd::unrolled;

/// The rows of the microkernel, which is two vectors wide.
const ROWS: usize = 6;
/// Each score is under this in magnitude, and a hidden key gets twice its negative.
const LIMIT: i32 = 1 << 29;
/// The sums of more products of bytes could overflow.
const MOST_KEYS: usize = 1 << 15;
/// For fewer, packing the keys and values takes longer than it saves.
const LEAST_QUERIES: usize = 3;

#[derive(Clone, Debug)]
pub struct Attention {
    keys: Panels,
    values: Panels,
    scales: AttentionScales,
    /// A score is `(product * scale * multiplier + half) >> 32 >> shift`.
    score: Score,
    /// 0, 4, 8 and so on: the words of a row follow each other.
    words: std::sync::Arc<[u32]>,
}

#[derive(Clone, Copy, Debug)]
struct Score {
    scale: i32,
    multiplier: i32,
    half: i64,
    shift: i32,
}

impl Attention {
    /// `None` if the portable kernel is quicker, or the scores need more than 32 bits.
    pub fn new(
        microkernels: Microkernels,
        [queries, keys]: [usize; 2],
        [depth, width]: [usize; 2],
        (scales, has_bias): (AttentionScales, bool),
    ) -> Option<Self> {
        let (Rescale { multiplier, shift }, product) = (scales.score, 255 * 255 * depth as i64);
        let bias = if has_bias { scales.bias.apply(1 << 15).abs() } else { 0 };
        // The shift must be at least 32. The multiplier takes what it can of the difference, and the product the rest.
        let missing = (32 - shift).max(0);
        let (own, rest) = (missing.min(7), missing - missing.min(7));
        let fits = scales.score.apply(product).abs() + bias + 2 < LIMIT.into()
            && product << rest <= i32::MAX.into();
        if !fits
            || queries < LEAST_QUERIES
            || !(1..=MOST_KEYS).contains(&keys)
            || depth.min(width) == 0
        {
            return None;
        }
        let microkernels = Microkernels { widest: 2 * microkernels.lanes, ..microkernels };
        let panels = |run: usize, width: usize| Panels {
            microkernels,
            groups: 1,
            width: width.next_multiple_of(microkernels.widest),
            runs: 1,
            run,
            by_columns: false,
        };
        let score = Score {
            scale: 1 << rest,
            multiplier: multiplier << own,
            half: 1 << (shift + missing - 1),
            shift: shift + missing - 32,
        };
        let words =
            (0..keys.max(depth).div_ceil(microkernels.terms) as u32).map(|word| 4 * word).collect();
        Some(Self { keys: panels(depth, keys), values: panels(keys, width), scales, score, words })
    }

    /// The bytes from one row of inputs to the next, in either product.
    fn row_step(&self) -> usize {
        (self.keys.run.max(self.keys.width) * self.keys.microkernels.input_size() + SPARE)
            .next_multiple_of(64)
    }

    /// In words: the packed keys and values, what each one's columns start from, the scores, the sums, a row of bytes, and the inputs.
    fn lens(&self) -> [usize; 8] {
        let (keys, width) = (self.keys.width, self.values.width);
        [
            self.keys.len() / 4,
            self.values.len() / 4,
            keys,
            width,
            ROWS * keys,
            2 * ROWS * width,
            keys / 2,
            2 * ROWS * self.row_step() / 4,
        ]
        .map(|len| len.next_multiple_of(MOST_LANES))
    }

    pub fn scratch_bytes(&self) -> usize {
        self.lens().iter().sum::<usize>() * size_of::<i32>()
    }

    /// `head` has the sizes that this was made for.
    pub fn attend(&self, head: &Head<'_, i8>, scratch: &mut [i32], out: &mut [i8]) {
        let _: Option<()> = with_dot_product!(self.keys.microkernels.level, |dot| dot.enable(
            #[inline(always)]
            || self.attend_with(dot, head, scratch, out)
        ));
    }

    #[inline(always)]
    fn attend_with<D: DotProduct>(
        &self,
        dot: D,
        head: &Head<'_, i8>,
        mut scratch: &mut [i32],
        out: &mut [i8],
    ) {
        let (Head { queries, keys, values, .. }, scales, step) =
            (head, &self.scales, self.row_step());
        assert_eq!([keys.columns, keys.rows], [self.keys.run, self.values.run]);
        let [packed_keys, packed_values, key_terms, value_totals, scores, sums, bytes, inputs] =
            self.lens().map(|len| scratch.split_off_mut(..len).expect("it is that long"));
        let (bytes, inputs): (&mut [i8], &mut [u8]) =
            (bytemuck::cast_slice_mut(bytes), bytemuck::cast_slice_mut(inputs));
        let [query_zero, key_zero] =
            [scales.query_zero_point, scales.key_zero_point].map(i32::from);
        pack_keys::<D>(keys, packed_keys);
        pack_values::<D>(values, packed_values);
        value_totals.fill(0);
        for (key, term) in key_terms[..keys.rows].iter_mut().enumerate() {
            *term = -(query_zero + i32::from(D::OFFSET)) * total(row(keys, key));
            value_totals
                .iter_mut()
                .zip(row(values, key))
                .for_each(|(total, &own)| *total += i32::from(own));
        }
        for (first, out) in (0..).step_by(ROWS).zip(out.chunks_mut(ROWS * values.columns)) {
            let (count, mut totals) = (out.len() / values.columns, [0; ROWS]);
            for index in 0..count {
                inputs::convert::<D>(
                    &queries.data[(first + index) * queries.row_step..],
                    queries.columns,
                    &mut inputs[index * step..],
                );
            }
            self.multiply(dot, inputs, (&self.keys, packed_keys), scores);
            for (index, scores) in scores.chunks_exact_mut(self.keys.width).take(count).enumerate()
            {
                let own = key_zero
                    * (query_zero * queries.columns as i32 - total(row(queries, first + index)));
                self.rescale(dot, own, key_terms, scores);
                self.mask(head, first + index, scores);
                totals[index] = weigh(dot, scores);
                let (upper, lower) = bytes[..2 * scores.len()].split_at_mut(scores.len());
                for ((upper, lower), &weight) in upper.iter_mut().zip(&mut *lower).zip(&*scores) {
                    (*upper, *lower) = (((weight >> 8) - 128) as i8, weight as i8 ^ i8::MIN);
                }
                inputs::convert::<D>(upper, keys.rows, &mut inputs[index * step..]);
                inputs::convert::<D>(lower, keys.rows, &mut inputs[(ROWS + index) * step..]);
            }
            let (upper, lower) = sums.split_at_mut(ROWS * self.values.width);
            self.multiply(dot, inputs, (&self.values, packed_values), upper);
            self.multiply(dot, &inputs[ROWS * step..], (&self.values, packed_values), lower);
            for (index, out) in out.chunks_exact_mut(values.columns).enumerate() {
                let (total, at) = (i64::from(totals[index]), index * self.values.width);
                let (inverse, zero) =
                    ((1 << 46) / total.max(1), total * i64::from(scales.value_zero_point));
                let parts = upper[at..].iter().zip(&lower[at..]).zip(&*value_totals);
                for (out, ((&upper, &lower), &column)) in out.iter_mut().zip(parts) {
                    let missing = (128 - i32::from(D::OFFSET)) * column;
                    let sum = (i64::from(upper + missing) << 8) + i64::from(lower + missing) - zero;
                    *out = scales.output.apply((sum * inverse) >> 38);
                }
            }
        }
    }

    /// Writes the sums of [`ROWS`] rows of `inputs`.
    #[inline(always)]
    fn multiply<D: DotProduct>(
        &self,
        dot: D,
        inputs: &[u8],
        (panels, weights): (&Panels, &[i32]),
        out: &mut [i32],
    ) {
        let (lanes, step, words) =
            (D::Vector::LANES, self.row_step(), &self.words[..panels.words()]);
        assert!(inputs.len() >= ROWS * step && 4 * words.len() <= step);
        let (rows, zero) =
            (core::array::from_fn(|row| (row * step) as u32), D::Vector::splat(dot.token(), 0));
        let strips = bytemuck::cast_slice(weights)[..panels.len()]
            .chunks_exact(2 * lanes * D::TERMS * words.len());
        for (strip, weights) in strips.enumerate() {
            let weights = weights.as_ptr();
            let mut factors =
                Factors { inputs: inputs.as_ptr(), rows: &[], words, weights, ahead: (weights, 0) };
            // SAFETY: each row has all its words, and a strip two vectors for each.
            let sums = unsafe {
                add_products::<D, ROWS, 2, false>(dot, &mut factors, rows, [[zero; 2]; ROWS])
            };
            unrolled!(ROWS, |row| {
                let out = &mut out[row * panels.width + 2 * strip * lanes..][..2 * lanes];
                sums[row][0].store(out);
                sums[row][1].store(&mut out[lanes..]);
            }; 0 1 2 3 4 5);
        }
    }

    /// From sums to scores. The zero points add `own` to all of them, and one of `terms` to each.
    #[inline(always)]
    fn rescale<D: DotProduct>(&self, dot: D, own: i32, terms: &[i32], scores: &mut [i32]) {
        let (token, Score { scale, multiplier, half, shift }) = (dot.token(), self.score);
        let [own, scale, multiplier, low, high, shift] =
            splat::<D, _>(dot, [own, scale, multiplier, half as i32, (half >> 32) as i32, shift]);
        for (scores, terms) in
            scores.chunks_exact_mut(D::Vector::LANES).zip(terms.chunks_exact(D::Vector::LANES))
        {
            let products =
                D::Vector::load(token, scores).add(D::Vector::load(token, terms)).add(own);
            dot.multiply_add_high::<false>(products.mul(scale), multiplier, [low, high])
                .shift_right(shift)
                .store(scores);
        }
    }

    #[inline(always)]
    fn mask(
        &self,
        Head { queries, keys, bias, causal, .. }: &Head<'_, i8>,
        query: usize,
        scores: &mut [i32],
    ) {
        let seen =
            if *causal { (keys.rows + query + 1).saturating_sub(queries.rows) } else { keys.rows };
        let (seen, hidden) = scores.split_at_mut(seen);
        hidden.fill(-2 * LIMIT);
        let masked = |score: i32, term: i16| {
            if term == i16::MIN {
                -2 * LIMIT
            } else {
                score + self.scales.bias.apply(term.into()) as i32
            }
        };
        match (bias.data.get(query * bias.row_step..).unwrap_or_default(), bias.column_step) {
            ([], _) => {}
            (terms, 1) => {
                seen.iter_mut().zip(terms).for_each(|(score, &term)| *score = masked(*score, term))
            }
            (terms, step) => seen
                .iter_mut()
                .enumerate()
                .for_each(|(key, score)| *score = masked(*score, terms[key * step])),
        }
    }
}

#[inline(always)]
fn row<'a>(matrix: &Matrix<'a, i8>, index: usize) -> &'a [i8] {
    &matrix.data[index * matrix.row_step..][..matrix.columns]
}

#[inline(always)]
fn total(row: &[i8]) -> i32 {
    row.iter().map(|&own| i32::from(own)).sum()
}

#[inline(always)]
fn splat<D: DotProduct, const N: usize>(dot: D, values: [i32; N]) -> [D::Vector; N] {
    let mut vectors = [D::Vector::splat(dot.token(), 0); N];
    for (vector, value) in vectors.iter_mut().zip(values) {
        *vector = D::Vector::splat(dot.token(), value);
    }
    vectors
}

/// As [`Panels::pack`] with a column for each key, but a word at a time.
#[inline(always)]
fn pack_keys<D: DotProduct>(keys: &Matrix<'_, i8>, out: &mut [i32]) {
    out.fill(0);
    let (out, strip): (&mut [i8], _) = (bytemuck::cast_slice_mut(out), 2 * D::Vector::LANES);
    let words = keys.columns.div_ceil(D::TERMS);
    for key in 0..keys.rows {
        let (first, terms) =
            (key / strip * strip * words + key % strip, row(keys, key).chunks_exact(D::TERMS));
        let rest = terms.remainder();
        for (word, terms) in terms.enumerate() {
            out[(first + word * strip) * D::TERMS..][..D::TERMS].copy_from_slice(terms);
        }
        out[(first + (words - 1) * strip) * D::TERMS..]
            .iter_mut()
            .zip(rest)
            .for_each(|(to, &own)| *to = own);
    }
}

/// The same with a term for each key.
#[inline(always)]
fn pack_values<D: DotProduct>(values: &Matrix<'_, i8>, out: &mut [i32]) {
    out.fill(0);
    let (out, strip): (&mut [i8], _) = (bytemuck::cast_slice_mut(out), 2 * D::Vector::LANES);
    let words = values.rows.div_ceil(D::TERMS);
    for key in 0..values.rows {
        for (index, columns) in row(values, key).chunks(strip).enumerate() {
            let to =
                &mut out[(index * words + key / D::TERMS) * strip * D::TERMS..][..strip * D::TERMS];
            to.chunks_exact_mut(D::TERMS)
                .zip(columns)
                .for_each(|(word, &own)| word[key % D::TERMS] = own);
        }
    }
}

/// Turns `scores` into weights, as [`exp_of_negative`](crate::fixed_point::math::exp_of_negative) does, and returns their total.
#[inline(always)]
fn weigh<D: DotProduct>(dot: D, scores: &mut [i32]) -> i32 {
    let largest = scores.iter().copied().fold(-LIMIT, i32::max);
    let [largest, zero, end, log2_e, one, half, fifteen, sixteen] = splat::<D, _>(
        dot,
        [largest, 0, LARGEST_EXPONENT as i32, LOG2_E as i32, 1 << 30, 1 << 14, 15, 16],
    );
    let [four, upper, whole_unit] = splat::<D, _>(dot, [4, 1 << 15, 1 << 16]);
    let terms = splat::<D, _>(dot, POWER_SERIES.map(|own| own as i32));
    for scores in scores.chunks_exact_mut(D::Vector::LANES) {
        let below = largest.sub(D::Vector::load(dot.token(), scores)).clamp(zero, end);
        let power = below.mul(four).mul_high(log2_e);
        let whole = power.shift_right(sixteen);
        // A product with this and then with 2 is one with the fraction.
        let (fraction, mut sum) = (power.sub(whole.mul(whole_unit)).mul(upper), zero);
        for term in terms {
            sum = dot.multiply_add_high::<false>(
                sum.add(term).add(sum.add(term)),
                fraction,
                [zero; 2],
            );
        }
        one.add(sum).shift_right(whole).add(half).shift_right(fifteen).store(scores);
    }
    scores.iter().sum()
}
