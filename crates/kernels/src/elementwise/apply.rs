//! The kernels of the functions in [`functions`](super::functions).

use core::f64::consts::{LN_2, PI};

use super::functions::{GELU_CUBIC, GELU_LINEAR, binary_functions, unary_functions};
use crate::simd::{Level, Operand, Real, Vector, Vectors, dispatch, zip};

/// The loop of one function, of which all callers share a copy.
macro_rules! kernel {
    ($count:literal, |$operands:pat_param| $value:expr) => {{
        fn kernel<E: Real>(level: Level, vectors: Vectors<'_, E, $count>) {
            dispatch!(level, E, with(vectors));
        }
        #[inline(always)]
        fn with<V: Vector>(token: V::Token, vectors: Vectors<'_, V::Scalar, $count>) {
            vectors.map::<V>(
                token,
                #[inline(always)]
                |$operands| $value,
            );
        }
        kernel::<E>
    }};
}

macro_rules! unary_kernels {
    ($($(#[$doc:meta])* $name:ident $vis:vis $method:ident: $bound:ident { value: |$x:ident| $value:expr, $($rest:tt)* })*) => {
        /// An elementwise function of one argument.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Unary {
            $($name,)*
        }

        /// Fills `out` with `function` of `x`. Inlining lets a constant `function` drop all the others.
        #[inline(always)]
        pub fn map<E: Real>(level: Level, function: Unary, x: Operand<'_, E>, out: &mut [E]) {
            let kernel = match function {$(
                Unary::$name => kernel!(1, |[$x]| $value),
            )*};
            zip(level, [x], out, kernel);
        }
    };
}
unary_functions!(unary_kernels);

macro_rules! binary_kernels {
    ($($name:ident $method:ident { value: |$a:ident, $b:ident| $value:expr, $($rest:tt)* })*) => {
        /// An elementwise function of two arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Binary {
            $($name,)*
        }

        /// [`map`] for two operands.
        #[inline(always)]
        pub fn combine<E: Real>(level: Level, function: Binary, operands: [Operand<'_, E>; 2], out: &mut [E]) {
            let kernel = match function {$(
                Binary::$name => kernel!(2, |[$a, $b]| $value),
            )*};
            zip(level, operands, out, kernel);
        }
    };
}
binary_functions!(binary_kernels);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Case, for_all};

    /// Random numbers with zeros, ties, infinities and NaN among them.
    fn awkward(case: &mut Case, len: usize) -> Vec<f32> {
        let special = [0.0, 0.0, 1.0, 1.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
        let plain = case.values(len).into_iter();
        plain.map(|value| *special.get(case.size(0, 15)).unwrap_or(&value)).collect()
    }

    fn widen(values: &[f32]) -> Vec<f64> {
        values.iter().copied().map(f64::from).collect()
    }

    // The plain loop is the same formula on one `f64` at a time. PyTorch vouches for the formulas.

    macro_rules! check_unary {
        ($($(#[$doc:meta])* $name:ident $vis:vis $method:ident: $bound:ident $body:tt)*) => {
            #[test]
            fn unary_functions_match_plain_loops() {
                for_all(40, |case| {
                    let len = case.size(0, 50);
                    let x = awkward(case, len);
                    for function in [$(Unary::$name),*] {
                        let (mut expected, mut out, mut in_place) = (widen(&x), vec![7.0; len], x.clone());
                        map(Level::Scalar, function, Operand::Output, &mut expected);
                        map(case.level, function, Operand::Slice(&x), &mut out);
                        map(case.level, function, Operand::Output, &mut in_place);
                        case.assert_close(&out, &expected);
                        case.assert_close(&in_place, &expected);
                    }
                });
            }
        };
    }
    unary_functions!(check_unary);

    macro_rules! check_binary {
        ($($name:ident $method:ident $body:tt)*) => {
            #[test]
            fn binary_functions_match_plain_loops() {
                for_all(60, |case| {
                    let len = case.size(1, 50);
                    let (start, slice) = (awkward(case, len), awkward(case, len));
                    let kinds = [
                        (Operand::Output, widen(&start)),
                        (Operand::Slice(&slice), widen(&slice)),
                        (Operand::Scalar(slice[0]), vec![slice[0].into(); len]),
                    ];
                    let [(a, plain_a), (b, plain_b)] = [0, 1].map(|_| kinds[case.size(0, 2)].clone());
                    for function in [$(Binary::$name),*] {
                        let (mut expected, mut out) = (vec![7.0; len], start.clone());
                        combine(Level::Scalar, function, [Operand::Slice(&plain_a), Operand::Slice(&plain_b)], &mut expected);
                        combine(case.level, function, [a, b], &mut out);
                        case.assert_close(&out, &expected);
                    }
                });
            }
        };
    }
    binary_functions!(check_binary);
}
