//! Elementwise ops, in terms of those that ONNX has.

use std::f64::consts::{LN_2, LN_10, PI};

use shapewise::DType::{self, Bool, I64};
use shapewise::plan::import::Step;
use shapewise::runtime::{Binary, Comparison, Unary};

use super::{Attribute, Exporter, Name};
use crate::error::Outcome;
use crate::graph::common_sizes;

impl Exporter {
    /// The operands of `step`, of which ONNX broadcasts as many as it can.
    pub(super) fn broadcastable(&self, step: &Step) -> Outcome<Vec<Name>> {
        let (mut names, sizes): (Vec<_>, Vec<_>) = step
            .inputs
            .iter()
            .map(|&own| self.thin(own))
            .collect::<Outcome<Vec<_>>>()?
            .into_iter()
            .unzip();
        if *common_sizes(sizes.iter().map(Vec::as_slice)) != *step.outputs[0].sizes {
            names[0] = self.get(step.inputs[0])?;
        }
        Ok(names)
    }

    /// `ln(1 + x)`, with the error of the sum divided out.
    fn ln_1p(&self, x: Name, dtype: DType) -> Outcome<Name> {
        let one = self.number(dtype, 1.0)?;
        let sum = self.op("Add", &[one, x]);
        let (log, kept) = (self.op("Log", &[sum]), self.op("Sub", &[sum, one]));
        let corrected = self.op(
            "Where",
            &[
                self.op("Equal", &[kept, x]),
                log,
                self.op("Mul", &[log, self.op("Div", &[x, kept])]),
            ],
        );
        Ok(self.op("Where", &[self.op("Equal", &[sum, one]), x, corrected]))
    }

    /// `exp(x) - 1`, from its series where the difference would lose digits.
    fn exp_m1(&self, x: Name, dtype: DType) -> Outcome<Name> {
        let one = self.number(dtype, 1.0)?;
        let term = |rest, order: i32| {
            Outcome::Ok(self.op(
                "Add",
                &[
                    one,
                    self.op(
                        "Mul",
                        &[self.op("Div", &[x, self.number(dtype, order.into())?]), rest],
                    ),
                ],
            ))
        };
        let series = self.op("Mul", &[x, (2..8).rev().try_fold(one, term)?]);
        let is_small = self.op("Less", &[self.op("Abs", &[x]), self.number(dtype, 0.1)?]);
        Ok(self.op("Where", &[is_small, series, self.op("Sub", &[self.op("Exp", &[x]), one])]))
    }

    pub(super) fn unary(&self, function: Unary, x: Name, dtype: DType) -> Outcome<Name> {
        use Unary::*;
        let (number, of) = (|own| self.number(dtype, own), |op, x| self.op(op, &[x]));
        let op = match function {
            Negate => "Neg",
            Recip => "Reciprocal",
            Ln => "Log",
            Hardswish => "HardSwish",
            Square => return Ok(self.op("Mul", &[x, x])),
            Rsqrt => return Ok(of("Reciprocal", of("Sqrt", x))),
            Cbrt => {
                return Ok(self.op(
                    "Mul",
                    &[of("Sign", x), self.op("Pow", &[of("Abs", x), number(1.0 / 3.0)?])],
                ));
            }
            ExpM1 => return self.exp_m1(x, dtype),
            Ln1p => return self.ln_1p(x, dtype),
            Log2 | Log10 => {
                return Ok(self.op(
                    "Div",
                    &[of("Log", x), number(if function == Log2 { LN_2 } else { LN_10 })?],
                ));
            }
            Sinc => {
                let angle = self.op("Mul", &[x, number(PI)?]);
                return Ok(self.op(
                    "Where",
                    &[
                        self.op("Equal", &[x, number(0.0)?]),
                        number(1.0)?,
                        self.op("Div", &[of("Sin", angle), angle]),
                    ],
                ));
            }
            Logit => {
                return Ok(of("Log", self.op("Div", &[x, self.op("Sub", &[number(1.0)?, x])])));
            }
            LogSigmoid => return Ok(of("Neg", of("Softplus", of("Neg", x)))),
            Ln1mExp => {
                let (far, near) = (
                    self.ln_1p(of("Neg", of("Exp", x)), dtype)?,
                    of("Log", of("Neg", self.exp_m1(x, dtype)?)),
                );
                return Ok(self.op("Where", &[self.op("Less", &[x, number(-LN_2)?]), far, near]));
            }
            Relu6 => return Ok(self.op("Clip", &[x, number(0.0)?, number(6.0)?])),
            GeluTanh => {
                return Ok(self.with("Gelu", &[x], &[("approximate", Attribute::Text("tanh"))]));
            }
            Silu => return Ok(self.op("Mul", &[x, of("Sigmoid", x)])),
            Hardsigmoid => {
                return Ok(self.with(
                    "HardSigmoid",
                    &[x],
                    &[("alpha", Attribute::Float(1.0 / 6.0))],
                ));
            }
            Abs => "Abs",
            Sign => "Sign",
            Sqrt => "Sqrt",
            Exp => "Exp",
            Tanh => "Tanh",
            Sigmoid => "Sigmoid",
            Floor => "Floor",
            Ceil => "Ceil",
            Round => "Round",
            Erf => "Erf",
            Sin => "Sin",
            Cos => "Cos",
            Tan => "Tan",
            Asin => "Asin",
            Acos => "Acos",
            Atan => "Atan",
            Sinh => "Sinh",
            Cosh => "Cosh",
            Asinh => "Asinh",
            Acosh => "Acosh",
            Atanh => "Atanh",
            Relu => "Relu",
            Gelu => "Gelu",
        };
        Ok(of(op, x))
    }

