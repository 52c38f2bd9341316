//! Matrix products.

use shapewise::plan::import::{Op, Value};
use shapewise::runtime::Reduction;

use crate::error::{Outcome, need};
use crate::graph::{common_sizes, count};
use crate::onnx::builder::{Builder, Expression};
use crate::onnx::node::Node;

impl Builder {
    /// With NumPy's rules. A `bias` has a number for each column.
    pub fn matmul(&self, a: Value, b: Value, bias: Option<Value>) -> Outcome<Value> {
        let (&[ref a_batch @ .., rows, depth], &[ref b_batch @ .., inner, columns]) =
            (&*a.sizes, &*b.sizes)
        else {
            need(!a.sizes.is_empty() && !b.sizes.is_empty(), "it does not take a lone number")?;
            let is_row = a.sizes.len() == 1;
            let product = if is_row {
                self.matmul(self.unsqueeze(a, 0)?, b, bias)?
            } else {
                self.matmul(a, self.unsqueeze(b, 1)?, bias)?
            };
            return self.reshape(
                product,
                &product.sizes.without(
                    product
                        .sizes
                        .len()
                        .saturating_sub(1 + usize::from(is_row && b.sizes.len() > 1)),
                ),
            );
        };
        need(depth == inner && a.dtype == b.dtype, "its matrices do not fit each other")?;
        let batch = common_sizes([a_batch, b_batch].into_iter());
        let shaped = |last: [usize; 2]| [&batch[..], &last].concat();
        let operands = if !a.dtype.is_float() {
            let products = self.mul(
                self.unsqueeze(self.wide(a)?, a.sizes.len())?,
                self.unsqueeze(self.wide(b)?, b_batch.len())?,
            )?;
            return self.cast(
                self.reshape(
                    self.reduce(Reduction::Sum, products, &[batch.len() + 1])?,
                    &shaped([rows, columns]),
                )?,
                a.dtype,
            );
        } else if b_batch.is_empty() {
            self.graph().rename_origin("linear");
            [self.reshape(a, &[count(&a.sizes[..=a_batch.len()]), depth])?, self.weight(b, 1)?]
        } else {
            [
                self.broadcast(a, &shaped([rows, depth]))?,
                self.broadcast(b, &shaped([depth, columns]))?,
            ]
        };
        let product = self.op(Op::MatMul {}, &Vec::from_iter(operands.into_iter().chain(bias)))?;
        let product = self.reshape(product, &shaped([rows, columns]))?;
        Ok(if bias.is_none() { self.made(product, Expression::MatMul(a, b)) } else { product })
    }
}

pub fn matmul(node: &Node<'_, '_>) -> Outcome<Value> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    let is_weight =
        node.is_constant(b) || matches!(node.expression(b), Some(Expression::Weight(_)));
    if is_weight { None } else { node.as_attention(a, b)? }
        .map_or_else(|| node.matmul(a, b, None), Ok)
}

/// `Gemm` of these matrices.
pub fn general_product(
    node: &Node<'_, '_>,
    matrices: [Value; 2],
    term: Option<Value>,
) -> Outcome<Value> {
    let matrix = |own: Value, flag| {
        node.reordered(own, if node.flag(flag, false)? { &[1, 0] } else { &[0, 1] })
    };
    let (a, b, alpha) =
        (matrix(matrices[0], "transA")?, matrix(matrices[1], "transB")?, node.float("alpha", 1.0)?);
    let (columns, beta) = (b.sizes[1], node.float("beta", 1.0)?);
    need(a.dtype.is_float(), "it is supported for floats")?;
    match term.filter(|_| beta != 0.0).map(|own| node.scaled(own, beta)).transpose()? {
        Some(bias) if alpha == 1.0 && (*bias.sizes == [columns] || *bias.sizes == [1, columns]) => {
            node.matmul(a, b, Some(node.reshape(bias, &[columns])?))
        }
        term => {
            let product = node.scaled(node.matmul(a, b, None)?, alpha)?;
            term.map_or(Ok(product), |term| {
                node.add(product, node.broadcast(term, &product.sizes)?)
            })
        }
    }
}

pub fn gemm(node: &Node<'_, '_>) -> Outcome<Value> {
    general_product(node, [node.input(0)?, node.input(1)?], node.optional(2))
}
