//! Each kernel against plain loops in `i64`, bit for bit.

use super::gemm::{self, Images, Layer};
use super::packed::{self, Microkernels, Rounding};
use super::requantize::{ChannelMultiplier, OutputScale, Requantize, stored};
use super::rows::{self, QuantParams};
use super::{depthwise, pool};
use crate::conv::geometry::Geometry;
use crate::conv::window::WindowSizes;
use crate::fixed_point::attention::{AttentionScales, Head};
use crate::fixed_point::{Requantizer, Rescale};
use crate::gemm::epilogue::Residual;
use crate::gemm::packing::Matrix;
use crate::pool::Divisor;
use crate::testing::{Case, for_all, plain_taps};
use crate::tflite::elementwise::{Arithmetic, Operation};
use crate::tflite::{Multiplier, OutputStage};

/// Bytes from `lowest` on, many of them at the ends of their range.
fn bytes(case: &mut Case, len: usize, lowest: i8) -> Vec<i8> {
    case.values(len).iter().map(|value| ((value * 150.0) as i8).max(lowest)).collect()
}

fn saturated(value: i64) -> i8 {
    value.clamp(-128, 127) as i8
}

/// Checks what `$run` makes of `$sums`, with each kind of rounding.
macro_rules! check_layer {
    ($case:expr, $channels:expr, $sums:expr, $run:expr $(,)?) => {{
        check_single_rounding($case, $channels, $sums, $run);
        check_double_rounding($case, $channels, $sums, $run);
    }};
}

fn check_double_rounding(
    case: &mut Case,
    channels: usize,
    sums: &[i64],
    run: impl FnOnce(Requantize<i32>, &mut [i8]),
) {
    let longest = [23, 31][case.size(0, 1)];
    let channel = |_| {
        // Powers of two make ties.
        let (mantissa, right) =
            ([1 << 30, case.size(1 << 30, 0x7fff_ffff), 0][case.size(0, 6) / 3], case.size(1, 40));
        let right = if right > longest { 8 } else { right };
        let bias = f64::from(case.values(1)[0]) * 64.0 * (right.min(24) as f64).exp2();
        (bias as i32, Multiplier::new(mantissa as i32, -(right as i32)))
    };
    let (bias, mut exact): (Vec<_>, Vec<_>) = (0..channels + 8).map(channel).unzip();
    let is_uniform = case.size(0, 3) == 0;
    if is_uniform {
        exact = vec![exact[0]; channels + 8];
    }
    let (multipliers, shifts): (Vec<_>, Vec<_>) = exact
        .iter()
        .take(if is_uniform { 8 } else { usize::MAX })
        .map(|&own| stored(own).unwrap())
        .unzip();
    let zero_point = bytes(case, 1, -128)[0];
    let limits = [[-128, 127], [-100, 90], [zero_point, 127]][case.size(0, 2)];
    let output_scale = OutputScale { unit: 0, weight: 0, offset: zero_point.into(), limits };
    let mut out = vec![1; sums.len()];
    run(
        Requantize {
            bias: &bias,
            multipliers: &multipliers,
            shifts: &shifts,
            output_scale,
            residual: Residual::None,
        },
        &mut out,
    );
    let byte = |(at, sum): (usize, &i64)| {
        let Multiplier { mantissa, right, .. } = exact[at % channels];
        let high = ((sum + i64::from(bias[at % channels])) * i64::from(mantissa) + (1 << 30)) >> 31;
        saturated((high as f64 / f64::from(right).exp2()).round() as i64 + i64::from(zero_point))
            .clamp(limits[0], limits[1])
    };
    assert_eq!(out, sums.iter().enumerate().map(byte).collect::<Vec<_>>(), "{:?}", case.level);
}

