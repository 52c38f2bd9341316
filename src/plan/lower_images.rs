//! Turns pools, pads, resizes and shuffles into steps.

use super::layout::{Call, Value};
use super::program::{Kernel, Port, Program};
use crate::ops::layout::pad::Pad;
use crate::ops::layout::shuffle::Shuffle;
use crate::ops::pool::unpool::{Route, Routing, Way};
use crate::ops::resize::resample::Resample;
use crate::tensor::{Array, Axes, Layout, Op, Scalar};
use crate::{DType, Result, ops, runtime};

impl Program {
    /// The steps of an op on `f32` images, or `None` if it is not one that has any.
    pub fn on_images(
        &mut self,
        op: &dyn Op,
        inputs: &[Value],
        port: Port,
    ) -> Result<Option<Value>> {
        let (name, x, rank) = (op.name(), &inputs[0], port.sizes.len());
        let Some(&channels) = port.sizes.get(1) else { return Ok(None) };
        let pool = if let Some(&ops::pool::max_pool::MaxPool(geometry)) = op.downcast() {
            Some(runtime::MaxPool { geometry, channels }.into())
        } else if let Some(&ops::pool::max_pool::Winners(geometry)) = op.downcast() {
            Some(runtime::Winners { geometry, channels }.into())
        } else if let Some(&ops::pool::adaptive_pool::AdaptiveWinners(regions)) = op.downcast() {
            Some(runtime::AdaptiveWinners { regions, channels }.into())
        } else if let Some(&ops::pool::avg_pool::AvgPool { geometry, divisor, reversed: false }) =
            op.downcast()
        {
            Some(runtime::AvgPool { geometry, channels, divisor }.into())
        } else {
            None
        };
        let (channels_last, row_major) = (Axes::channels_last(rank), Axes::in_order(rank));
        let value = if let Some(pool) = pool {
            self.unary(name, pool, x, port, &channels_last)
        } else if let Some(&ops::pool::fractional_pool::FractionalWinners { regions, kernel }) =
            op.downcast()
        {
            let step = runtime::FractionalWinners { regions, kernel, axes: rank - 2 };
            let arguments = [self.dense(x, &row_major)?, self.dense(&inputs[1], &[0, 1, 2])?];
            self.compute(Call::new(name, step, arguments, inputs), port, &row_major)
        } else if let Some(route) = op.downcast::<Route>() {
            return self.route(route, inputs, port);
        } else if let Some(resample) = op.downcast() {
            self.resample(resample, x, port)
        } else if let Some(&ops::conv::unfold::Unfold { geometry, reversed, .. }) = op.downcast() {
            let argument = self.dense(x, &Axes::in_order(x.sizes().len()))?;
            self.compute(
                Call::new(name, runtime::Unfold { geometry, reversed }, [argument], inputs),
                port,
                &row_major,
            )
        } else if let Some(&ops::resize::grid_sample::GridSample(sampler)) = op.downcast() {
            let step = runtime::GridSample { sampler, points: port.sizes[2..].iter().product() };
            let arguments = [self.dense(x, &channels_last)?, self.dense(&inputs[1], &row_major)?];
            self.compute(Call::new(name, step, arguments, inputs), port, &channels_last)
        } else {
            return Ok(None);
        };
        value.map(Some)
    }

    fn route(&mut self, route: &Route, inputs: &[Value], port: Port) -> Result<Option<Value>> {
        let Routing { order, channels, full, pooled } = route.routing(&inputs[1].layout);
        let step: Kernel = match (route.way, inputs[1].dtype) {
            (Way::Read(f64::NEG_INFINITY), DType::I32) => {
                runtime::Pick { channels, full, pooled }.into()
            }
            (Way::Write, _) => runtime::Unpool { channels, full, pooled }.into(),
            _ => return Ok(None),
        };
        let arguments = [self.dense(&inputs[0], &order)?, self.dense(&inputs[1], &order)?];
        self.compute(Call::new(route.name(), step, arguments, inputs), port, &order).map(Some)
    }

    fn resample(&mut self, op: &Resample, x: &Value, port: Port) -> Result<Value> {
        let (order, (inputs, outputs)) = (x.layout.order(), op.sizes());
        let inner = Layout::dense(port.sizes, &order)?.strides[op.axis];
        let mut arguments = vec![self.dense(x, &order)?];
        for part in op.table::<f32>()? {
            arguments.push(self.dense(&Value::constant(part), &[0])?);
        }
        let step = runtime::Resample { inputs, outputs, inner };
        self.compute(Call::new(op.name, step, arguments, std::slice::from_ref(x)), port, &order)
    }

    pub fn pad(&mut self, op: &Pad, x: &Value, port: Port) -> Result<Value> {
        let order = x.layout.order();
        let fill =
            Value::constant(Array::repeat(x.dtype, Scalar::Float(op.fill), Axes::default())?);
        let arguments = [self.dense(x, &order)?, self.dense(&fill, &[])?];
        let step = runtime::Pad { frame: op.frame(&order) };
        self.compute(Call::new("pad", step, arguments, std::slice::from_ref(x)), port, &order)
    }

    pub fn shuffle(&mut self, op: &Shuffle, x: &Value) -> Result<Value> {
        let (layout, order) = op.source(&x.layout)?;
        let copy = self.copied_as(op.name(), &Value { layout, ..x.clone() }, &order)?;
        Ok(Value { layout: op.joined(&copy.layout)?, ..copy })
    }
}
