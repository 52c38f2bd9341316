//! The steps that use only a part of an axis, and the parts of other steps that a short run needs.

use std::collections::HashMap;

use super::Lowering;
use super::layout::{Home, Located};
use crate::Result;
use crate::graph::time::Extent;
use crate::graph::{Node, Op, TensorType};
use crate::plan::program::{About, Lengths, Role};
use crate::plan::weights::with_size;
use crate::runtime::call::Slot;
use crate::runtime::{Append, PadEnd, PadStart, Prefix};
use crate::tensor::{Array, Axes, Layout, Scalar};

impl Lowering<'_> {
    /// The step of a `PadStart` or a `PadEnd` on `x`, which may be integers that stand for its operand.
    pub(super) fn pad_edge(&mut self, node: &Node, x: &Located, fill: f64) -> Result<Located> {
        let (order, count) = (x.layout.order(), self.plain(node.inputs[1])?);
        let fill = self.constant(&Array::repeat(x.dtype, Scalar::Float(fill), Axes::default())?)?;
        let (from, count_at, fill) =
            (self.dense(x, &order)?, self.dense(&count, &[])?.slice(), self.dense(&fill, &[])?);
        let strides = Layout::dense(x.sizes(), &order)?.strides;
        let call = with_size!(x.dtype, |T| match node.op {
            Op::PadStart { axis, start, advance, mode, .. } => {
                PadStart { size: x.sizes()[axis], inner: strides[axis], start, advance, mode }
                    .bind::<T>(from.aligned(), count_at, fill.slice())
            }
            Op::PadEnd { axis, size, count, mode, .. } =>
                PadEnd { size, inner: strides[axis], count, mode }.bind::<T>(
                    from.aligned(),
                    count_at,
                    fill.slice()
                ),
            _ => unreachable!("it pads"),
        });
        self.compute(call, super::about(&node.name(), &[*x]), x.ty(), &order)
    }

    pub(super) fn append(
        &mut self,
        axis: usize,
        operands: &[Located],
        ty: TensorType,
        mut about: About,
    ) -> Result<Located> {
        let [cache, new, filled, count] = [0, 1, 2, 3].map(|at| self.optional(operands.get(at)));
        let (cache, new, filled, count, [_, size, inner]) =
            (cache?, new?, filled?.slice(), count?.slice(), ty.sizes.around(axis));
        let step = Append { size, new: operands[1].sizes()[axis], inner };
        about.inputs.truncate(2);
        let call =
            with_size!(ty.dtype, |T| step.bind::<T>(cache.aligned(), new.slice(), filled, count));
        self.compute(
            call,
            About { role: Role::Append, ..about },
            ty,
            &Axes::in_order(ty.sizes.len()),
        )
    }

    /// Lets each step that can write only the items that a run's length reaches.
    pub(super) fn limit_steps(&mut self) {
        let (graph, extents) = (self.graph, &self.analysis.extents);
        let Some(range) = extents.range() else { return };
        // The first value in a buffer is the one that its steps compute. Later ones are views of it.
        let (mut written, mut views) = (HashMap::new(), HashMap::new());
        for (value, located) in self
            .plain
            .iter()
            .zip(&self.bytes)
            .enumerate()
            .flat_map(|(value, (&a, &b))| [a, b].map(|own| (value, own)))
        {
            if let Some(located @ Located { home: Home::Slot(slot), layout, .. }) = located {
                written.entry(slot).or_insert((located, extents.of(value)));
                // Values that lie alike need the same items, or else all are copied.
                let known = views.entry((slot, layout)).or_insert(extents.of(value));
                *known = if *known == extents.of(value) { known } else { &[] };
            }
        }
        for &(slot, layout, copy) in &self.copies {
            let Home::Slot(to) = copy.home else { unreachable!("it is in a buffer") };
            written.insert(to, (copy, views.get(&(slot, layout)).copied().unwrap_or_default()));
        }
        for step in self.program.steps.iter_mut().filter(|step| matches!(step.out, Slot::Buffer(_)))
        {
            let (Some(grain), Some(&(Located { layout, .. }, all))) =
                (step.call().and_then(|call| call.grain), written.get(&step.out))
            else {
                continue;
            };
            let is_whole = layout.dense_order().is_some() && layout.len() == step.ty.len();
            let spans = |own: &&Extent| {
                layout.offset == 0
                    && (is_whole
                        || layout.strides[own.axis] * layout.sizes[own.axis] == step.ty.len())
            };
            let outermost = all
                .iter()
                .filter(|own| own.size > 1)
                .filter(spans)
                .max_by_key(|own| layout.strides[own.axis]);
            step.prefix = outermost.map(|own| Prefix {
                size: own.size,
                inner: layout.strides[own.axis],
                length: own.computed(),
                grain,
            });
        }
        self.program.lengths = Some(Lengths {
            range,
            axes: [&graph.inputs, &graph.outputs].map(|ports| {
                ports
                    .iter()
                    .map(|port| extents.of(port.value).iter().map(|own| own.axis).collect())
                    .collect()
            }),
            outputs: graph.outputs.iter().map(|port| extents.of(port.value).to_vec()).collect(),
        });
    }
}
