//! Turns a node of a graph into steps.

use std::sync::Arc;

use super::graph::{Kind, Node, Norm};
use super::layout::{Call, Home, Value};
use super::program::{Kernel, Port, Program, Slot};
use super::quantize::Weights;
use crate::ops::layout::view::View;
use crate::runtime::{self, Binary, Comparison, Unary};
use crate::tensor::{Array, Axes, Layout, Op, Scalar};
use crate::{DType, Result, ops};

impl Program {
    /// The steps of `node` in the types that it was recorded in.
    pub fn node(&mut self, node: &Node, inputs: &[Value], weights: Weights) -> Result<Value> {
        self.node_as(&node.kind, inputs, node.port(), weights)
    }

    pub fn node_as(
        &mut self,
        kind: &Kind,
        inputs: &[Value],
        port: Port,
        weights: Weights,
    ) -> Result<Value> {
        match kind {
            Kind::Removed => unreachable!("no removed node is read"),
            Kind::Input(index) => Ok(Value {
                home: Home::Slot(Slot::Input(*index)),
                layout: Layout::row_major(port.sizes)?,
                dtype: port.dtype,
            }),
            Kind::Constant(array) => Ok(Value::constant(array.clone())),
            Kind::Layer(layer) => self.layer(layer, inputs, port, weights),
            Kind::Norm(norm) => self.norm(norm, inputs, port),
            Kind::Flatten => {
                let images =
                    self.arranged(&inputs[0], &Axes::channels_last(inputs[0].sizes().len()))?;
                Ok(Value {
                    layout: Layout {
                        offset: images.layout.offset,
                        ..Layout::row_major(port.sizes)?
                    },
                    ..images
                })
            }
            Kind::Op(op) => match self.planned(&**op, inputs, port, weights)? {
                Some(value) => Ok(value),
                None => self.eager(op, inputs, port),
            },
        }
    }

    /// Makes `value` the next output.
    pub fn output(&mut self, mut value: Value) -> Result<()> {
        let (port, order) = (
            Port { sizes: value.sizes(), dtype: value.dtype },
            Axes::in_order(value.sizes().len()),
        );
        if !matches!(value.home, Home::Slot(Slot::Buffer(_))) {
            value = self.copied(&value, &order)?;
        }
        let argument = self.dense(&value, &order)?;
        self.outputs.push((port, argument));
        Ok(())
    }

    /// The steps of an op, or `None` if there are none for it and its element types.
    fn planned(
        &mut self,
        op: &dyn Op,
        inputs: &[Value],
        port: Port,
        weights: Weights,
    ) -> Result<Option<Value>> {
        let (name, x) = (op.name(), &inputs[0]);
        let (is_f32, order) = (x.dtype == DType::F32, x.layout.order());
        let has_halves = [x.dtype, port.dtype].iter().any(|dtype| dtype.size() == 2);
        let value = if let Some(view) = op.downcast() {
            self.view(*view, x)
        } else if let Some(&ops::layout::concat::Join { axis }) = op.downcast() {
            self.concat(axis, inputs, port)
        } else if let Some(value) = self.on_tensors(op, inputs, port)? {
            Ok(value)
        } else if let Some(pad @ ops::layout::pad::Pad { reversed: false, .. }) = op.downcast() {
            self.pad(pad, x, port)
        } else if let Some(shuffle) = op.downcast() {
            self.shuffle(shuffle, x)
        } else if has_halves {
            return Ok(None);
        } else if let Some(&comparison) = op.downcast::<Comparison>() {
            self.elementwise(name, runtime::Compare { comparison }.into(), inputs, port)
        } else if op.downcast::<ops::elementwise::cast::Cast>().is_some() {
            self.cast(x, port)
        } else if let Some(&ops::reduce::Locate { fold, axis }) = op.downcast() {
            let step = runtime::Locate {
                fold,
                len: x.sizes()[axis],
                inner: Layout::dense(port.sizes, &order)?.strides[axis],
            };
            self.unary(name, step.into(), x, port, &order)
        } else if let (Some(&function), DType::F32 | DType::I64 | DType::ComplexF32) =
            (op.downcast::<Binary>(), x.dtype)
        {
            self.elementwise(name, runtime::Combine { function }.into(), inputs, port)
        } else if let (Some(reduce), DType::F32 | DType::I64) =
            (op.downcast::<ops::reduce::Reduce>(), x.dtype)
        {
            let mut passes = reduce.passes(x.sizes(), order)?.into_iter();
            passes.try_fold(x.clone(), |x, ops::reduce::Pass { sizes, len, inner }| {
                self.unary(
                    name,
                    runtime::Reduce { fold: reduce.fold, len, inner }.into(),
                    &x,
                    Port { sizes, ..port },
                    &order,
                )
            })
        } else if !is_f32 {
            return Ok(None);
        } else if let Some(&function) = op.downcast::<Unary>() {
            self.elementwise(name, runtime::Map { function }.into(), inputs, port)
        } else if let Some(&ops::reduce::softmax::Softmax { log, axis }) = op.downcast() {
            self.unary(
                name,
                runtime::Softmax { log, len: port.sizes[axis] }.into(),
                x,
                port,
                &x.layout.order_along(axis),
            )
        } else if op.downcast::<ops::matmul::Multiply>().is_some() {
            self.matmul(inputs, port)
        } else if let Some(value) = self.on_sequences(op, inputs, port, weights)? {
            Ok(value)
        } else {
            return self.on_images(op, inputs, port);
        };
        value.map(Some)
    }

