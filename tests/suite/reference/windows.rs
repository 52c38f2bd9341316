//! The calls of `window_cases.py`.

use shapewise::Result;
use shapewise::prelude::*;

use super::basic::numbers;

/// Each window is its kernel, stride, padding before and after, dilation, ceil mode and output padding.
pub fn rows(options: &[isize]) -> &[[isize; 7]] {
    options.as_chunks().0
}

fn windows(options: &[isize]) -> Vec<WindowSizes> {
    let window = |row: &[isize; 7]| {
        let [kernel, stride, before, after, dilation, ceil_mode, output_padding] =
            row.map(|n| n as usize);
        let window = WindowSizes::new(kernel).with_stride(stride).with_dilation(dilation);
        let window = window.with_ceil_mode(ceil_mode == 1).with_output_padding(output_padding);
        if row[2] < 0 {
            window.with_same_padding()
        } else {
            window.with_uneven_padding(before, after)
        }
    };
    rows(options).iter().map(window).collect()
}

pub fn sizes(options: &[isize]) -> Vec<usize> {
    options.iter().map(|&size| size as usize).collect()
}

/// A negative number is a factor, in `parts` of 1.
fn extents(options: &[isize], parts: f64) -> Vec<Extent> {
    let extent = |&n: &isize| {
        if n < 0 { Extent::Factor(-n as f64 / parts) } else { Extent::Size(n as usize) }
    };
    options.iter().map(extent).collect()
}

pub fn power(twice: isize) -> f64 {
    if twice.abs() == 1000 { twice as f64 * f64::INFINITY } else { twice as f64 / 2.0 }
}

fn interpolation(mode: isize, align_corners: isize) -> Interpolation {
    type Of = Interpolation;
    let modes = [Of::NEAREST, Of::NEAREST_EXACT, Of::LINEAR, Of::CUBIC, Of::AREA];
    modes[mode as usize].with_align_corners(align_corners == 1)
}

/// The samples at the end of a fractional pool's options.
pub fn samples<E: Float>(options: &[isize]) -> DynTensor<E> {
    let (axes, given) = (options[0] as usize, &options[1 + 2 * options[0] as usize..]);
    // PyTorch was given them in f32.
    let sample = |index: usize| E::from_f64((given[index] as f32 / 61.0).into());
    DynTensor::from_fn(&[given.len() / 2 / axes, 2, axes], sample).unwrap()
}

/// The indices at the end of an unpool's options.
pub fn indices(options: &[isize], shape: &[usize]) -> DynTensor<i64> {
    DynTensor::from_fn(shape, |index| options[1 + options[0] as usize + index] as i64).unwrap()
}

/// The output of the op `name`, if it is one of these.
pub fn apply<E: Float>(
    name: &str,
    options: &[isize],
    inputs: &[DynTensor<E>],
) -> Option<Result<DynTensor<E>>> {
    let (x, weight, bias) = (&inputs[0], inputs.get(1), inputs.get(2));
    let (&first, rest) = options.split_first()?;
    let (count, targets) = (first as usize, extents(options, 1.0));
    // An op that can return indices must give the same values when it does.
    let both = |values: Result<DynTensor<E>>, pair: Result<(DynTensor<E>, DynTensor<i64>)>| {
        let (values, (again, indices)) = (values?, pair?);
        if name.ends_with("indices") {
            numbers(Ok(indices))
        } else {
            (values + again)? * E::from_f64(0.5)
        }
    };
    Some(match name.trim_end_matches("_indices") {
        "conv" => x.conv(weight?, bias, &windows(rest), count),
        "conv_transpose" => x.conv_transpose(weight?, bias, &windows(rest), count),
        "conv_tbc" => x.conv_tbc(weight?, bias, windows(options)[0]),
        "unfold" => x.unfold(&windows(options)),
        "fold" => x.fold(&sizes(&options[..2]), &windows(&options[2..])),

        "max_pool" => {
            both(x.max_pool(&windows(options)), x.max_pool_with_indices(&windows(options)))
        }
        "avg_pool" => match first {
            0 => x.avg_pool(&windows(rest)),
            -1 => x.avg_pool_with(&windows(rest), Divisor::WithoutPadding),
            _ => x.avg_pool_with(&windows(rest), Divisor::Fixed(count)),
        },
        "lp_pool" => x.lp_pool(&windows(rest), power(first)),
        "feature_lp_pool" => x.feature_lp_pool(rest[0], windows(&rest[1..])[0], power(first)),
        "adaptive_avg_pool" => x.adaptive_avg_pool(&targets),
        "adaptive_max_pool" => {
            both(x.adaptive_max_pool(&targets), x.adaptive_max_pool_with_indices(&targets))
        }
        "global_avg_pool" => x.global_avg_pool(options.len()),
        "global_max_pool" => x.global_max_pool(options.len()),
        "fractional_max_pool" => {
            let (kernel, to, samples) =
                (sizes(&rest[..count]), extents(&rest[count..2 * count], 8.0), samples(options));
            both(
                x.fractional_max_pool(&kernel, &to, &samples),
                x.fractional_max_pool_with_indices(&kernel, &to, &samples),
            )
        }
        "max_unpool" => x.max_unpool(&indices(options, x.sizes()), &targets[1..=count]),

        "pad" => {
            let modes =
                [PadMode::Constant(1.5), PadMode::Reflect, PadMode::Replicate, PadMode::Circular];
            let margins: Vec<_> = rest.chunks(2).map(|pair| (pair[0], pair[1])).collect();
            x.pad(&margins, modes[count])
        }
        "interpolate" => {
            let mode = interpolation(first, rest[0]).with_antialias(rest[1] == 1);
            x.interpolate(&extents(&rest[3..], 4.0), mode.with_recompute_scale_factor(rest[2] == 1))
        }
        "grid_sample" => {
            let paddings = [GridPadding::Zeros, GridPadding::Border, GridPadding::Reflection];
            x.grid_sample(weight?, interpolation(first, rest[0]), paddings[rest[1] as usize])
        }
        "affine_grid" => x.affine_grid(&sizes(rest), first == 1),
        "pixel_shuffle" => x.pixel_shuffle(count),
        "pixel_unshuffle" => x.pixel_unshuffle(count),
        "channel_shuffle" => x.channel_shuffle(count),
        _ => return None,
    })
}