fn check_single_rounding(
    case: &mut Case,
    channels: usize,
    sums: &[i64],
    run: impl FnOnce(Requantize<u16>, &mut [i8]),
) {
    let bias: Vec<_> = case.values(channels + 8).iter().map(|value| (value * 2e4) as i32).collect();
    let multipliers: Vec<_> = (0..channels + 8).map(|_| case.size(1, 1 << 15) as u16).collect();
    let [old, residual] = [0; 2].map(|_| bytes(case, sums.len(), -128));
    let (residual, added) = [
        (Residual::None, &old),
        (Residual::Output, &old),
        (Residual::Slice(&residual[..]), &residual),
    ][case.size(0, 2)];
    let weight = if matches!(residual, Residual::None) { 0 } else { case.size(1, 70_000) as i32 };
    let output_scale = OutputScale {
        unit: 1 << case.size(5, 9),
        weight,
        offset: case.size(0, 1 << 22) as i32 - (1 << 21),
        limits: [-128, 127],
    };
    let mut out = old.clone();
    run(
        Requantize { bias: &bias, multipliers: &multipliers, shifts: &[], output_scale, residual },
        &mut out,
    );
    let byte = |(at, sum): (usize, &i64)| {
        let scaled = (sum + i64::from(bias[at % channels]))
            * i64::from(multipliers[at % channels])
            * i64::from(output_scale.unit);
        saturated(
            ((scaled + (1 << 31)) >> 32)
                + ((i64::from(added[at]) * i64::from(weight) + i64::from(output_scale.offset))
                    >> 16),
        )
    };
    assert_eq!(out, sums.iter().enumerate().map(byte).collect::<Vec<_>>(), "{:?}", case.level);
}

#[test]
fn linear_layers_match_plain_loops() {
    for_all(60, |case| {
        let (level, rows, depth, width) =
            (case.level, case.size(0, 19).max(4) - 3, case.size(1, 70), case.size(1, 80));
        let (x, w) = (bytes(case, rows * depth, -128), bytes(case, depth * width, -128));
        let sum = |at: usize| {
            (0..depth)
                .map(|term| {
                    i64::from(x[at / width * depth + term])
                        * i64::from(w[term * width + at % width])
                })
                .sum()
        };
        let weights: Vec<_> = gemm::pack(depth, width, |term, column| w[term * width + column])
            .chain(vec![-1; gemm::spare_len(depth, width)])
            .collect();
        check_layer!(
            case,
            width,
            &(0..rows * width).map(sum).collect::<Vec<_>>(),
            |requantize, out| {
                let layer = Layer { depth, width, groups: 1, weights: &weights, requantize };
                let scratch = &mut vec![-1; gemm::scratch_len(depth, width, rows > 1, false)];
                match rows {
                    1 => gemm::multiply_row(level, &layer, &x, scratch, out),
                    _ => gemm::multiply((level, depth % 2 == 0), &layer, &x, scratch, out),
                }
            },
        );
    });
}

#[test]
fn convolutions_match_plain_loops() {
    for_all(60, |case| {
        let (level, geometry, batch, groups) =
            (case.level, case.geometry_often_square(), case.size(1, 2), case.size(0, 3).max(1));
        let (size, width, zero_point) =
            ([case.size(1, 5), 8][case.size(0, 1)], case.size(1, 11), bytes(case, 1, -128)[0]);
        let (channels, columns, depth) = (groups * size, groups * width, geometry.taps() * size);
        let (data, w) = (
            bytes(case, batch * geometry.input_pixels() * channels, -128),
            bytes(case, depth * columns, -128),
        );
        let from_padding = |at: usize| {
            (0..depth)
                .map(|term| i64::from(zero_point) * i64::from(w[term * columns + at % columns]))
                .sum()
        };
        let mut sums: Vec<i64> =
            (0..batch * geometry.output_pixels() * columns).map(from_padding).collect();
        for (output, tap, input) in plain_taps(&geometry, batch) {
            for (c, o) in (0..size).flat_map(|c| (0..columns).map(move |o| (c, o))) {
                let x = i64::from(data[input * channels + o / width * size + c])
                    - i64::from(zero_point);
                sums[output * columns + o] += x * i64::from(w[(tap * size + c) * columns + o]);
            }
        }
        let w = &w;
        let weights: Vec<_> = (0..groups)
            .flat_map(|group| {
                gemm::pack(depth, width, move |term, column| {
                    w[term * columns + group * width + column]
                })
            })
            .chain(vec![-1; gemm::spare_len(depth, width)])
            .collect();
        check_layer!(case, columns, &sums, |requantize, out| {
            let (layer, images) = (
                Layer { depth, width, groups, weights: &weights, requantize },
                Images { geometry: &geometry, data: &data, channels, zero_point },
            );
            gemm::convolve(
                (level, false),
                &layer,
                &images,
                0..geometry.lines(batch),
                &mut vec![-1; gemm::scratch_len(depth, width, true, true)],
                out,
            );
        });
    });
}

