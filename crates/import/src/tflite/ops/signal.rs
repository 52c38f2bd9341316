//! The custom ops of TFLite Micro's signal library that make up its audio front end.

use shapewise::DType::{I16, I32};
use shapewise::plan::import::kernels::{fft, signal};
use shapewise::plan::import::{Op, Value};
use shapewise::runtime::{Signal, Smoothing};

use crate::error::{Outcome, need, unsupported};
use crate::tflite::flexbuffer;
use crate::tflite::node::{Node, size};

fn options<const N: usize>(node: &Node<'_, '_>, names: [&str; N]) -> Outcome<[i64; N]> {
    flexbuffer::integers(node.operator.custom_options, names)
}

fn narrowed<T: TryFrom<i64>>(option: i64) -> Outcome<T> {
    option.try_into().or_else(|_| unsupported("an option is out of range"))
}

/// The first operand of an op that takes one frame, and its length.
fn frame(node: &mut Node<'_, '_>) -> Outcome<(Value, usize)> {
    node.ranked(0).map(|(x, [len])| (x, len))
}

fn table(node: &mut Node<'_, '_>, operand: usize) -> Outcome<Vec<i16>> {
    let value = node.input(operand)?;
    node.elements(value)?
        .filter(|_| value.dtype == I16)
        .map_or_else(|| unsupported("its tables must be constants of i16"), Ok)
}

pub fn window(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ([shift], x, (weights, [len])) =
        (options(node, ["shift"])?, node.input(0)?, node.ranked(1)?);
    node.op(Op::Signal { op: Signal::Window { shift: narrowed(shift)? }, len }, &[x, weights])
}

pub fn auto_scale(node: &mut Node<'_, '_>) -> Outcome<Vec<Value>> {
    let ([], (x, len)) = (options(node, [])?, frame(node)?);
    let bits = node.op(Op::Signal { op: Signal::Headroom { skips: false }, len: 1 }, &[x])?;
    Ok(vec![node.op(Op::Signal { op: Signal::ShiftLeft, len }, &[x, bits])?, bits])
}

pub fn rfft(node: &mut Node<'_, '_>) -> Outcome<Value> {
    /// TensorFlow Lite's number for `i16`.
    const INT16: i64 = 7;
    let ([ty, len], x) = (options(node, ["T", "fft_length"])?, node.input(0)?);
    let len = size(len)?;
    need(
        ty == INT16 && len >= 4 && len.is_power_of_two(),
        "it must take i16, and its length must be a power of two from 4 on",
    )?;
    need(
        x.sizes.last().is_some_and(|&own| own <= len),
        "its frames are longer than its transform",
    )?;
    node.check(3 * len)?;
    let twiddles = node.constant(fft::twiddles(len).collect())?;
    node.op(Op::Signal { op: Signal::Rfft, len: len + 2 }, &[x, twiddles])
}

/// TFLite Micro leaves the bins outside the range as its arena had them.
pub fn energy(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ([end, start], (x, len)) = (options(node, ["end_index", "start_index"])?, frame(node)?);
    let (start, end) = (size(start)?, size(end)?);
    need(end <= len / 2, "its range ends past its bins")?;
    node.op(Op::Signal { op: Signal::Energy { start, end }, len: len / 2 }, &[x])
}

pub fn filter_bank(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ([channels], (x, bins)) = (options(node, ["num_channels"])?, frame(node)?);
    let [weights, unweights, firsts, starts, widths] =
        [1, 2, 3, 4, 5].map(|operand| table(node, operand));
    let (len, weights, unweights, firsts, starts, widths) =
        (size(channels)?, weights?, unweights?, firsts?, starts?, widths?);
    need(
        [&firsts, &starts, &widths].iter().all(|own| own.len() > len),
        "it has fewer bands than its channels need",
    )?;
    let mut bands = Vec::new();
    for band in 0..=len {
        let [first, start, width] =
            [&firsts, &starts, &widths].map(|own| usize::from(own[band].cast_unsigned()));
        need(
            first + width <= bins.min(1 << 15)
                && start + width <= weights.len().min(unweights.len()).min(1 << 15),
            "a band reaches past its bins or its weights",
        )?;
        node.spend(4 * width)?;
        bands.extend([firsts[band], widths[band]]);
        bands.extend((start..start + width).flat_map(|at| [weights[at], unweights[at]]));
    }
    let bands = node.constant(bands)?;
    node.op(Op::Signal { op: Signal::FilterBank, len }, &[x, bands])
}

pub fn square_root(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ([], (x, len), bits) = (options(node, [])?, frame(node)?, node.input(1)?);
    let bits = node.reshape(bits, &[1])?;
    node.op(Op::Signal { op: Signal::SquareRoot, len }, &[x, bits])
}

pub fn spectral_subtraction(node: &mut Node<'_, '_>) -> Outcome<Vec<Value>> {
    let names = [
        "alternate_one_minus_smoothing",
        "alternate_smoothing",
        "clamping",
        "min_signal_remaining",
        "num_channels",
        "one_minus_smoothing",
        "smoothing",
        "smoothing_bits",
        "spectral_subtraction_bits",
    ];
    let ([odd_old, odd_new, clamps, floor, channels, old, new, extra_bits, bits], (x, len)) =
        (options(node, names)?, frame(node)?);
    need(size(channels)? == len, "its input has another number of channels")?;
    let smoothing = Smoothing {
        factors: [[narrowed(new)?, narrowed(old)?], [narrowed(odd_new)?, narrowed(odd_old)?]],
        floor: narrowed(floor)?,
        bits: narrowed(bits)?,
        extra_bits: narrowed(extra_bits)?,
        clamps: clamps != 0,
    };
    let (frames, silence) = (node.reshape(x, &[1, len])?, node.full(I32, 0, &[len])?);
    let noise = node.converter.carry("noise_estimate", silence, |graph, before| {
        graph
            .op(Op::Signal { op: Signal::NoiseEstimate(smoothing), len }, &[frames, before])
            .and_then(|own| graph.reshape(own, &[len]))
    })?;
    Ok(vec![
        node.op(Op::Signal { op: Signal::SpectralSubtraction(smoothing), len }, &[x, noise])?,
        noise,
    ])
}

pub fn pcan(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ([shift], (_, len), operands) =
        (options(node, ["snr_shift"])?, frame(node)?, node.inputs()?);
    node.op(Op::Signal { op: Signal::Pcan { shift: narrowed(shift)? }, len }, &operands)
}

pub fn log(node: &mut Node<'_, '_>) -> Outcome<Value> {
    let ([shift, scale], (x, len)) =
        (options(node, ["input_correction_bits", "output_scale"])?, frame(node)?);
    let table = node.constant(signal::log_table().collect())?;
    node.op(
        Op::Signal { op: Signal::Log { shift: narrowed(shift)?, scale: narrowed(scale)? }, len },
        &[x, table],
    )
}
