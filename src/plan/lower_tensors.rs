//! The steps of the ops that index, sort, scan or measure tensors, or take complex ones apart.

use super::layout::{Call, Value};
use super::program::{Kernel, Port, Program};
use crate::ops::distance::pairwise::MeasurePairs;
use crate::ops::elementwise::check::Require;
use crate::ops::elementwise::complex::{FromParts, Part};
use crate::ops::indexing::{Choose, Gather, IndexSelect, Scatter, lookup};
use crate::ops::reduce::scan::Accumulate;
use crate::ops::reduce::sort::Order;
use crate::tensor::{Axes, Layout, Op};
use crate::{DType, Result, runtime};

impl Program {
    /// A step whose arguments and output are all dense in `order`.
    fn all_dense(
        &mut self,
        op: &dyn Op,
        kernel: Kernel,
        inputs: &[Value],
        port: Port,
        order: &[usize],
    ) -> Result<Value> {
        let arguments =
            inputs.iter().map(|input| self.dense(input, order)).collect::<Result<Vec<_>>>()?;
        self.compute(Call::new(op.name(), kernel, arguments, inputs), port, order)
    }

    /// The steps of `op`, or `None` if it is not one of these or has none for its element type.
    pub fn on_tensors(
        &mut self,
        op: &dyn Op,
        inputs: &[Value],
        port: Port,
    ) -> Result<Option<Value>> {
        let (name, x, order) = (op.name(), &inputs[0], inputs[0].layout.order());
        let has_arithmetic = matches!(x.dtype, DType::F32 | DType::I64);
        let value = if let Some(&IndexSelect { axis }) = op.downcast() {
            let step =
                runtime::IndexSelect { lookup: lookup(x.sizes(), port.sizes, axis, &order)? };
            let arguments = [self.dense(x, &order)?, self.dense(&inputs[1], &[0])?];
            self.compute(Call::new(name, step, arguments, inputs), port, &order)
        } else if let Some(&Gather { axis }) = op.downcast() {
            let step = runtime::Take { lookup: lookup(x.sizes(), port.sizes, axis, &order)? };
            self.all_dense(op, step.into(), inputs, port, &order)
        } else if let Some(&Scatter { axis, add }) = op.downcast() {
            let (lookup, len) =
                (lookup(x.sizes(), inputs[1].sizes(), axis, &order)?, inputs[1].layout.len());
            let kernel = match add {
                false => runtime::Scatter { lookup, len }.into(),
                true if has_arithmetic => runtime::ScatterAdd { lookup, len }.into(),
                true => return Ok(None),
            };
            self.all_dense(op, kernel, inputs, port, &order)
        } else if op.downcast::<Choose>().is_some() {
            let order = Value::common_order(inputs);
            let arguments = [
                self.dense(x, &order)?,
                self.operand(&inputs[1], &order)?,
                self.operand(&inputs[2], &order)?,
            ];
            self.compute(Call::new(name, runtime::Choose {}, arguments, inputs), port, &order)
        } else if let Some(&Require { op: checked, reason }) = op.downcast() {
            self.all_dense(op, runtime::Check { op: checked, reason }.into(), inputs, port, &order)
        } else if let (Some(&Part { imaginary }), DType::F32) = (op.downcast(), port.dtype) {
            self.all_dense(op, runtime::Part { imaginary }.into(), inputs, port, &order)
        } else if !has_arithmetic {
            return Ok(None);
        } else if op.downcast::<FromParts>().is_some() {
            self.all_dense(
                op,
                runtime::FromParts {}.into(),
                inputs,
                port,
                &Value::common_order(inputs),
            )
        } else if let Some(&Accumulate { running, reversed, axis }) = op.downcast() {
            let (len, inner) = (port.sizes[axis], Layout::dense(port.sizes, &order)?.strides[axis]);
            let values = self.dense(x, &order)?;
            let factors =
                inputs.get(1).map_or(Ok(values), |factors| self.dense(factors, &order))?;
            let step = runtime::Scan { running, reversed, len, inner };
            self.compute(Call::new(name, step, [values, factors], inputs), port, &order)
        } else if let Some(&Order { axis, descending, keep }) = op.downcast() {
            let step = runtime::Sort { descending, keep, len: port.sizes[axis] };
            self.all_dense(op, step.into(), inputs, port, &x.layout.order_along(axis))
        } else if let Some(&MeasurePairs { measure, power }) = op.downcast() {
            let [_, rows, depth] = x.sizes().around(1);
            let (step, order) =
                (runtime::Pairs { measure, rows, others: port.sizes[2], depth }, Axes::in_order(3));
            let arguments = [
                self.dense(x, &order)?,
                self.dense(&inputs[1], &order)?,
                self.floats(&[power as f32])?,
            ];
            self.compute(Call::new(name, step, arguments, inputs), port, &order)
        } else {
            return Ok(None);
        };
        value.map(Some)
    }
}