#[test]
fn depthwise_convolutions_match_plain_loops() {
    for_all(40, |case| {
        let (level, geometry, batch, channels, zero_point) = (
            case.level,
            case.geometry_often_square(),
            case.size(1, 2),
            case.size(1, 80),
            bytes(case, 1, -128)[0],
        );
        let (data, w) = (
            bytes(case, batch * geometry.input_pixels() * channels, -128),
            bytes(case, geometry.taps() * channels, -128),
        );
        let mut sums = vec![0; batch * geometry.output_pixels() * channels];
        for (output, tap, input) in plain_taps(&geometry, batch) {
            for c in 0..channels {
                sums[output * channels + c] += (i64::from(data[input * channels + c])
                    - i64::from(zero_point))
                    * i64::from(w[tap * channels + c]);
            }
        }
        check_layer!(case, channels, &sums, |requantize, out| {
            let images = Images { geometry: &geometry, data: &data, channels, zero_point };
            depthwise::convolve(
                (level, false),
                &images,
                &w,
                &requantize,
                0..geometry.lines(batch),
                bytemuck::cast_slice_mut(&mut vec![
                    9_u64;
                    depthwise::scratch_bytes(geometry.taps()) / 8
                ]),
                out,
            );
        });
    });
}

/// Runs `conv` on all `lines`, in two parts.
fn run_packed<M: ChannelMultiplier>(
    conv: &packed::Conv,
    (x, lines): (&[i8], usize),
    (w, totals): (&[i8], &[i32]),
    requantize: Requantize<M>,
    out: &mut [i8],
) {
    let (rounding, numbers) = Rounding::of(&requantize, &conv.panels(), totals);
    let (mut weights, mut scratch) =
        (vec![0; conv.panels().len()], vec![-1; conv.scratch_bytes() / 4]);
    conv.panels().pack(|term, column| w[term * totals.len() + column], &mut weights);
    #[cfg(target_arch = "x86_64")]
    let tiles = packed::Winograd::of(conv).inspect(|own| {
        let mut transformed = vec![0; own.weights_len() / 2];
        own.transform_weights(w, &mut transformed);
        (weights, scratch) =
            (bytemuck::cast_slice(&transformed).to_vec(), vec![-1; own.scratch_bytes() / 4]);
    });
    for part in [0..lines / 3, lines / 3..lines] {
        let start = part.start * conv.line_len();
        let residual = match requantize.residual {
            Residual::Slice(values) => Residual::Slice(&values[start..]),
            other => other,
        };
        #[cfg(target_arch = "x86_64")]
        if let Some(own) = &tiles {
            own.convolve(
                (x, part),
                (&weights, &numbers),
                (&rounding, residual),
                &mut scratch,
                &mut out[start..],
            );
            continue;
        }
        conv.convolve(
            (x, part),
            (&weights, &numbers),
            (&rounding, residual),
            &mut scratch,
            &mut out[start..],
        );
    }
}

#[test]
fn packed_layers_match_plain_loops() {
    for_all(60, |case| {
        let Some(microkernels) = Microkernels::of(case.level) else { return };
        let (mut geometry, mut batch) = (case.geometry_often_square(), case.size(1, 2));
        let (groups, size, width) = match case.size(0, 8) {
            0 | 1 => (case.size(2, 90), 1, 1),
            2 => (case.size(2, 3), case.size(1, 5), case.size(1, 20)),
            kind @ (3 | 4) => {
                // Linear layers, and images that take several bands.
                let (sizes, kernel) =
                    [([case.size(1, 450), 1], 1), ([case.size(20, 30), 20], 2)][kind - 3];
                (geometry, batch) = (
                    Geometry::new(&sizes, &[WindowSizes::new(kernel).with_same_padding(); 2])
                        .unwrap(),
                    1,
                );
                (1, case.size(1, 6), case.size(120, 135))
            }
            5 => {
                let windows = [0; 2].map(|_| {
                    WindowSizes::new(3).with_uneven_padding(case.size(0, 2), case.size(1, 2))
                });
                geometry = Geometry::new(&[case.size(8, 24), case.size(8, 15)], &windows).unwrap();
                (1, case.size(16, 19), [case.size(15, 16), case.size(29, 32)][case.size(0, 1)])
            }
            _ => (1, case.size(1, 9), case.size(1, 70)),
        };
        let (channels, columns, zero_point) =
            (groups * size, groups * width, bytes(case, 1, -128)[0]);
        let x = bytes(case, batch * geometry.input_pixels() * channels, -128);
        let w = bytes(case, geometry.taps() * size * columns, -128);
        let totals = Vec::from_iter(
            (0..columns)
                .map(|at| w[at..].iter().step_by(columns).map(|&own| i32::from(own)).sum::<i32>()),
        );
        let mut sums =
            Vec::from_iter(totals.iter().map(|&total| i64::from(total * i32::from(zero_point))))
                .repeat(batch * geometry.output_pixels());
        for (output, tap, input) in plain_taps(&geometry, batch) {
            for (c, o) in (0..size).flat_map(|c| (0..columns).map(move |o| (c, o))) {
                let x =
                    i64::from(x[input * channels + o / width * size + c]) - i64::from(zero_point);
                sums[output * columns + o] += x * i64::from(w[(tap * size + c) * columns + o]);
            }
        }
        let conv =
            packed::Conv::new(microkernels, &geometry, [channels, columns, groups], zero_point)
                .unwrap();
        check_layer!(case, columns, &sums, |requantize, out| {
            run_packed(&conv, (&x, geometry.lines(batch)), (&w, &totals), requantize, out)
        });
    });
}

