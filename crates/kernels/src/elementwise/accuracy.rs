//! Each function's largest error, in units in the last place of the exact result.
//!
//! `docs/operations.md` repeats these bounds.

use super::{Binary, Unary, combine, map};
use crate::simd::{Level, Operand, Vector};

type Exact = fn(f64) -> f64;

const BOUNDS: [(Unary, Exact, f64); 21] = [
    (Unary::Exp, f64::exp, 1.5),
    (Unary::Ln, f64::ln, 1.5),
    (Unary::Tanh, f64::tanh, 3.0),
    (Unary::Sigmoid, |x| 1.0 / (1.0 + (-x).exp()), 3.0),
    (Unary::Erf, libm::erf, 1.5),
    (Unary::ExpM1, f64::exp_m1, 2.0),
    (Unary::Ln1p, f64::ln_1p, 1.5),
    (Unary::Log2, f64::log2, 2.0),
    (Unary::Log10, f64::log10, 2.5),
    (Unary::Cbrt, f64::cbrt, 1.0),
    (Unary::Sin, f64::sin, 3.0),
    (Unary::Cos, f64::cos, 3.0),
    (Unary::Tan, f64::tan, 5.0),
    (Unary::Asin, f64::asin, 3.0),
    (Unary::Acos, f64::acos, 2.0),
    (Unary::Atan, f64::atan, 2.0),
    (Unary::Sinh, f64::sinh, 2.0),
    (Unary::Cosh, f64::cosh, 2.0),
    (Unary::Asinh, f64::asinh, 3.0),
    (Unary::Acosh, f64::acosh, 3.0),
    (Unary::Atanh, libm::atanh, 3.0),
];

/// Infinite if the two differ in kind, or in the sign of a zero.
fn error(actual: f32, expected: f64) -> f64 {
    let rounded = expected as f32;
    if actual.to_bits() == rounded.to_bits() || (actual.is_nan() && rounded.is_nan()) {
        return 0.0;
    }
    if !actual.is_finite() || !rounded.is_finite() || expected == 0.0 {
        return f64::INFINITY;
    }
    let unit = f64::from(rounded.abs()) - f64::from(rounded.abs().next_down());
    (f64::from(actual) - expected).abs() / unit
}

/// The largest error on `inputs`, and where it is.
fn worst(level: Level, function: Unary, exact: Exact, inputs: &[f32]) -> (f64, f32) {
    let mut outputs = vec![0.0; inputs.len()];
    map(level, function, Operand::Slice(inputs), &mut outputs);
    inputs
        .iter()
        .zip(outputs)
        .map(|(&x, y)| (error(y, exact(x.into())), x))
        .fold((0.0, 0.0), larger)
}

fn larger(a: (f64, f32), b: (f64, f32)) -> (f64, f32) {
    if b.0 > a.0 { b } else { a }
}

const SPECIAL: [f32; 12] = [
    0.0,
    0.5,
    1.0,
    2.0,
    3.0,
    1e-45,
    f32::MIN_POSITIVE,
    16_777_215.0,
    1e20,
    f32::MAX,
    f32::INFINITY,
    f32::NAN,
];

#[test]
fn a_sample_of_all_f32_is_within_the_bounds() {
    let mut inputs: Vec<f32> = (0..=u32::MAX).step_by(40_009).map(f32::from_bits).collect();
    let edges = [88.7228, 88.7229, 87.34, 89.4159, 89.416, 103.9, 104.0, 6400.0, 6400.001];
    inputs.extend(SPECIAL.into_iter().chain(edges).flat_map(|x| [x, -x]));
    inputs.extend((1..4100).map(|turns| turns as f32 * core::f32::consts::FRAC_PI_2));
    for level in Level::all().into_iter().skip(1) {
        for (function, exact, bound) in BOUNDS {
            let (error, x) = worst(level, function, exact, &inputs);
            assert!(error <= bound, "{function:?}({x:e}) is off by {error} at {level:?}");
        }
    }
}