    pub(super) fn binary(
        &self,
        function: Binary,
        [a, b]: [Name; 2],
        dtype: DType,
    ) -> Outcome<Name> {
        use Binary::*;
        let (number, of, both) = (
            |own| self.number(dtype, own),
            |op, x| self.op(op, &[x]),
            |op, a, b| self.op(op, &[a, b]),
        );
        let (zero, choose) = (number(0.0)?, |mask, yes, no| self.op("Where", &[mask, yes, no]));
        Ok(match function {
            Add => both("Add", a, b),
            Sub => both("Sub", a, b),
            Mul => both("Mul", a, b),
            Div => both("Div", a, b),
            Pow => both("Pow", a, b),
            Maximum | AtLeast => both("Max", a, b),
            Minimum | AtMost => both("Min", a, b),
            Leak => choose(both("Greater", a, zero), a, both("Mul", a, b)),
            WhereNonzero => choose(both("Equal", b, zero), zero, a),
            WherePositive => choose(both("LessOrEqual", b, zero), zero, a),
            ThroughGelu => {
                let erf = of("Erf", both("Mul", b, number(std::f64::consts::FRAC_1_SQRT_2)?));
                let below = both("Mul", both("Add", erf, number(1.0)?), number(0.5)?);
                let bell = of("Exp", both("Mul", both("Mul", b, b), number(-0.5)?));
                let density = both("Div", bell, number(std::f64::consts::TAU.sqrt())?);
                both("Mul", a, both("Add", below, both("Mul", b, density)))
            }
            ShareAgainst => choose(
                both("Less", a, b),
                zero,
                choose(both("Equal", a, b), number(0.5)?, number(1.0)?),
            ),
            LogAddExp => both(
                "Add",
                both("Max", a, b),
                of(
                    "Softplus",
                    choose(both("Equal", a, b), zero, of("Neg", of("Abs", both("Sub", a, b)))),
                ),
            ),
            Hypot => {
                let (long, short) = (
                    both("Max", of("Abs", a), of("Abs", b)),
                    both("Min", of("Abs", a), of("Abs", b)),
                );
                let ratio =
                    choose(both("Equal", long, short), number(1.0)?, both("Div", short, long));
                both("Mul", long, of("Sqrt", both("Add", both("Mul", ratio, ratio), number(1.0)?)))
            }
            Atan2 => {
                // The sign of a zero decides between π and -π, and only its reciprocal shows that.
                let is_negative = |x| both("Less", both("Add", x, of("Reciprocal", x)), zero);
                let is_origin = both("And", both("Equal", a, zero), both("Equal", b, zero));
                let angle = choose(is_origin, a, of("Atan", both("Div", a, b)));
                let turn = choose(is_negative(a), number(-PI)?, number(PI)?);
                choose(is_negative(b), both("Add", angle, turn), angle)
            }
        })
    }

    pub(super) fn compare(
        &self,
        comparison: Comparison,
        operands: [Name; 2],
        dtype: DType,
    ) -> Outcome<Name> {
        let operands = if dtype.is_float() || dtype == I64 {
            operands
        } else {
            [self.cast(operands[0], I64)?, self.cast(operands[1], I64)?]
        };
        let op = match comparison {
            Comparison::Ne => return Ok(self.op("Not", &[self.op("Equal", &operands)])),
            Comparison::Eq => "Equal",
            Comparison::Lt => "Less",
            Comparison::Le => "LessOrEqual",
            Comparison::Gt => "Greater",
            Comparison::Ge => "GreaterOrEqual",
        };
        Ok(self.op(op, &operands))
    }

    /// ONNX Runtime chooses only among floats and wide integers.
    pub(super) fn select(&self, [mask, yes, no]: [Name; 3], dtype: DType) -> Outcome<Name> {
        match dtype {
            Bool | DType::I8 | DType::I16 => self
                .cast(self.op("Where", &[mask, self.cast(yes, I64)?, self.cast(no, I64)?]), dtype),
            _ => Ok(self.op("Where", &[mask, yes, no])),
        }
    }
}