#[test]
fn huge_padding_is_left_to_the_portable_kernels() {
    let window = WindowSizes::new(1).with_stride(1 << 20).with_padding(1 << 20);
    let geometry = Geometry::new(&[1], &[window]).unwrap();
    for microkernels in crate::simd::Level::all().into_iter().filter_map(Microkernels::of) {
        assert!(packed::Conv::new(microkernels, &geometry, [4, 4, 1], 0).is_none());
    }
}

#[test]
fn packed_attention_has_the_bits_of_the_portable_kernel() {
    for_all(40, |case| {
        let Some(microkernels) = Microkernels::of(case.level) else { return };
        let ([rows, count], [depth, width]) =
            ([case.size(3, 14), case.size(1, 70)], [0; 2].map(|_| case.size(1, 40)));
        let [queries, keys, values] =
            [rows * depth, count * depth, count * width].map(|len| bytes(case, len, -128));
        let bias_len = case.size(0, 1) * rows * count;
        let bias = Vec::from_iter(case.values(bias_len).iter().map(|own| (own * 60_000.0) as i16));
        let head = Head {
            queries: Matrix::row_major(&queries, rows, depth),
            keys: Matrix::row_major(&keys, count, depth),
            values: Matrix::row_major(&values, count, width),
            bias: [
                Matrix::row_major(&bias, rows, count),
                Matrix::row_major(&bias, count, rows).transposed(),
            ][case.size(0, 1)],
            causal: case.size(0, 1) == 1,
        };
        let (zero_points, rescale) = (bytes(case, 4, -128), |ratio| Rescale::new(ratio).unwrap());
        let scales = AttentionScales {
            query_zero_point: zero_points[0],
            key_zero_point: zero_points[1],
            value_zero_point: zero_points[2],
            score: rescale(1e-3 * 1.7_f64.powi(case.size(0, 22) as i32)),
            bias: rescale(6.3),
            output: Requantizer { rescale: rescale(0.9 / 256.0), zero_point: zero_points[3] },
        };
        let (mut expected, mut found) = (vec![0_i8; rows * width], vec![1; rows * width]);
        head.attend(case.level, &scales, &mut vec![-1; count + width], &mut expected);
        let own =
            packed::Attention::new(microkernels, [rows, count], [depth, width], (scales, true))
                .unwrap();
        own.attend(&head, &mut vec![-1; own.scratch_bytes() / 4], &mut found);
        assert_eq!(found, expected, "{:?}", case.level);
    });
}

#[test]
fn packed_sums_and_products_have_the_bits_of_the_portable_kernel() {
    for_all(60, |case| {
        let Some(microkernels) = Microkernels::of(case.level) else { return };
        let (operation, zero_points) =
            ([Operation::Add, Operation::Mul][case.size(0, 1)], bytes(case, 3, -128));
        let mut multiplier = |left: u8, right: [usize; 2]| {
            let mantissa = [1 << 30, case.size(1 << 30, 0x7fff_ffff) as i32][case.size(0, 1)];
            Multiplier { mantissa, left, right: case.size(right[0], right[1]) as u8 }
        };
        let arithmetic = Arithmetic {
            operation,
            zero_points: [zero_points[0].into(), zero_points[1].into()],
            first: multiplier(20, [0, 2]),
            second: multiplier(20, [0, 2]),
            result: multiplier(0, if operation == Operation::Add { [17, 20] } else { [0, 9] }),
            output: OutputStage { zero_point: zero_points[2].into(), low: -120, high: 125 },
        };
        let period = case.size(1, 70);
        let (a, b, mut found) =
            (bytes(case, 9 * period, -128), bytes(case, period, -128), vec![0; 9 * period]);
        let mut expected = a.clone();
        arithmetic.apply(case.level, &mut expected, &b);
        packed::Arithmetic::new(microkernels, &arithmetic).unwrap().apply(&a, &b, &mut found);
        assert_eq!(found, expected, "{arithmetic:?} {:?}", case.level);
    });
}