#[cfg(not(target_family = "wasm"))]
#[test]
#[ignore = "takes about a minute for each function: run it with --release"]
fn every_f32_is_within_the_bounds() {
    use rayon::prelude::*;

    let is_over = |&(function, exact, bound): &(Unary, Exact, f64)| {
        let batch = |high: u32| {
            let inputs: Vec<_> = (0..1 << 16).map(|low| f32::from_bits(high << 16 | low)).collect();
            worst(Level::best(), function, exact, &inputs)
        };
        let (error, x) = (0..1_u32 << 16).into_par_iter().map(batch).reduce(|| (0.0, 0.0), larger);
        println!("{function:?}({x:e}) is off by {error:.3}");
        error > bound
    };
    assert_eq!(BOUNDS.into_iter().filter(is_over).count(), 0);
}

#[test]
fn functions_of_two_arguments_are_within_their_bounds() {
    let ordinary = (1..150).map(|step| 1.07_f32.powi(step - 75));
    let values: Vec<f32> = SPECIAL.into_iter().chain(ordinary).flat_map(|x| [x, -x]).collect();
    let functions =
        [(Binary::Pow, f64::powf as fn(f64, f64) -> f64, 1.0), (Binary::Atan2, f64::atan2, 2.5)];
    for (level, (function, exact, bound)) in
        Level::all().into_iter().flat_map(|level| functions.map(|each| (level, each)))
    {
        for &a in &values {
            let mut outputs = vec![0.0; values.len()];
            combine(level, function, [Operand::Scalar(a), Operand::Slice(&values)], &mut outputs);
            for (&b, y) in values.iter().zip(outputs) {
                assert!(
                    error(y, exact(a.into(), b.into())) <= bound,
                    "{function:?}({a:e}, {b:e}) = {y:e} at {level:?}"
                );
            }
        }
    }
}

#[test]
fn the_gates_functions_are_within_their_bound() {
    fn gates<V: Vector<Scalar = f32>>(token: V::Token, x: f32) -> [f32; 2] {
        let mut lanes = [[0.0; crate::simd::MAX_LANES]; 2];
        V::splat(token, x).gate_tanh().store(&mut lanes[0]);
        V::splat(token, x).gate_sigmoid().store(&mut lanes[1]);
        [lanes[0][0], lanes[1][0]]
    }
    for level in Level::all() {
        for x in
            (-20_000..20_000).map(|step| step as f32 * 1.003e-3).chain([f32::INFINITY, f32::MIN])
        {
            let ([tanh, sigmoid], x) =
                (crate::simd::dispatch!(level, f32, gates(x)).map(f64::from), f64::from(x));
            assert!(
                (tanh - x.tanh()).abs() <= 5e-7 * x.tanh().abs()
                    && (sigmoid - (1.0 + (-x).exp()).recip()).abs() <= 5e-7,
                "{x}"
            );
        }
        assert!(crate::simd::dispatch!(level, f32, gates(f32::NAN)).iter().all(|y| y.is_nan()));
    }
}

#[test]
fn whole_results_are_exact() {
    let cases: [(Unary, Exact); 3] = [
        (Unary::Log2, f64::exp2),
        (Unary::Log10, |n| 10_f64.powf(n)),
        (Unary::Cbrt, |n| n * n * n),
    ];
    for (level, (function, inverse)) in
        Level::all().into_iter().flat_map(|level| cases.map(|case| (level, case)))
    {
        let whole: Vec<_> = (0..=10_u8).map(f32::from).collect();
        let mut values: Vec<_> = whole.iter().map(|&n| inverse(n.into()) as f32).collect();
        map(level, function, Operand::Output, &mut values);
        assert_eq!(values, whole, "{function:?} at {level:?}");
    }
}

#[test]
fn the_normal_distribution_is_within_its_stated_error() {
    #[inline(always)]
    fn share<V: Vector<Scalar = f32>>(token: V::Token, x: f32) -> f32 {
        let mut lanes = [0.0; crate::simd::MAX_LANES];
        V::splat(token, x).normal_cdf().store(&mut lanes);
        lanes[0]
    }
    for level in Level::all() {
        let share = |x: f32| crate::simd::dispatch!(level, f32, share(x));
        for x in
            (-20_000..20_000).map(|step| step as f32 * 4.003e-4).chain([f32::INFINITY, f32::MIN])
        {
            let exact = 0.5 * libm::erfc(-f64::from(x) / core::f64::consts::SQRT_2);
            assert!((f64::from(share(x)) - exact).abs() <= 2e-7, "{x} at {level:?}");
        }
        assert!(share(f32::NAN).is_nan());
    }
}