    fn eager(&mut self, op: &Arc<dyn Op>, inputs: &[Value], port: Port) -> Result<Value> {
        let argument = |input: &Value| self.dense(input, &Axes::in_order(input.sizes().len()));
        let arguments = inputs.iter().map(argument).collect::<Result<Vec<_>>>()?;
        self.compute(
            Call::new(op.name(), Kernel::Eager(Arc::clone(op)), arguments, inputs),
            port,
            &Axes::in_order(port.sizes.len()),
        )
    }

    /// A step whose one input and output are dense in the same order.
    pub fn unary(
        &mut self,
        name: &str,
        kernel: Kernel,
        x: &Value,
        port: Port,
        order: &[usize],
    ) -> Result<Value> {
        let argument = self.dense(x, order)?;
        self.compute(Call::new(name, kernel, [argument], std::slice::from_ref(x)), port, order)
    }

    fn elementwise(
        &mut self,
        name: &str,
        kernel: Kernel,
        inputs: &[Value],
        port: Port,
    ) -> Result<Value> {
        let order = Value::common_order(inputs);
        let arguments =
            inputs.iter().map(|input| self.operand(input, &order)).collect::<Result<Vec<_>>>()?;
        self.compute(Call::new(name, kernel, arguments, inputs), port, &order)
    }

    fn cast(&mut self, x: &Value, port: Port) -> Result<Value> {
        if port.dtype != DType::Bool {
            return self.unary("cast", runtime::Cast {}.into(), x, port, &x.layout.order());
        }
        let zero = Value::constant(Array::repeat(x.dtype, Scalar::Int(0), port.sizes)?);
        self.elementwise(
            "cast",
            runtime::Compare { comparison: Comparison::Ne }.into(),
            &[x.clone(), zero],
            port,
        )
    }

    fn view(&mut self, view: View, x: &Value) -> Result<Value> {
        match view.of(&x.layout)? {
            Some(layout) => Ok(Value { layout, ..x.clone() }),
            None => self
                .copied(x, &Axes::in_order(x.sizes().len()))
                .and_then(|copy| self.view(view, &copy)),
        }
    }

    pub fn concat(&mut self, axis: usize, parts: &[Value], port: Port) -> Result<Value> {
        let order = Value::common_order(parts);
        let out = self.allocate(port.dtype, port.sizes, &order)?;
        let (inner, mut start) = (out.layout.strides[axis], 0);
        for part in parts.iter().filter(|part| part.layout.len() > 0) {
            let (argument, layout) = self.strided(part, &order)?;
            let step = runtime::Gather {
                from: layout.walk(&order),
                block: part.sizes()[axis] * inner,
                start,
                row: port.sizes[axis] * inner,
            };
            self.step(Call::new("concat", step, [argument], std::slice::from_ref(part)), &out);
            start += step.block;
        }
        Ok(out)
    }

    fn norm(&mut self, norm: &Norm, inputs: &[Value], port: Port) -> Result<Value> {
        let order = Axes::channels_last(port.sizes.len());
        let arguments = [
            self.dense(&inputs[0], &order)?,
            self.floats(&norm.centre)?,
            self.floats(&norm.scale)?,
            self.floats(&norm.shift)?,
        ];
        self.compute(
            Call::new("batch_norm", runtime::Affine { channels: port.sizes[1] }, arguments, inputs),
            port,
            &order,
        )
    }
}
