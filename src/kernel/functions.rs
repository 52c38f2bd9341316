//! The tables of elementwise functions.
//!
//! One entry is all that a function needs. The kernels expand its `value`, written on vectors,
//! and the ops expand its methods and its `gradient`, written with other ops.

/// Passes the functions of one argument to the macro `$then`.
///
/// A gradient gets the upstream gradient and the one tensor that it names: `input`, `output` or
/// `nothing`. Only that tensor is kept for it.
macro_rules! unary_functions {
    ($then:ident) => {
        $then! {
            /// The absolute value of each element.
            Abs pub abs {
                value: |x| x.abs(),
                gradient: |g, x: input| g.mul(x.sign()?),
            }
            /// -1, 0 or 1 for each element, by its sign; 0 for NaN.
            Sign pub sign {
                value: |x| {
                    let (zero, one) = (x.constant(0.0), x.constant(1.0));
                    V::select(zero.less(x), one, V::select(x.less(zero), -one, zero))
                },
                gradient: |g, _: nothing| g.zeros_like(),
            }
            /// Each element with its sign flipped.
            Negate pub(crate) negate {
                value: |x| -x,
                gradient: |g, _: nothing| g.negate(),
            }
            /// One over each element.
            #[doc(alias = "reciprocal")]
            Recip pub recip {
                value: |x| x.constant(1.0) / x,
                gradient: |g, y: output| g.mul(y.square()?)?.negate(),
            }
            /// Each element times itself.
            Square pub square {
                value: |x| x * x,
                gradient: |g, x: input| g.mul(x)?.scale(2.0),
            }
            /// The square root of each element.
            Sqrt pub sqrt {
                value: |x| x.sqrt(),
                gradient: |g, y: output| g.div(y)?.scale(0.5),
            }
            /// One over the square root of each element.
            Rsqrt pub rsqrt {
                value: |x| x.constant(1.0) / x.sqrt(),
                gradient: |g, y: output| g.mul(y.clone().square()?.mul(y)?)?.scale(-0.5),
            }
            /// e to the power of each element.
            Exp pub exp {
                value: |x| x.exp(),
                gradient: |g, y: output| g.mul(y),
            }
            /// The natural logarithm of each element.
            #[doc(alias = "log")]
            Ln pub ln {
                value: |x| x.ln(),
                gradient: |g, x: input| g.div(x),
            }
            /// The hyperbolic tangent of each element.
            Tanh pub tanh {
                value: |x| x.tanh(),
                gradient: |g, y: output| g.mul(y.square()?.subtract_from(1.0)?),
            }
            /// `1 / (1 + exp(-x))` for each element.
            Sigmoid pub sigmoid {
                value: |x| x.sigmoid(),
                gradient: |g, y: output| g.mul(y.clone().subtract_from(1.0)?.mul(y)?),
            }
            /// Each element, or 0 if it is negative.
            Relu pub relu {
                value: |x| x.relu(),
                gradient: |g, y: output| g.where_positive(y),
            }
        }
    };
}

/// Passes the functions of two arguments to the macro `$then`.
///
/// Each of the two gradients gets the upstream gradient, and the arguments if they are `kept`.
macro_rules! binary_functions {
    ($then:ident) => {
        $then! {
            Add add {
                value: |a, b| a + b,
                kept: false,
                gradients: |g, _a, _b| [Ok(g), Ok(g)],
            }
            Sub sub {
                value: |a, b| a - b,
                kept: false,
                gradients: |g, _a, _b| [Ok(g), g.negate()],
            }
            Mul mul {
                value: |a, b| a * b,
                kept: true,
                gradients: |g, a, b| [g.mul(b()), g.mul(a())],
            }
            Div div {
                value: |a, b| a / b,
                kept: true,
                gradients: |g, a, b| [g.div(b()), g.mul(a().div(b())?.div(b())?)?.negate()],
            }
            Maximum maximum {
                value: |a, b| a.maximum(b),
                kept: true,
                gradients: |g, a, b| [g.mul(a().share_against(b())?), g.mul(b().share_against(a())?)],
            }
            Minimum minimum {
                value: |a, b| a.minimum(b),
                kept: true,
                gradients: |g, a, b| [g.mul(b().share_against(a())?), g.mul(a().share_against(b())?)],
            }
            // `a` to the power of `b`, which must be a constant.
            Power power {
                value: |a, b| a.power(b),
                kept: true,
                gradients: |g, a, b| [g.mul(a().power(b().shift(-1.0)?)?.mul(b())?), g.zeros_like()],
            }
            // `a`, or 0 where `b` is 0.
            WhereNonzero where_nonzero {
                value: |a, b| V::select(b.equals(a.constant(0.0)), a.constant(0.0), a),
                kept: true,
                gradients: |g, _a, b| [g.where_nonzero(b()), g.zeros_like()],
            }
            // `a`, or 0 where `b` is at most 0: the gradient of `relu`.
            WherePositive where_positive {
                value: |a, b| V::select(b.at_most(a.constant(0.0)), a.constant(0.0), a),
                kept: true,
                gradients: |g, _a, b| [g.where_positive(b()), g.zeros_like()],
            }
            // How much of the gradient of `maximum(a, b)` goes to `a`: ties share it.
            ShareAgainst share_against {
                value: |a, b| {
                    let share = V::select(a.equals(b), a.constant(0.5), a.constant(1.0));
                    V::select(a.less(b), a.constant(0.0), share)
                },
                kept: false,
                gradients: |g, _a, _b| [g.zeros_like(), g.zeros_like()],
            }
        }
    };
}

pub(crate) use {binary_functions, unary_functions};
