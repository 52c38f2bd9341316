//! Finds the activations, norms and attention that exporters write as many small ops.
//!
//! Each function takes a value that has just been built, and gives the same from one step. What nothing reads any more is pruned.

use shapewise::DType::F32;
use shapewise::plan::import::{Axes, Op, Value};
use shapewise::runtime::{Binary, Unary};

use super::builder::{Builder, Expression};
use super::ops::norm::Norm;
use crate::error::Outcome;
use crate::graph::{common_sizes, count};

/// The most ops that an activation is written with.
const LONGEST: usize = 12;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

/// The functions that activations are made of, and those that they make.
fn evaluate(function: Unary, x: f64) -> Option<f64> {
    Some(match function {
        Unary::Negate => -x,
        Unary::Square => x * x,
        Unary::Erf => libm::erf(x),
        Unary::Tanh => libm::tanh(x),
        Unary::Sigmoid => sigmoid(x),
        Unary::Relu6 => x.clamp(0.0, 6.0),
        Unary::Hardsigmoid => (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Unary::Hardswish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Unary::Silu => x * sigmoid(x),
        Unary::Gelu => 0.5 * x * (1.0 + libm::erf(x * std::f64::consts::FRAC_1_SQRT_2)),
        Unary::GeluTanh => {
            x * sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x))
        }
        _ => return None,
    })
}

impl Builder {
    /// After an `Add`, a `Mul` or a `Div`.
    pub fn recognized(&self, value: Value) -> Outcome<Value> {
        if value.dtype != F32 || count(&value.sizes) == 0 {
            return Ok(value);
        }
        if let Some((function, x)) = self.activation(value) {
            self.graph().rename_origin(&super::ops::step_name(&format!("{function:?}")));
            return self.unary(function, x);
        }
        self.as_norm(value)?.map_or(Ok(value), |norm| self.norm(norm))
    }

