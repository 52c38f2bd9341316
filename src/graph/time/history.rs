//! The states that a stream keeps between its runs.
//!
//! A stream's items are those of the whole run, after `delay` others that stand for nothing. What reads earlier items than
//! the first, as padding or a first state does, must not see those.

use std::collections::HashMap;

use super::axes::Padding;
use crate::graph::passes::Rewrite;
use crate::graph::quantize::params::{QuantType, with_integer};
use crate::graph::quantize::tables::Tables;
use crate::graph::{Op, Origin, TensorType, ValueId};
use crate::runtime::{Binary, Comparison, Surround};
use crate::tensor::{Array, Axes, Scalar};
use crate::{DType, Result};

/// A value of the new graph that has a chunk of one of the old.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub value: ValueId,
    pub axis: usize,
    /// Its items in each run, and in the whole one. The axis has more if a batch is merged into it.
    pub rate: usize,
    pub len: usize,
    pub delay: usize,
    /// What the whole value has before these items. A window takes it as its own, which costs no delay.
    pub padding: Padding,
}

pub struct History<'a> {
    pub rewrite: Rewrite<'a>,
    /// Those of the new graph, if it is quantized.
    tables: Option<Tables>,
    /// The state that counts the runs.
    runs: Option<ValueId>,
    /// So that readers of one window share it.
    windows: HashMap<String, ValueId>,
}

impl<'a> History<'a> {
    pub fn new(rewrite: Rewrite<'a>) -> Self {
        let tables = rewrite.old.is_quantized().then(Tables::default);
        Self { rewrite, tables, runs: None, windows: HashMap::new() }
    }

    pub fn ty(&self, value: ValueId) -> TensorType {
        self.rewrite.builder.graph.ty(value)
    }

    pub fn apply(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        self.rewrite.builder.apply(op, inputs)
    }

    pub fn narrow(&mut self, x: ValueId, axis: usize, start: usize, len: usize) -> Result<ValueId> {
        self.apply(Op::Narrow { axis, start, len }, &[x])
    }

    pub fn full(&mut self, ty: TensorType, fill: f64) -> Result<ValueId> {
        self.rewrite.builder.constant(&Array::repeat(ty.dtype, Scalar::Float(fill), ty.sizes)?)
    }

    /// The integers that `x` is only dequantized from.
    pub fn integers(&mut self, x: ValueId) -> Result<Option<QuantType>> {
        let (Some(tables), graph) = (&mut self.tables, &self.rewrite.builder.graph) else {
            return Ok(None);
        };
        tables.update(graph).map(|()| tables.affine(graph, x))
    }

    /// Has the op that computes `x` work on those integers.
    pub fn round(&mut self, x: ValueId, integers: Option<QuantType>) -> Result<ValueId> {
        integers.map_or(Ok(x), |own| own.round(&mut self.rewrite.builder, x))
    }

    fn runs(&mut self) -> Result<ValueId> {
        if let Some(known) = self.runs {
            return Ok(known);
        }
        let ty = TensorType { dtype: DType::I64, sizes: Axes::default() };
        let [zero, one] = [self.full(ty, 0.0)?, self.full(ty, 1.0)?];
        let (index, runs) = (
            self.rewrite.builder.graph.states.len(),
            self.rewrite.builder.state("runs".to_owned(), zero),
        );
        self.rewrite.builder.graph.states[index].next =
            self.apply(Op::Binary { function: Binary::Add }, &[runs, one])?;
        Ok(*self.runs.insert(runs))
    }

    /// Adds a state of the type `ty` that is full of `fill` at first and lies in `order`. `step` gets what it holds, and returns
    /// its own result and the next value.
    pub fn carry(
        &mut self,
        (ty, integers): (TensorType, Option<QuantType>),
        fill: f64,
        order: Axes,
        step: impl FnOnce(&mut Self, ValueId) -> Result<[ValueId; 2]>,
    ) -> Result<ValueId> {
        let permute = |own: &mut Self, x, order: Axes| {
            if order == Axes::in_order(order.len()) {
                Ok(x)
            } else {
                own.apply(Op::Permute { order }, &[x])
            }
        };
        let stored = |own: &mut Self, x| {
            integers.map_or(Ok(x), |ty| ty.quantize(&mut own.rewrite.builder, x))
        };
        let initial = self
            .full(ty.with_sizes(ty.sizes.pick(&order)), fill)
            .and_then(|own| stored(self, own))?;
        let index = self.rewrite.builder.graph.states.len();
        let mut state = self.rewrite.builder.state(format!("history_{index}"), initial);
        if integers.is_some() {
            state = self.apply(Op::Dequantize {}, &[state])?;
        }
        let [result, next] =
            permute(self, state, Axes::ranking(&order)).and_then(|own| step(self, own))?;
        self.rewrite.builder.graph.states[index].next =
            permute(self, next, order).and_then(|own| stored(self, own))?;
        Ok(result)
    }

    /// Runs `code` on the value of `x` and its axis, with any batch that is merged into that set apart.
    fn unmerged(
        &mut self,
        x: Stream,
        code: impl FnOnce(&mut Self, ValueId, usize) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let sizes = self.ty(x.value).sizes;
        let [before, size, inner] = sizes.around(x.axis);
        if size == x.rate {
            return code(self, x.value, x.axis);
        }
        let apart = self.apply(
            Op::Reshape { sizes: Axes::from_iter([before * size / x.rate, x.rate, inner]) },
            &[x.value],
        )?;
        code(self, apart, 1).and_then(|result| self.apply(Op::Reshape { sizes }, &[result]))
    }