#[test]
fn each_byte_is_looked_up() {
    for_all(4, |case| {
        let (table, len) = (bytes(case, 256, -128), case.size(256, 400));
        let (x, mut out) = (Vec::from_iter((0..len).map(|at| (at * 7) as u8)), vec![0; len]);
        rows::look_up(case.level, &table.as_chunks().0[0], &x, &mut out);
        assert!(x.iter().zip(out).all(|(&byte, found)| found == table[usize::from(byte)]));
    });
}

#[test]
fn pools_match_plain_loops() {
    for_all(40, |case| {
        let (geometry, batch, channels, zero_point) =
            (case.geometry(true), case.size(1, 2), case.size(1, 90), bytes(case, 1, -128)[0]);
        let (data, len) = (
            bytes(case, batch * geometry.input_pixels() * channels, -128),
            batch * geometry.output_pixels() * channels,
        );
        let mut windows = vec![Vec::new(); len];
        for (output, _, input) in plain_taps(&geometry, batch) {
            (0..channels)
                .for_each(|c| windows[output * channels + c].push(data[input * channels + c]));
        }
        let (images, mut out) =
            (Images { geometry: &geometry, data: &data, channels, zero_point }, vec![1; len]);
        pool::max(case.level, &images, 0..geometry.lines(batch), &mut out);
        assert!(
            out.iter()
                .zip(&windows)
                .all(|(found, window)| found == window.iter().max().unwrap_or(&i8::MIN))
        );

        let mean = pool::Mean {
            divisor: Divisor::WithoutPadding,
            multiplier: 3_000_000_000,
            shift: 32,
            zero_point: 5,
        };
        pool::average(case.level, &images, &mean, 0..geometry.lines(batch), &mut out);
        for (&found, window) in out.iter().zip(&windows) {
            let sum: i64 = window.iter().map(|&x| i64::from(x) - i64::from(zero_point)).sum();
            assert_eq!(
                found,
                saturated(
                    ((sum * (3_000_000_000 / window.len().max(1) as i64) + (1 << 31)) >> 32) + 5
                )
            );
        }
    });
}

#[test]
fn sums_and_softmax_are_within_half_a_step() {
    let powers =
        core::array::from_fn(|below| (65_535.0 * (-0.05 * below as f64).exp()).round() as u16);
    for_all(20, |case| {
        let len = case.size(1, 40);
        let ([a, b], mut out) = ([0; 2].map(|_| bytes(case, len, -128)), vec![0; len]);
        rows::add(case.level, [3 << 14, -1 << 15], 21 << 15, [&a, &b], &mut out);
        for at in 0..len {
            assert!(
                (f64::from(out[at])
                    - (0.75 * f64::from(a[at]) - 0.5 * f64::from(b[at]) + 10.0)
                        .clamp(-128.0, 127.0))
                .abs()
                    <= 0.5
            );
        }
        rows::softmax(len, &powers, &a, &mut out);
        let power = |&x: &i8| (0.05 * f32::from(x)).exp();
        for (x, &found) in a.iter().zip(&out) {
            assert!(
                (rows::PROBABILITIES.decode(found) - power(x) / a.iter().map(power).sum::<f32>())
                    .abs()
                    <= 0.51 / 255.0
            );
        }
    });
}

#[test]
fn numbers_go_to_the_nearest_byte_and_saturate() {
    let quant = QuantParams { scale: 0.5, zero_point: -3 };
    assert_eq!(
        [0.0, 0.3, -0.8, 1e9, f32::NEG_INFINITY, f32::NAN].map(|value| quant.encode::<i8>(value)),
        [-3, -2, -5, 127, -128, -128]
    );
    assert!((i8::MIN..=i8::MAX).all(|byte| quant.encode::<i8>(quant.decode(byte)) == byte));
}
