//! Views: the same elements under other sizes and strides.

use crate::graph::Op;
use crate::shape::MAX_RANK;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Layout, RawTensor, Scalar, Traced, resolve_axis,
};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) enum View {
    /// Copies if no strides can give the new sizes.
    Reshape(Axes),
    Permute(Axes),
    Broadcast(Axes),
    Narrow {
        axis: usize,
        start: usize,
        len: usize,
    },
    /// Every `step`th item, from the first. The step is at most the size.
    Step {
        axis: usize,
        step: usize,
    },
    /// Copies unless the elements are dense in this order.
    Arrange(Axes),
    Detach,
}

impl View {
    /// This view of `layout`, or `None` if the elements must first be put in row-major order.
    pub fn of(self, layout: &Layout) -> Result<Option<Layout>> {
        Ok(Some(match self {
            Self::Reshape(sizes) => return layout.reshaped(sizes),
            Self::Permute(order) => layout.permuted(&order),
            Self::Broadcast(sizes) => layout.broadcast(sizes)?,
            Self::Narrow { axis, start, len } => layout.narrowed(axis, start, len),
            Self::Step { axis, step } => Layout {
                sizes: layout.sizes.with(axis, layout.sizes[axis].div_ceil(step)),
                strides: layout.strides.with(axis, layout.strides[axis] * step),
                ..*layout
            },
            Self::Arrange(_) | Self::Detach => *layout,
        }))
    }
}

impl Function for View {
    fn name(&self) -> &'static str {
        match self {
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Broadcast(_) => "broadcast",
            Self::Narrow { .. } => "narrow",
            Self::Step { .. } => "step_by",
            Self::Arrange(_) => "contiguous",
            Self::Detach => "detach",
        }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(match *self {
            Self::Reshape(sizes) => Op::Reshape { sizes },
            Self::Permute(order) => Op::Permute { order },
            Self::Broadcast(sizes) => Op::Broadcast { sizes },
            Self::Narrow { axis, start, len } => Op::Narrow { axis, start, len },
            Self::Step { axis, step } => Op::StepBy { axis, step },
            Self::Arrange(_) | Self::Detach => return Traced::Identity,
        })
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        let mut x = call.inputs.swap_remove(0);
        match (self, self.of(&x.layout)?) {
            (Self::Arrange(order), _) => return x.arranged(order),
            (_, Some(layout)) => x.layout = layout,
            (_, None) => {
                call.inputs.push(x.contiguous()?);
                return self.forward(call);
            }
        }
        Ok(x)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        if let Self::Narrow { axis, start, .. } = *self {
            return pass.give_part(axis, start, g);
        }
        let sizes = pass.sizes(0);
        pass.give(0, |_| match *self {
            Self::Reshape(_) => g.reshape(&sizes),
            Self::Permute(order) => {
                let mut inverse = order;
                order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
                g.view(Self::Permute(inverse))
            }
            Self::Broadcast(to) => {
                let added = to.len() - sizes.len();
                let repeated = |&axis: &usize| axis < added || sizes[axis - added] != to[axis];
                g.sum_keep((0..to.len()).filter(repeated).collect())?.reshape(&sizes)
            }
            Self::Step { axis, step } => g.spaced(axis, 0, step, sizes[axis]),
            Self::Narrow { .. } | Self::Arrange(_) | Self::Detach => Ok(g),
        })
    }

    fn is_differentiable(&self) -> bool {
        !matches!(self, Self::Detach)
    }
}

impl RawTensor {
    pub(crate) fn view(self, view: View) -> Result<Self> {
        Self::apply(view, [self])
    }

    pub(crate) fn reshape(self, sizes: &[usize]) -> Result<Self> {
        let sizes = Axes::new("reshape", sizes)?;
        if sizes == self.sizes() {
            return Ok(self);
        }
        let (have, want) = (self.array.len(), Layout::row_major(sizes)?.len());
        if have != want {
            return self
                .refuse("reshape", format!("{have} elements are not the {want} of {sizes:?}"));
        }
        self.view(View::Reshape(sizes))
    }

    pub(crate) fn flatten_from(self, axis: isize) -> Result<Self> {
        let (axis, sizes) = (self.axis("flatten", axis)?, self.sizes());
        self.reshape(
            &sizes[..axis]
                .iter()
                .copied()
                .chain([sizes[axis..].iter().product()])
                .collect::<Axes>(),
        )
    }

