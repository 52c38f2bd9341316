//! Each kernel against plain loops: in `i64` bit for bit, or in `f64`.

use super::attention::{AttentionScales, Head};
use super::layer::{self, Images};
use super::rnn::{self, RnnScales, Weights};
use super::{Requantizer, Rescale, math, rows, table};
use crate::gemm::packing::Matrix;
use crate::rnn::{Cell, RnnLayer};
use crate::testing::{Case, for_all, plain_taps};

const Q16: f64 = 65_536.0;

/// Many of them are at the ends of their range.
fn halves(case: &mut Case, len: usize) -> Vec<i16> {
    case.values(len).iter().map(|value| (value * 40_000.0) as i16).collect()
}

fn bytes(case: &mut Case, len: usize) -> Vec<i8> {
    case.values(len).iter().map(|value| (value * 150.0) as i8).collect()
}

fn rescale(ratio: f64) -> Rescale {
    Rescale::new(ratio).unwrap()
}

fn stored(len: usize, columns: usize, run: impl FnOnce(layer::Store<'_>)) -> Vec<i64> {
    let mut out = vec![i64::MIN; len];
    run(&mut |(at, first), sums| {
        assert_eq!(at % columns, first);
        out[at..][..sums.len()].copy_from_slice(sums);
    });
    out
}

fn assert_within(found: &[i16], expected: &[f64], steps: f64) {
    assert_eq!(found.len(), expected.len());
    for (&found, expected) in found.iter().zip(expected) {
        assert!((f64::from(found) - expected).abs() <= steps, "{found} for {expected}");
    }
}

#[test]
fn linear_layers_match_plain_loops_and_do_not_overflow() {
    for_all(20, |case| {
        let (rows, depth, columns) = (case.size(1, 20), case.size(1, 1200), case.size(1, 20));
        let (mut x, mut weights) = (halves(case, rows * depth), bytes(case, columns * depth));
        x[..depth].fill(i16::MIN);
        weights[..depth].fill(i8::MIN);
        let sum = |at: usize| {
            let term = |k| {
                i64::from(x[at / columns * depth + k])
                    * i64::from(weights[at % columns * depth + k])
            };
            (0..depth).map(term).sum::<i64>()
        };
        let found = stored(rows * columns, columns, |store| {
            layer::multiply(case.level, depth, &x, &weights, store)
        });
        assert_eq!(found, (0..rows * columns).map(sum).collect::<Vec<_>>());
    });
}

#[test]
fn convolutions_match_plain_loops() {
    for_all(40, |case| {
        let (geometry, batch, is_depthwise) =
            (case.geometry_often_square(), case.size(1, 2), case.size(0, 2) == 0);
        let [groups, size, width] = if is_depthwise {
            [case.size(1, 20), 1, 1]
        } else {
            [case.size(1, 2), case.size(1, 4), case.size(1, 18)]
        };
        let (channels, outputs, taps) = (groups * size, groups * width, geometry.taps());
        let data = halves(case, batch * geometry.input_pixels() * channels);
        let weights = bytes(case, outputs * taps * size);
        let mut expected = vec![0; batch * geometry.output_pixels() * outputs];
        for (to, tap, from) in plain_taps(&geometry, batch) {
            for (output, term) in (0..outputs * size).map(|at| (at / size, at % size)) {
                let weight = if is_depthwise {
                    tap * outputs + output
                } else {
                    (output * taps + tap) * size + term
                };
                expected[to * outputs + output] +=
                    i64::from(data[from * channels + output / width * size + term])
                        * i64::from(weights[weight]);
            }
        }
        let (images, lines) =
            (Images { geometry: &geometry, data: &data, channels }, 0..geometry.lines(batch));
        let found = stored(expected.len(), outputs, |store| match is_depthwise {
            true => layer::depthwise(case.level, images, &weights, lines, store),
            false => {
                let patches = &mut vec![-1; layer::PIXELS * taps * size];
                layer::convolve(case.level, images, (&weights, groups), lines, patches, store);
            }
        });
        assert_eq!(found, expected);
    });
}

#[test]
fn the_exponential_and_the_gates_match_floats() {
    for x in (-30_i64 << 16..30 << 16).step_by(997).chain([0, 1 << 40, -1 << 40]) {
        let real = x as f64 / Q16;
        assert!(
            (math::exp_of_negative(x.abs()) as f64 / 2_f64.powi(30) - (-real.abs()).exp()).abs()
                < 1e-5
        );
        assert!((math::sigmoid(x) as f64 - Q16 / (1.0 + (-real).exp())).abs() <= 1.5, "{real}");
        assert!((math::tanh(x) as f64 - Q16 * real.tanh()).abs() <= 3.0, "{real}");
    }
}

#[test]
fn a_table_follows_a_logarithm_down_to_its_pole() {
    let function =
        |x: i32| 3000.0 * (f64::from(x.abs()) + 0.5).ln() * if x < 0 { -1.0 } else { 1.0 };
    let values: Vec<_> = table::knots().map(|x| function(x).round() as i32).collect();
    for x in i16::MIN..=i16::MAX {
        assert!((table::interpolate(&values, x) as f64 - function(x.into())).abs() < 1.5, "{x}");
    }
}

#[test]
fn softmax_and_layer_norm_match_floats() {
    for_all(20, |case| {
        let len = case.size(2, 700);
        let (x, mut out) = (halves(case, len), vec![0_i16; len]);
        let output = Requantizer { rescale: rescale(32_767.0 / 2_f64.powi(30)), zero_point: 0 };
        rows::softmax(len, rescale(Q16 / 4000.0), output, &x, &mut out);
        let powers: Vec<_> = x.iter().map(|&x| (f64::from(x) / 4000.0).exp()).collect();
        let total: f64 = powers.iter().sum();
        assert_within(
            &out,
            &powers.iter().map(|own| 32_767.0 * own / total).collect::<Vec<_>>(),
            1.0,
        );

        let (centred, count) = (case.size(0, 1) == 1, len as f64);
        let mean = if centred { x.iter().map(|&x| f64::from(x)).sum::<f64>() / count } else { 0.0 };
        let variance = x.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / count + 1e6;
        let Rescale { multiplier, shift } = rescale(1000.0 * 256.0 / Q16);
        let epilogue = layer::Epilogue {
            rescales: &[multiplier, shift].repeat(len),
            bias: &vec![7 * 256; len],
            residual: &[],
            limits: layer::Limits { residual: rescale(0.0), low: -900, high: i16::MAX },
        };
        rows::layer_norm(len, centred, (1e6 * count * count) as i64, &epilogue, &x, &mut out);
        let normal =
            |&x: &i16| (1000.0 * (f64::from(x) - mean) / variance.sqrt() + 7.0).max(-900.0);
        assert_within(&out, &x.iter().map(normal).collect::<Vec<_>>(), 1.0);
    });
}

#[test]
fn attention_matches_floats() {
    for_all(30, |case| {
        let [rows, count, depth, width] = [9, 12, 40, 20].map(|most| case.size(1, most));
        let [queries, keys, values] =
            [rows * depth, count * depth, count * width].map(|len| bytes(case, len));
        let (bias, causal) = (halves(case, rows * count), case.size(0, 1) == 1);
        let head = Head {
            queries: Matrix::row_major(&queries, rows, depth),
            keys: Matrix::row_major(&keys, count, depth),
            values: Matrix::row_major(&values, count, width),
            bias: Matrix::row_major(&bias, rows, count),
            causal,
        };
        let scales = AttentionScales {
            query_zero_point: 3,
            key_zero_point: -20,
            value_zero_point: 100,
            score: rescale(5e-5 * Q16),
            bias: rescale(1e-4 * Q16),
            output: Requantizer { rescale: rescale(100.0 / 256.0), zero_point: 0 },
        };
        let mut out = vec![0_i16; rows * width];
        head.attend(case.level, &scales, &mut vec![-1; count + width], &mut out);
        let element = |at: usize| {
            let (query, mut sum, mut total) = (at / width, 0.0, 0.0_f64);
            for key in (0..count).filter(|key| !causal || key + rows <= query + count) {
                let term = |k| {
                    (f64::from(queries[query * depth + k]) - 3.0)
                        * (f64::from(keys[key * depth + k]) + 20.0)
                };
                let added = match bias[query * count + key] {
                    i16::MIN => f64::NEG_INFINITY,
                    own => 1e-4 * f64::from(own),
                };
                let weight = (5e-5 * (0..depth).map(term).sum::<f64>() + added).exp();
                (sum, total) = (
                    sum + weight * (f64::from(values[key * width + at % width]) - 100.0),
                    total + weight,
                );
            }
            100.0 * sum / total.max(1e-300)
        };
        assert_within(&out, &(0..rows * width).map(element).collect::<Vec<_>>(), 3.0);
    });
}

#[test]
fn recurrent_cells_match_floats() {
    for_all(40, |case| {
        let cell = [Cell::Tanh, Cell::Relu, Cell::Gru, Cell::Lstm][case.size(0, 3)];
        let (hidden, steps, step) = (case.size(1, 40), case.size(1, 4), 2e-4);
        let (rows, width) = (cell.gates() * hidden, cell.states() * hidden);
        let (sums, matrix) = (halves(case, steps * rows), bytes(case, rows * hidden));
        let start: Vec<_> = halves(case, width).iter().map(|own| own / 8).collect();
        let bias: Vec<_> = halves(case, hidden).into_iter().map(i32::from).collect();
        let Rescale { multiplier, shift } = rescale(1e-3 * step * Q16);
        let scales = RnnScales {
            sums: rescale(1e-4 * Q16),
            state: rescale(step * Q16),
            output: rescale(1.0 / step / Q16),
        };
        let weights =
            Weights { matrix: &matrix, rescales: &[multiplier, shift].repeat(rows), bias: &bias };
        let mut out = vec![0; steps * width];
        rnn::unroll(
            case.level,
            (RnnLayer { cell, steps, hidden, cell_clip: 0.0 }, scales),
            weights,
            &sums,
            &start,
            &mut out,
        );

        let befores = [&start[..]].into_iter().chain(out.chunks(width));
        for ((before, sums), found) in befores.zip(sums.chunks(rows)).zip(out.chunks(width)) {
            let (old, sigmoid) =
                (|at: usize| step * f64::from(before[at]), |x: f64| 1.0 / (1.0 + (-x).exp()));
            let element = |at: usize| {
                let row = |gate: usize| gate * hidden + at % hidden;
                let own = |gate| {
                    (0..hidden)
                        .map(|k| 1e-3 * f64::from(matrix[row(gate) * hidden + k]) * old(k))
                        .sum::<f64>()
                };
                let sum = |gate| 1e-4 * f64::from(sums[row(gate)]) + own(gate);
                let memory = || {
                    old(hidden + at % hidden) * sigmoid(sum(1)) + sigmoid(sum(0)) * sum(2).tanh()
                };
                let value = match cell {
                    Cell::Tanh => sum(0).tanh(),
                    Cell::Relu => sum(0).max(0.0),
                    Cell::Gru => {
                        let new = (sum(2) - own(2)
                            + sigmoid(sum(0)) * (own(2) + f64::from(bias[at]) / Q16))
                            .tanh();
                        new + (old(at) - new) * sigmoid(sum(1))
                    }
                    Cell::Lstm if at < hidden => sigmoid(sum(3)) * memory().tanh(),
                    Cell::Lstm => memory(),
                };
                (value / step).min(32_767.0)
            };
            assert_within(found, &(0..width).map(element).collect::<Vec<_>>(), 1.5);
        }
    });
}
