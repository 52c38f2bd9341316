//! The kernels of the functions in [`functions`](super::functions).

use core::f64::consts::{LN_2, PI};

use shapewise_macros::{Source, precompiled};

use super::functions::{GELU_CUBIC, GELU_LINEAR, binary_functions, unary_functions};
use super::plain::Comparison;
use crate::simd::{Level, Operand, Real, Vector, Vectors, dispatch, zip};

/// The loop of an elementwise function of `N` arguments, for [`zip`].
pub type Kernel<E, const N: usize> = fn(Level, Vectors<'_, E, N>);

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
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
        pub enum Unary {
            $($name,)*
        }

        impl Unary {
            #[inline(always)]
            pub const fn kernel<E: Real>(self) -> Kernel<E, 1> {
                match self {$(
                    Self::$name => kernel!(1, |[$x]| $value),
                )*}
            }
        }
    };
}
unary_functions!(unary_kernels);

macro_rules! binary_kernels {
    ($($name:ident $method:ident { value: |$a:ident, $b:ident| $value:expr, $($rest:tt)* })*) => {
        /// An elementwise function of two arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
        pub enum Binary {
            $($name,)*
        }

        impl Binary {
            #[inline(always)]
            pub const fn kernel<E: Real>(self) -> Kernel<E, 2> {
                match self {$(
                    Self::$name => kernel!(2, |[$a, $b]| $value),
                )*}
            }
        }
    };
}
binary_functions!(binary_kernels);

impl Comparison {
    /// It writes 1 where the comparison holds, and 0 elsewhere.
    #[inline(always)]
    pub const fn kernel<E: Real>(self) -> Kernel<E, 2> {
        macro_rules! holds {
            (|$a:ident, $b:ident| $mask:expr, $yes:literal) => {
                kernel!(2, |[$a, $b]| V::select($mask, $a.constant($yes), $a.constant(1.0 - $yes)))
            };
        }
        match self {
            Self::Eq => holds!(|a, b| a.equals(b), 1.0),
            Self::Ne => holds!(|a, b| a.equals(b), 0.0),
            Self::Lt => holds!(|a, b| a.less(b), 1.0),
            Self::Le => holds!(|a, b| a.at_most(b), 1.0),
            Self::Gt => holds!(|a, b| b.less(a), 1.0),
            Self::Ge => holds!(|a, b| b.at_most(a), 1.0),
        }
    }
}

/// It writes its second argument where its first is not 0, and else its third.
#[inline(always)]
pub const fn select_kernel<E: Real>() -> Kernel<E, 3> {
    kernel!(3, |[mask, yes, no]| V::select(mask.equals(mask.constant(0.0)), no, yes))
}

/// Fills `out` with `function` of `x`. Inlining lets a constant `function` drop all the others.
#[precompiled]
#[inline(always)]
pub fn map<E: Real>(level: Level, function: Unary, x: Operand<'_, E>, out: &mut [E]) {
    zip(level, [x], out, function.kernel());
}

/// [`map`] for two operands.
#[precompiled]
#[inline(always)]
pub fn combine<E: Real>(
    level: Level,
    function: Binary,
    operands: [Operand<'_, E>; 2],
    out: &mut [E],
) {
    zip(level, operands, out, function.kernel());
}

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