    pub(crate) fn squeeze(self, axis: isize) -> Result<Self> {
        let (index, sizes) = (self.axis("squeeze", axis)?, self.sizes());
        if sizes[index] != 1 {
            return self.refuse("squeeze", format!("axis {axis} has size {}, not 1", sizes[index]));
        }
        self.reshape(&sizes.without(index))
    }

    pub(crate) fn unsqueeze(self, axis: isize) -> Result<Self> {
        let sizes = self.sizes();
        let (before, after) =
            sizes.split_at(resolve_axis("unsqueeze", &sizes, sizes.len() + 1, axis)?);
        if sizes.len() == MAX_RANK {
            return self.refuse("unsqueeze", format!("a tensor has at most {MAX_RANK} axes"));
        }
        self.reshape(&before.iter().chain(&[1]).chain(after).copied().collect::<Axes>())
    }

    pub(crate) fn permute(self, axes: &[isize]) -> Result<Self> {
        let order =
            axes.iter().map(|&axis| self.axis("permute", axis)).collect::<Result<Vec<_>>>()?;
        if order.len() != self.rank() || !(0..self.rank()).all(|axis| order.contains(&axis)) {
            return self.refuse("permute", format!("{axes:?} does not name each axis once"));
        }
        self.view(View::Permute(order.into_iter().collect()))
    }

    pub(crate) fn transpose(self, a: isize, b: isize) -> Result<Self> {
        let mut order = Axes::in_order(self.rank());
        order.swap(self.axis("transpose", a)?, self.axis("transpose", b)?);
        self.view(View::Permute(order))
    }

    pub(crate) fn broadcast(self, sizes: &[usize]) -> Result<Self> {
        let (own, sizes) = (self.sizes(), Axes::new("broadcast", sizes)?);
        if own == sizes {
            return Ok(self);
        }
        let fits =
            own.iter().rev().zip(sizes.iter().rev()).all(|(&own, &size)| own == size || own == 1);
        if !fits || own.len() > sizes.len() {
            let reason = "counting from the last axis, each size of the first must be equal or 1";
            return Err(Error::op("broadcast", &[&own, &sizes], reason));
        }
        self.view(View::Broadcast(sizes))
    }

    pub(crate) fn narrow(
        self,
        op: &'static str,
        axis: isize,
        start: usize,
        len: usize,
    ) -> Result<Self> {
        let index = self.axis(op, axis)?;
        if start.checked_add(len).is_none_or(|end| end > self.sizes()[index]) {
            let end = start.saturating_add(len);
            return self.refuse(op, format!("{start}..{end} is out of range on axis {axis}"));
        }
        self.view(View::Narrow { axis: index, start, len })
    }

    pub(crate) fn step_by(self, axis: isize, step: usize) -> Result<Self> {
        let axis = self.axis("step_by", axis)?;
        match step {
            0 => self.refuse("step_by", "the step must be at least 1"),
            _ => {
                let step = step.min(self.sizes()[axis].max(1));
                self.view(View::Step { axis, step })
            }
        }
    }

    /// Zeros of `size` along `axis`, with this tensor's items at `start`, `start + step` and so on.
    pub(crate) fn spaced(
        self,
        axis: usize,
        start: usize,
        step: usize,
        size: usize,
    ) -> Result<Self> {
        let (sizes, [outer, count, inner]) = (self.sizes(), self.sizes().around(axis));
        let zeros = |sizes: &[usize]| {
            Array::repeat(self.dtype(), Scalar::Int(0), sizes.iter().copied().collect())
                .map(Self::from)
        };
        let gaps = zeros(&[outer, count, step - 1, inner])?;
        let spread = Self::concat(vec![self.clone().reshape(&[outer, count, 1, inner])?, gaps], 2)?;
        let len = (count * step).min(size - start);
        let middle = spread.reshape(&[outer, count * step, inner])?.narrow("step_by", 1, 0, len)?;
        let parts = vec![
            zeros(&[outer, start, inner])?,
            middle,
            zeros(&[outer, size - start - len, inner])?,
        ];
        Self::concat(parts, 1)?.reshape(&sizes.with(axis, size))
    }

    pub(crate) fn select(self, axis: isize, index: usize) -> Result<Self> {
        self.narrow("select", axis, index, 1)?.squeeze(axis)
    }

    pub(crate) fn contiguous(self) -> Result<Self> {
        let order = Axes::in_order(self.rank());
        self.view(View::Arrange(order))
    }

    pub(crate) fn detach(self) -> Self {
        self.view(View::Detach).expect("the identity cannot fail")
    }
}
