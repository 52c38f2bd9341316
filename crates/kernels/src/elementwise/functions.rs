//! The tables of elementwise functions.
//!
//! One entry is all that a function needs. The kernels expand its `value`, written on vectors,
//! and the ops expand its methods and its `gradient`, written with other ops.

/// `gelu_tanh(x)` is `x sigmoid(GELU_LINEAR x + GELU_CUBIC x³)`.
pub const GELU_LINEAR: f64 = core::f64::consts::FRAC_2_SQRT_PI * core::f64::consts::SQRT_2;
pub const GELU_CUBIC: f64 = GELU_LINEAR * 0.044_715;

/// Passes the functions of one argument to the macro `$then`.
///
/// A gradient gets the upstream gradient and the one tensor that it names: `input`, `output` or
/// `nothing`. Only that tensor is kept for it. An example is an argument and its result.
/// After the method comes the bound on its elements.
#[macro_export]
macro_rules! unary_functions {
    ($then:ident) => {
        $then! {
            /// The absolute value of each element.
            Abs pub abs: Ordered {
                value: |x| x.abs(),
                gradient: |g, x: input| g.mul(x.sign()?),
                example: -2.0 => 2.0,
            }
            /// -1, 0 or 1 for each element, by its sign; 0 for NaN.
            Sign pub sign: Ordered {
                value: |x| {
                    let (zero, one) = (x.constant(0.0), x.constant(1.0));
                    V::select(zero.less(x), one, V::select(x.less(zero), -one, zero))
                },
                gradient: |g, _: nothing| g.zeros_like(),
                example: -3.0 => -1.0,
            }
            /// Each element with its sign flipped.
            #[allow(dead_code, reason = "users write `-x`")]
            Negate pub negate: Ordered {
                value: |x| -x,
                gradient: |g, _: nothing| g.negate(),
            }
            /// One over each element.
            #[doc(alias = "reciprocal")]
            Recip pub recip: Float {
                value: |x| x.constant(1.0) / x,
                gradient: |g, y: output| g.mul(y.square()?)?.negate(),
                example: 4.0 => 0.25,
            }
            /// Each element times itself.
            Square pub square: Ordered {
                value: |x| x * x,
                gradient: |g, x: input| g.mul(x)?.scale(2.0),
                example: -3.0 => 9.0,
            }
            /// The square root of each element.
            Sqrt pub sqrt: Float {
                value: |x| x.sqrt(),
                gradient: |g, y: output| g.div(y)?.scale(0.5),
                example: 9.0 => 3.0,
            }
            /// One over the square root of each element.
            Rsqrt pub rsqrt: Float {
                value: |x| x.constant(1.0) / x.sqrt(),
                gradient: |g, y: output| g.mul(y.clone().square()?.mul(y)?)?.scale(-0.5),
                example: 4.0 => 0.5,
            }
            /// e to the power of each element.
            Exp pub exp: Float {
                value: |x| x.exp(),
                gradient: |g, y: output| g.mul(y),
                example: 1.0 => 2.7183,
            }
            /// The natural logarithm of each element.
            #[doc(alias = "log")]
            Ln pub ln: Float {
                value: |x| x.ln(),
                gradient: |g, x: input| g.div(x),
                example: 10.0 => 2.3026,
            }
            /// The hyperbolic tangent of each element.
            Tanh pub tanh: Float {
                value: |x| x.tanh(),
                gradient: |g, y: output| g.mul(y.square()?.subtract_from(1.0)?),
                example: 0.5 => 0.4621,
            }
            /// `1 / (1 + exp(-x))` for each element.
            Sigmoid pub sigmoid: Float {
                value: |x| x.sigmoid(),
                gradient: |g, y: output| g.mul(y.clone().subtract_from(1.0)?.mul(y)?),
                example: 0.0 => 0.5,
            }
            /// The largest whole number that is at most each element.
            Floor pub floor: Float {
                value: |x| x.floor(),
                gradient: |g, _: nothing| g.zeros_like(),
                example: -1.5 => -2.0,
            }
            /// The smallest whole number that is at least each element.
            Ceil pub ceil: Float {
                value: |x| x.ceil(),
                gradient: |g, _: nothing| g.zeros_like(),
                example: -1.5 => -1.0,
            }
            /// The whole number nearest to each element. Unlike `f32::round`, halves go to the even one.
            Round pub round: Float {
                value: |x| x.round(),
                gradient: |g, _: nothing| g.zeros_like(),
                example: 2.5 => 2.0,
            }
            /// The cube root of each element, with its sign.
            Cbrt pub cbrt: Float {
                value: |x| x.cbrt(),
                gradient: |g, y: output| g.div(y.square()?.scale(3.0)?),
                example: -8.0 => -2.0,
            }
            /// `exp(x) - 1` for each element, accurate near 0.
            #[doc(alias = "expm1")]
            ExpM1 pub exp_m1: Float {
                value: |x| x.exp_m1(),
                gradient: |g, y: output| g.mul(y.shift(1.0)?),
                example: 1.0 => 1.7183,
            }
            /// `ln(1 + x)` for each element, accurate near 0.
            #[doc(alias = "log1p")]
            Ln1p pub ln_1p: Float {
                value: |x| x.ln_1p(),
                gradient: |g, x: input| g.div(x.shift(1.0)?),
                example: 1.0 => 0.6931,
            }
            /// The logarithm of each element to base 2.
            Log2 pub log2: Float {
                value: |x| x.log2(),
                gradient: |g, x: input| g.div(x.scale(LN_2)?),
                example: 8.0 => 3.0,
            }
            /// The logarithm of each element to base 10.
            Log10 pub log10: Float {
                value: |x| x.log10(),
                gradient: |g, x: input| g.div(x.scale(LN_10)?),
                example: 1000.0 => 3.0,
            }
            /// The error function of each element.
            Erf pub erf: Float {
                value: |x| x.erf(),
                gradient: |g, x: input| g.mul(x.square()?.negate()?.exp()?.scale(FRAC_2_SQRT_PI)?),
                example: 1.0 => 0.8427,
            }
            /// The sine of each element, which is in radians.
            Sin pub sin: Float {
                value: |x| x.sin(),
                gradient: |g, x: input| g.mul(x.cos()?),
                example: 1.0 => 0.8415,
            }
            /// The cosine of each element, which is in radians.
            Cos pub cos: Float {
                value: |x| x.cos(),
                gradient: |g, x: input| g.mul(x.sin()?)?.negate(),
                example: 1.0 => 0.5403,
            }
            /// The tangent of each element, which is in radians.
            Tan pub tan: Float {
                value: |x| x.tan(),
                gradient: |g, y: output| g.mul(y.square()?.shift(1.0)?),
                example: 1.0 => 1.5574,
            }
            /// The arcsine of each element, from -π/2 to π/2.
            #[doc(alias = "arcsin")]
            Asin pub asin: Float {
                value: |x| x.asin(),
                gradient: |g, x: input| g.mul(x.one_less_square()?.rsqrt()?),
                example: 0.5 => 0.5236,
            }
            /// The arccosine of each element, from 0 to π.
            #[doc(alias = "arccos")]
            Acos pub acos: Float {
                value: |x| x.acos(),
                gradient: |g, x: input| g.mul(x.one_less_square()?.rsqrt()?)?.negate(),
                example: 0.5 => 1.0472,
            }
            /// The arctangent of each element, from -π/2 to π/2.
            #[doc(alias = "arctan")]
            Atan pub atan: Float {
                value: |x| x.atan(),
                gradient: |g, x: input| g.div(x.square()?.shift(1.0)?),
                example: 2.0 => 1.1071,
            }
            /// The hyperbolic sine of each element.
            Sinh pub sinh: Float {
                value: |x| x.sinh(),
                gradient: |g, x: input| g.mul(x.cosh()?),
                example: 1.0 => 1.1752,
            }
            /// The hyperbolic cosine of each element.
            Cosh pub cosh: Float {
                value: |x| x.cosh(),
                gradient: |g, x: input| g.mul(x.sinh()?),
                example: 1.0 => 1.5431,
            }
            /// The inverse hyperbolic sine of each element.
            #[doc(alias = "arcsinh")]
            Asinh pub asinh: Float {
                value: |x| x.asinh(),
                gradient: |g, x: input| g.mul(x.square()?.shift(1.0)?.rsqrt()?),
                example: 1.0 => 0.8814,
            }
            /// The inverse hyperbolic cosine of each element.
            #[doc(alias = "arccosh")]
            Acosh pub acosh: Float {
                value: |x| x.acosh(),
                gradient: |g, x: input| g.mul(x.one_less_square()?.subtract_from(0.0)?.rsqrt()?),
                example: 2.0 => 1.3170,
            }
            /// The inverse hyperbolic tangent of each element.
            #[doc(alias = "arctanh")]
            Atanh pub atanh: Float {
                value: |x| x.atanh(),
                gradient: |g, x: input| g.div(x.one_less_square()?),
                example: 0.5 => 0.5493,
            }
            /// `sin(πx) / πx` for each element, and 1 for 0.
            Sinc pub sinc: Float {
                value: |x| {
                    let angle = x * x.constant(PI);
                    V::select(x.equals(x.constant(0.0)), x.constant(1.0), angle.sin() / angle)
                },
                gradient: |g, x: input| g.mul(x.derivative_of_sinc()?),
                example: 0.5 => 0.6366,
            }
            /// `ln(x / (1 - x))` for each element: the inverse of `sigmoid`. For PyTorch's `eps`, `clamp` first.
            Logit pub logit: Float {
                value: |x| (x / (x.constant(1.0) - x)).ln(),
                gradient: |g, x: input| {
                    // The root makes it NaN outside 0 to 1, as the value is.
                    g.div(x.clone().subtract_from(1.0)?.mul(x)?.sqrt()?.square()?)
                },
                example: 0.75 => 1.0986,
            }
            /// `ln(sigmoid(x))` for each element, exact even where the sigmoid would round to 0 or 1.
            #[doc(alias = "logsigmoid")]
            LogSigmoid pub log_sigmoid: Float {
                value: |x| x.minimum(x.constant(0.0)) - (-x.abs()).exp().ln_1p(),
                gradient: |g, x: input| g.mul(x.negate()?.sigmoid()?),
                example: -200.0 => -200.0,
            }
            /// `ln(1 - exp(x))` for each element, which must be at most 0: from the logarithm of a
            /// probability to that of its complement.
            #[doc(alias = "log1mexp")]
            Ln1mExp pub ln_1m_exp: Float {
                value: |x| V::select(x.less(x.constant(-LN_2)), (-x.exp()).ln_1p(), (-x.exp_m1()).ln()),
                gradient: |g, x: input| g.mul(x.clone().exp()?)?.div(x.exp_m1()?),
                example: -1e-10 => -23.0259,
            }
            /// Each element, or 0 if it is negative.
            Relu pub relu: Float {
                value: |x| x.relu(),
                gradient: |g, y: output| g.where_positive(y),
                example: -2.0 => 0.0,
            }
            /// Each element within 0 and 6.
            Relu6 pub relu6: Float {
                value: |x| x.clamp(0.0, 6.0),
                gradient: |g, y: output| g.where_between(y, 0.0, 6.0),
                example: 7.0 => 6.0,
            }
            /// Each element times the normal distribution's share below it.
            Gelu pub gelu: Float {
                value: |x| x * x.normal_cdf(),
                gradient: |g, x: input| g.through_gelu(x),
                example: 1.0 => 0.8413,
            }
            /// [`gelu`](Self::gelu) in PyTorch's approximation by a `tanh`.
            GeluTanh pub gelu_tanh: Float {
                value: |x| x * (x * (x * x).mul_add(x.constant(GELU_CUBIC), x.constant(GELU_LINEAR))).sigmoid(),
                gradient: |g, x: input| g.mul(x.derivative_of_gelu_tanh()?),
                example: -3.0 => -0.0036,
            }
            /// Each element times its sigmoid.
            #[doc(alias = "swish")]
            Silu pub silu: Float {
                value: |x| x * x.sigmoid(),
                gradient: |g, x: input| g.mul(x.clone().derivative_of_gate(x)?),
                example: 1.0 => 0.7311,
            }
            /// `x / 6 + 1/2` for each element, within 0 and 1.
            Hardsigmoid pub hardsigmoid: Float {
                value: |x| (x + x.constant(3.0)).clamp(0.0, 6.0) / x.constant(6.0),
                gradient: |g, x: input| g.where_between(x, -3.0, 3.0)?.scale(1.0 / 6.0),
                example: 1.5 => 0.75,
            }
            /// Each element times its [`hardsigmoid`](Self::hardsigmoid).
            Hardswish pub hardswish: Float {
                value: |x| x * (x + x.constant(3.0)).clamp(0.0, 6.0) / x.constant(6.0),
                gradient: |g, x: input| {
                    let ramp = x.clone().where_between(x.clone(), -3.0, 3.0)?.scale(1.0 / 6.0)?;
                    g.mul(x.hardsigmoid()?.add(ramp)?)
                },
                example: 1.5 => 1.125,
            }
        }
    };
}