    /// `x` with `padding` in place of its first `start` items, of which each run takes `advance`.
    fn pad_start(
        &mut self,
        x: ValueId,
        axis: usize,
        [start, advance]: [usize; 2],
        Padding { mode, fill, .. }: Padding,
    ) -> Result<ValueId> {
        let (integers, runs) = (self.integers(x)?, self.runs()?);
        self.apply(Op::PadStart { axis, start, advance, mode, fill }, &[x, runs])
            .and_then(|own| self.round(own, integers))
    }

    /// `x` with `fill` in place of the items that stand for nothing.
    pub fn cleared(&mut self, x: Stream, fill: f64) -> Result<ValueId> {
        if x.delay == 0 {
            return Ok(x.value);
        }
        self.unmerged(x, |own, value, axis| {
            own.pad_start(value, axis, [x.delay, x.rate], Padding::of(0, fill))
        })
    }

    /// The items of `x` that a window with no padding reads for one run's outputs, and the delay of those, which is at least `least`.
    /// The window reaches so far past its first item, and its `stride` divides the rate.
    pub fn window(
        &mut self,
        x: Stream,
        [reach, stride]: [usize; 2],
        least: usize,
    ) -> Result<(ValueId, usize)> {
        let Stream { rate, padding, .. } = x;
        // The first output waits for the last item that it reads, or that its padding copies.
        let furthest = match padding.mode {
            Surround::Reflect => reach.max(2 * padding.count),
            Surround::Replicate => reach.max(padding.count),
            _ => reach,
        };
        let delay = ((furthest + x.delay).saturating_sub(padding.count) / stride).max(least);
        let [kept, skipped] = [
            (delay * stride + padding.count).saturating_sub(x.delay),
            x.delay.saturating_sub(delay * stride + padding.count),
        ];
        let (len, key) = (rate - stride + reach + 1, format!("{x:?} {kept}"));
        let items = self.unmerged(x, |own, value, axis| {
            let all = match own.windows.get(&key) {
                Some(&known) => known,
                None => own.with_history(x, (value, axis), kept)?,
            };
            own.windows.insert(key, all);
            own.narrow(all, axis, skipped, len)
        })?;
        Ok((items, delay))
    }

    /// The last `kept` items before this run's, and then those.
    fn with_history(
        &mut self,
        x: Stream,
        (value, axis): (ValueId, usize),
        kept: usize,
    ) -> Result<ValueId> {
        let (ty, integers, padding) = (self.ty(value), self.integers(value)?, x.padding);
        // Otherwise the state's initial value is all the padding.
        let is_padded = padding.count > 0 && (x.delay > 0 || padding.mode != Surround::Fill);
        let padded = |own: &mut Self, all| {
            if is_padded {
                own.pad_start(all, axis, [kept + x.delay, x.rate], padding)
            } else {
                Ok(all)
            }
        };
        if kept == 0 {
            return padded(self, value);
        }
        // Convolutions read and write their channels innermost.
        let order = if axis >= 2 {
            Axes::channels_last(ty.sizes.len())
        } else {
            Axes::in_order(ty.sizes.len())
        };
        self.carry(
            (ty.with_sizes(ty.sizes.with(axis, kept)), integers),
            padding.fill,
            order,
            |own, state| {
                let all = own.rewrite.builder.node(
                    Op::Concat { axis },
                    &[state, value],
                    &Origin::of("history"),
                )?[0];
                let all = own.round(all, integers).and_then(|all| padded(own, all))?;
                Ok([all, own.narrow(all, axis, x.rate, kept)?])
            },
        )
    }

    /// `x` with its padding among its items, and a delay of at least `least`.
    pub fn delayed(&mut self, x: Stream, least: usize) -> Result<Stream> {
        if x.padding.count == 0 && x.delay >= least {
            return Ok(x);
        }
        let (value, delay) = self.window(x, [0, 1], least)?;
        Ok(Stream { value, delay, padding: Padding::NONE, ..x })
    }

    /// The same with a delay that is a multiple of `items`.
    pub fn aligned(&mut self, x: Stream, items: usize) -> Result<Stream> {
        let x = self.delayed(x, 0)?;
        self.delayed(x, x.delay.next_multiple_of(items))
    }

    /// `first` up to the run of this `number`, and then `later`.
    pub fn until(&mut self, number: usize, first: ValueId, later: ValueId) -> Result<ValueId> {
        let (runs, sizes) = (self.runs()?, self.ty(first).sizes);
        let number = self.full(self.ty(runs), number as f64)?;
        let is_early = self.apply(Op::Compare { comparison: Comparison::Le }, &[runs, number])?;
        self.apply(Op::Broadcast { sizes }, &[is_early])
            .and_then(|mask| self.apply(Op::Select {}, &[mask, first, later]))
    }
}

/// The number that `fill` becomes in the type `ty`.
pub fn rounded(fill: f64, ty: QuantType) -> f64 {
    with_integer!(ty.dtype, |T| ty.params.decode(ty.params.encode::<T>(fill as f32)).into())
}