    /// What `value` is where `x` is `at`, if it depends on nothing else.
    fn probe(&self, value: Value, x: Value, at: f64, fuel: &mut usize) -> Option<f64> {
        if value == x {
            return Some(at);
        }
        let Some(expression) = self.expression(value) else { return self.number(value) };
        *fuel = fuel.checked_sub(1)?;
        match expression {
            Expression::Unary(function, a) => evaluate(function, self.probe(a, x, at, fuel)?),
            Expression::Binary(function, a, b) => {
                let (a, b) = (self.probe(a, x, at, fuel)?, self.probe(b, x, at, fuel)?);
                match function {
                    Binary::Add => Some(a + b),
                    Binary::Sub => Some(a - b),
                    Binary::Mul => Some(a * b),
                    Binary::Div => Some(a / b),
                    Binary::Pow => Some(libm::pow(a, b)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// Exporters order and group the factors in every way, so this compares values: near 0, where the functions bend, and
    /// then at each power of ten. The tolerance is that of constants which were rounded to `f32`.
    fn activation(&self, value: Value) -> Option<(Unary, Value)> {
        let (mut candidates, mut next) = (vec![value], 0);
        while next < candidates.len().min(LONGEST) {
            match self.expression(candidates[next]) {
                Some(Expression::Unary(_, a)) => candidates.push(a),
                Some(Expression::Binary(_, a, b)) => candidates.extend([a, b]),
                _ => {}
            }
            next += 1;
        }
        let points = (1..32)
            .map(|at| f64::from(at) * 0.23)
            .chain((1..38).map(|power| 10_f64.powi(power)))
            .flat_map(|at| [at, -at]);
        let is = |function, x| {
            let close = |at: f64| {
                Some(
                    (self.probe(value, x, at, &mut { LONGEST })? - evaluate(function, at)?).abs()
                        <= 3e-7 * evaluate(function, at.abs())?,
                )
            };
            points.clone().all(|at| close(at) == Some(true))
        };
        let functions =
            [Unary::Gelu, Unary::GeluTanh, Unary::Silu, Unary::Hardswish, Unary::Hardsigmoid];
        let mut inputs = candidates
            .into_iter()
            .skip(1)
            .filter(|&x| x.sizes == value.sizes && !self.is_constant(x));
        inputs.find_map(|x| Some((functions.into_iter().find(|&function| is(function, x))?, x)))
    }

    /// Both orders of the operands, if `value` is this `function` of two.
    fn commuted(&self, function: Binary, value: Value) -> Vec<[Value; 2]> {
        match self.expression(value) {
            Some(Expression::Binary(own, a, b)) if own == function => vec![[a, b], [b, a]],
            _ => Vec::new(),
        }
    }

    fn argument(&self, function: Unary, value: Value) -> Option<Value> {
        match self.expression(value)? {
            Expression::Unary(own, x) if own == function => Some(x),
            _ => None,
        }
    }

    /// `x / sqrt(mean(x²) + eps)`, where `x` may be centred.
    fn as_plain_norm(&self, value: Value) -> Option<Norm> {
        let (x, variance) = match self.expression(value)? {
            Expression::Binary(Binary::Div, x, root) => (x, self.argument(Unary::Sqrt, root)?),
            _ => self
                .commuted(Binary::Mul, value)
                .into_iter()
                .find_map(|[x, factor]| Some((x, self.argument(Unary::Rsqrt, factor)?)))?,
        };
        let (axes, eps) =
            self.commuted(Binary::Add, variance).into_iter().find_map(|[mean, eps]| match self
                .expression(mean)?
            {
                Expression::Mean(squares, axes) if self.argument(Unary::Square, squares)? == x => {
                    Some((axes, self.number(eps)?))
                }
                _ => None,
            })?;
        let uncentred = match self.expression(x) {
            Some(Expression::Binary(Binary::Sub, a, mean)) => {
                matches!(self.expression(mean), Some(Expression::Mean(own, along)) if (own, along) == (a, axes)).then_some(a)
            }
            _ => None,
        };
        let norm = Norm {
            x: uncentred.unwrap_or(x),
            axes,
            centred: uncentred.is_some(),
            eps,
            weight: None,
            bias: None,
        };
        (x.sizes == value.sizes && eps >= 0.0).then_some(norm)
    }

    fn as_norm(&self, value: Value) -> Outcome<Option<Norm>> {
        for function in [Binary::Mul, Binary::Add] {
            for [x, term] in self.commuted(function, value) {
                let Some(Expression::Norm(norm @ Norm { bias: None, .. })) = self.expression(x)
                else {
                    continue;
                };
                if x.sizes == value.sizes
                    && self.is_constant(term)
                    && (function == Binary::Add || norm.weight.is_none())
                    && let Some(term) = self.per_feature(term, &norm)?
                {
                    return Ok(Some(if function == Binary::Mul {
                        Norm { weight: Some(term), ..norm }
                    } else {
                        Norm { bias: Some(term), ..norm }
                    }));
                }
            }
        }
        Ok(self.as_plain_norm(value))
    }

    /// `value` as a number times another.
    fn unscaled(&self, value: Value) -> (Value, f64) {
        let factor = match self.expression(value) {
            Some(Expression::Binary(Binary::Div, x, divisor)) => {
                self.number(divisor).map(|own| (x, 1.0 / own))
            }
            _ => self
                .commuted(Binary::Mul, value)
                .into_iter()
                .find_map(|[x, factor]| Some((x, self.number(factor)?))),
        };
        factor
            .filter(|(x, factor)| {
                x.sizes == value.sizes && (*factor as f32).is_normal() && *factor > 0.0
            })
            .unwrap_or((value, 1.0))
    }

    /// The queries, the transposed keys and the scale of `scores`.
    fn as_scores(&self, scores: Value) -> Option<(Value, Value, f64)> {
        let (product, scale) = self.unscaled(scores);
        let Expression::MatMul(queries, keys) = self.expression(product)? else { return None };
        let ((queries, first), (keys, second)) = (self.unscaled(queries), self.unscaled(keys));
        Some((queries, keys, scale * first * second))
    }

    /// `weights × values` as one step, if those are a softmax of a product.
    pub fn as_attention(&self, weights: Value, values: Value) -> Outcome<Option<Value>> {
        // PyTorch gives zeros to a query that may see no key, as the step does.
        let weights = match self.expression(weights) {
            Some(Expression::Select(mask, zero, own))
                if matches!(self.expression(mask), Some(Expression::IsNan(tested)) if tested == own)
                    && self.number(zero) == Some(0.0)
                    && own.sizes == weights.sizes =>
            {
                own
            }
            _ => weights,
        };
        let (Some(Expression::Softmax(scores)), F32) = (self.expression(weights), values.dtype)
        else {
            return Ok(None);
        };
        // Adding such a number leaves nothing of a score.
        let hides = |fill| self.number(fill).is_some_and(|own| own < -1e30);
        let (plain, bias) = match self.expression(scores) {
            Some(Expression::Select(mask, fill, plain)) if hides(fill) => {
                (plain, Some(self.select(mask, fill, 0.0)?))
            }
            Some(Expression::Select(mask, plain, fill)) if hides(fill) => {
                (plain, Some(self.select(mask, 0.0, fill)?))
            }
            _ => {
                let added = self
                    .commuted(Binary::Add, scores)
                    .into_iter()
                    .find(|[plain, _]| self.as_scores(*plain).is_some());
                added.map_or((scores, None), |[plain, bias]| (plain, Some(bias)))
            }
        };
        let Some((queries, keys, scale)) = self.as_scores(plain) else { return Ok(None) };
        let all = [queries, keys, values, scores];
        if plain.sizes != scores.sizes
            || all.iter().any(|own| own.sizes.len() < 2 || count(&own.sizes) == 0)
        {
            return Ok(None);
        }
        self.graph().rename_origin("attention");
        self.attention([queries, self.transpose(keys)?, values], bias, scale, false).map(Some)
    }

    /// With NumPy's broadcasting of the batches and the bias.
    pub fn attention(
        &self,
        matrices: [Value; 3],
        bias: Option<Value>,
        scale: f64,
        causal: bool,
    ) -> Outcome<Value> {
        let split = |own: &Value| own.sizes.len() - 2;
        let batch = common_sizes(
            matrices
                .iter()
                .chain(bias.iter().filter(|own| own.sizes.len() > 2))
                .map(|own| &own.sizes[..split(own)]),
        );
        let mut operands = Vec::new();
        for own in &matrices {
            operands.push(self.broadcast(*own, &[&batch, &own.sizes[split(own)..]].concat())?);
        }
        if let Some(bias) = bias.filter(|&own| self.number(own) != Some(0.0)) {
            let [queries, keys, _] = matrices.map(|own| own.sizes[split(&own)]);
            operands.push(self.broadcast(bias, &[&batch[..], &[queries, keys]].concat())?);
        }
        self.op(Op::Attention { scale, causal }, &operands)
    }

    /// `x` in the shape `sizes` as a transpose, if it is one whose batch has been merged.
    pub fn as_transposed(&self, x: Value, sizes: &[usize]) -> Option<Value> {
        let (graph, rank) = (self.graph(), sizes.len());
        let (Op::Permute { order }, merged) = graph.producer(x)? else { return None };
        let (Op::Reshape { .. }, whole) = graph.producer(merged[0])? else { return None };
        let own = whole[0].sizes;
        let is_swapped = rank >= 2
            && own.len() == rank
            && *own.pick(&Axes::in_order(rank).ending_in(&[rank - 1, rank - 2])) == *sizes;
        (**order == [0, 2, 1] && is_swapped && sizes.ends_with(&x.sizes[1..])).then_some(whole[0])
    }
}