/// Passes the functions of two arguments to the macro `$then`.
///
/// Each of the two gradients gets the upstream gradient, and the arguments if they are `kept`.
#[macro_export]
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
            // As in PyTorch, where the base or the exponent is 0 a slope may be 0 rather than NaN.
            Pow power {
                value: |a, b| a.pow(b),
                kept: true,
                gradients: |g, a, b| [
                    g.mul(a().base_of_derivative(b())?.power(b().shift(-1.0)?)?.mul(b())?),
                    g.mul(a().power(b())?.mul(a().one_for_zero(b(), Comparison::Ge)?.ln()?)?)
                ],
            }
            Atan2 atan2 {
                value: |a, b| a.atan2(b),
                kept: true,
                gradients: |g, a, b| [g.mul(b().over_squares(a())?), g.mul(a().over_squares(b())?)?.negate()],
            }
            Hypot hypot {
                value: |a, b| {
                    let (long, short) = (a.abs().maximum(b.abs()), a.abs().minimum(b.abs()));
                    let (one, infinity) = (a.constant(1.0), a.constant(f64::INFINITY));
                    let ratio = V::select(long.equals(short), one, short / long);
                    let is_infinite = a.abs().equals(infinity) | b.abs().equals(infinity);
                    V::select(is_infinite, infinity, long * ratio.mul_add(ratio, one).sqrt())
                },
                kept: true,
                gradients: |g, a, b| [g.mul(a().over_hypot(b())?), g.mul(b().over_hypot(a())?)],
            }
            LogAddExp log_add_exp {
                value: |a, b| {
                    // Equal infinities have no difference.
                    let gap = V::select(a.equals(b), a.constant(0.0), (a - b).abs());
                    a.maximum(b) + (-gap).exp().ln_1p()
                },
                kept: true,
                gradients: |g, a, b| [g.mul(a().sub(b())?.sigmoid()?), g.mul(b().sub(a())?.sigmoid()?)],
            }
            // `maximum` and `minimum`, but at a tie all the gradient goes to `a`.
            AtLeast at_least {
                value: |a, b| a.maximum(b),
                kept: true,
                gradients: |g, a, b| [g.only_where(a(), Comparison::Ge, b()), g.only_where(a(), Comparison::Lt, b())],
            }
            AtMost at_most {
                value: |a, b| a.minimum(b),
                kept: true,
                gradients: |g, a, b| [g.only_where(a(), Comparison::Le, b()), g.only_where(a(), Comparison::Gt, b())],
            }
            // `a`, times `b` where it is not positive.
            Leak leak {
                value: |a, b| V::select(a.constant(0.0).less(a), a, a * b),
                kept: true,
                gradients: |g, a, b| [
                    g.clone().only_where(a(), Comparison::Le, a().zeros_like()?)?.mul(b())?.add(g.where_positive(a())?),
                    g.mul(a().at_most(a().zeros_like()?)?)
                ],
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
            // `a` times the slope of `gelu` at `b`.
            ThroughGelu through_gelu {
                value: |a, b| {
                    let density = (b * b * b.constant(-0.5)).exp() * b.constant(0.398_942_280_401_432_7);
                    a * b.mul_add(density, b.normal_cdf())
                },
                kept: true,
                gradients: |g, a, b| [g.clone().through_gelu(b()), g.mul(a())?.mul(b().second_derivative_of_gelu()?)],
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

pub use {binary_functions, unary_functions};
