//! Seeded random cases for the kernels' property tests.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::conv::geometry::Geometry;
use crate::conv::window::WindowSizes;
use crate::gemm::epilogue::{Activation, Epilogue, Residual};
use crate::simd::Level;

pub struct Case {
    pub level: Level,
    rng: StdRng,
    seed: u64,
}

/// Runs `property` on `count` seeds at every SIMD level.
pub fn for_all(count: u64, property: impl Fn(&mut Case)) {
    for level in Level::all() {
        for seed in 0..count {
            property(&mut Case { level, rng: StdRng::seed_from_u64(seed), seed });
        }
    }
}

impl Case {
    /// A size from `low` to `high`, both included.
    pub fn size(&mut self, low: usize, high: usize) -> usize {
        self.rng.random_range(low..=high)
    }

    pub fn values(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.rng.random_range(-1.0..1.0)).collect()
    }

    /// One to three axes of windows that fit, and that suit a pool if `pool`.
    pub fn geometry(&mut self, pool: bool) -> Geometry {
        let (mut input, mut windows) = (Vec::new(), Vec::new());
        let axes = self.size(1, 3);
        while input.len() < axes {
            let kernel = self.size(1, 4);
            let [before, after] = [0; 2].map(|_| self.size(0, if pool { kernel / 2 } else { 3 }));
            let window = WindowSizes::new(kernel)
                .with_stride(self.size(1, 3))
                .with_uneven_padding(before, after)
                .with_ceil_mode(pool && self.size(0, 1) == 1)
                .with_dilation(self.size(1, 2));
            let size = self.size(1, 18 / axes);
            if window.output_size(size).is_some() {
                input.push(size);
                windows.push(window);
            }
        }
        Geometry::new(&input, &windows).unwrap()
    }

    /// [`geometry`](Self::geometry), but half the time with a window that has kernels of its own.
    pub fn geometry_often_square(&mut self) -> Geometry {
        if self.size(0, 1) == 0 {
            return self.geometry(false);
        }
        let windows = [0; 2].map(|_| {
            let (kernel, dilation) = [(3, 1), (3, 1), (3, 2), (5, 1)][self.size(0, 3)];
            WindowSizes::new(kernel)
                .with_stride(self.size(1, 2))
                .with_dilation(dilation)
                .with_uneven_padding(self.size(0, 3), self.size(2, 3))
        });
        Geometry::new(&[self.size(3, 6), self.size(3, 12)], &windows).unwrap()
    }

    /// Any combination of the things that can be done to a sum.
    pub fn epilogue<'a>(&mut self, bias: &'a [f32], residual: &'a [f32]) -> Epilogue<'a, f32> {
        let residual =
            [Residual::None, Residual::Output, Residual::Slice(residual)][self.size(0, 2)];
        Epilogue {
            bias: [&[], bias][self.size(0, 1)],
            residual,
            activation: [Activation::None, Activation::Relu, Activation::Relu6][self.size(0, 2)],
        }
    }

    /// Checks `actual` against a result that plain loops computed in `f64`.
    #[track_caller]
    pub fn assert_close(&self, actual: &[f32], expected: &[f64]) {
        assert_eq!(actual.len(), expected.len());
        let finite = expected.iter().filter(|value| value.is_finite());
        let tolerance = 2e-6 * finite.fold(1.0, |largest, value| value.abs().max(largest));
        for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
            let actual = f64::from(actual);
            assert!(
                actual == expected
                    || (actual - expected).abs() <= tolerance
                    || (actual.is_nan() && expected.is_nan()),
                "element {index} is {actual}, not {expected} (seed {}, {:?})",
                self.seed,
                self.level,
            );
        }
    }
}

pub fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

/// Every (output pixel, tap, input pixel) of a batch, by the definition of a window.
pub fn plain_taps(geometry: &Geometry, batch: usize) -> Vec<(usize, usize, usize)> {
    let unravel = |index: usize, [_, h, w]: [usize; 3]| [index / (h * w), index / w % h, index % w];
    let mut all = Vec::new();
    for output in 0..batch * geometry.output_pixels() {
        let position = unravel(output % geometry.output_pixels(), geometry.output);
        'taps: for tap in 0..geometry.taps() {
            let within = unravel(tap, geometry.windows.map(|window| window.kernel));
            let mut input = output / geometry.output_pixels();
            for (axis, window) in geometry.windows.iter().enumerate() {
                let padded = position[axis] * window.stride + within[axis] * window.dilation;
                let before = window.padding[0];
                if !(before..before + geometry.input[axis]).contains(&padded) {
                    continue 'taps;
                }
                input = input * geometry.input[axis] + padded - before;
            }
            all.push((output, tap, input));
        }
    }
    all
}

/// What `epilogue` makes of the `sum` at `index`, if the output held `start` before.
pub fn plain_epilogue(
    epilogue: Epilogue<f32>,
    sum: f64,
    column: usize,
    index: usize,
    start: &[f32],
) -> f64 {
    let residual = match epilogue.residual {
        Residual::None => 0.0,
        Residual::Output => start[index],
        Residual::Slice(values) => values[index],
    };
    let total =
        sum + f64::from(residual) + epilogue.bias.get(column).map_or(0.0, |&bias| bias.into());
    match epilogue.activation {
        Activation::None => total,
        Activation::Relu => total.clamp(0.0, f64::INFINITY),
        Activation::Relu6 => total.clamp(0.0, 6.0),
    }
}
