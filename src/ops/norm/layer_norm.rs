//! Normalising over the last axes.

use crate::graph::Op;
use crate::graph::ir::TrainingOp;
use crate::kernels::norm::layer_norm::{Rows, gradients, normalise};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};
use crate::{Element, Result};

/// Its inputs are a matrix and then, if there are any, a weight and a bias for each column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerNormOp {
    pub name: &'static str,
    pub centred: bool,
    pub eps: f64,
}

fn numbers<E: Element>(array: &Option<Array>) -> &[E] {
    array.as_ref().map_or(&[], Array::dense)
}

impl LayerNormOp {
    fn rows<'a, E: Real + Element>(&self, x: &Array, weight: &'a Option<Array>) -> Rows<'a, E> {
        Rows {
            len: x.sizes()[1],
            centred: self.centred,
            eps: E::of(self.eps),
            weight: numbers(weight),
        }
    }

    fn planned_backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let (x, sizes) = (pass.input(0), g.sizes());
        pass.give(2, |_| g.clone().sum_by_channel())?;
        pass.give(1, |_| RawTensor::apply(*self, [x.clone()])?.mul(g.clone())?.sum_by_channel())?;
        pass.give(0, |pass| {
            let g =
                if pass.input_count() > 1 { g.mul(pass.input(1).broadcast(&sizes)?)? } else { g };
            let op = TrainingOp::LayerNormGradient { centred: self.centred, eps: self.eps };
            RawTensor::planned("layer_norm's gradient", op, sizes, [x, g])
        })
    }

    fn composed(&self, inputs: &[RawTensor]) -> Result<RawTensor> {
        let (mut x, sizes) = (inputs[0].clone(), inputs[0].sizes());
        let mean = |x: RawTensor| x.mean_keep(Axes::from_iter([1]));
        if self.centred {
            x = x.centred(Axes::from_iter([1]))?;
        }
        x = x.clone().mul(mean(x.square()?)?.shift(self.eps)?.rsqrt()?.broadcast(&sizes)?)?;
        let mut affine = inputs[1..].iter().zip([RawTensor::mul, RawTensor::add]);
        affine.try_fold(x, |x, (term, apply)| apply(x, term.clone().broadcast(&sizes)?))
    }
}

impl Function for LayerNormOp {
    fn name(&self) -> &'static str {
        self.name
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::LayerNorm { centred: self.centred, eps: self.eps })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let [weight, bias] =
            [1, 2].map(|index| inputs.get(index).map(Array::contiguous).transpose());
        let (x, weight, bias) = (inputs[0].contiguous()?, weight?, bias?);
        let (mut out, len) = (Array::row_major(x.dtype(), &x.sizes())?, x.sizes()[1]);
        with_float!(x.dtype(), |E| threads::for_each_chunk(
            out.dense_mut::<E>(),
            len,
            2 * len + 50,
            |rows, out| {
                normalise(
                    level(),
                    self.rows(&x, &weight),
                    numbers(&bias),
                    &x.dense()[rows.start * len..],
                    out,
                );
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        if pass.can_plan() {
            return self.planned_backward(g, pass);
        }
        if pass.must_compose(&g) {
            return pass.through(g, &|inputs| self.composed(inputs));
        }
        let (x, upstream) = (pass.input(0).array.contiguous()?, g.array.contiguous()?);
        let weight =
            (pass.input_count() > 1).then(|| pass.input(1).array.contiguous()).transpose()?;
        let (sizes, cost) = (x.sizes(), 4 * x.len());
        let mut out = Array::row_major(x.dtype(), &sizes)?;
        let mut terms =
            Array::row_major(x.dtype(), &sizes.with(0, weight.as_ref().map_or(0, |_| sizes[0])))?;
        let share = (threads::share(sizes[0], cost) * sizes[1]).max(1);
        with_float!(x.dtype(), |E| {
            let mut terms = terms.dense_mut::<E>().chunks_mut(share);
            let tasks = out.dense_mut().chunks_mut(share).enumerate();
            threads::for_each(
                tasks.map(|(task, out)| (task * share, out, terms.next().unwrap_or_default())),
                cost,
                |(start, out, terms)| {
                    let given = [&x, &upstream].map(|array| &array.dense()[start..]);
                    gradients(level(), self.rows(&x, &weight), given, out, terms);
                },
            );
        });
        let column_sums = |x: Array| RawTensor::from(x).sum_keep(Axes::in_order(1))?.squeeze(0);
        pass.give(0, |_| Ok(out.into()))?;
        pass.give(1, |_| column_sums(terms))?;
        pass.give(2, |_| column_sums(upstream))
    }
}

impl RawTensor {
    /// Normalises over the last axes, which must have the sizes `over`, as must each of `affine`.
    pub(crate) fn layer_norm_over(
        self,
        op: LayerNormOp,
        over: &[usize],
        affine: [Option<&Self>; 2],
    ) -> Result<Self> {
        let (sizes, len) = (self.sizes(), over.iter().product());
        let Some(leading) = sizes.strip_suffix(over) else {
            return self.refuse(op.name, format!("the shape must end in {over:?}"));
        };
        let rows = self.reshape(&[leading.iter().product(), len]);
        let affine = affine.into_iter().flatten().map(|term| term.clone().reshape(&[len]));
        Self::apply(
            op,
            [rows].into_iter().chain(affine).collect::<Result<crate::tensor::Few<_>>>()?,
        )?
        .reshape(&sizes)
    }

    /// Normalises each sample of `[batch, channels, ..]` in `groups` of channels, and then applies
    /// each channel's weight and bias.
    pub(crate) fn group_norm(
        self,
        op: LayerNormOp,
        groups: usize,
        affine: Option<[Self; 2]>,
    ) -> Result<Self> {
        let (sizes, [batch, channels, inner]) = (self.sizes(), self.sizes().around(1));
        let len = channels / groups * inner;
        let normal = self
            .reshape(&[batch * groups, len])?
            .layer_norm_over(op, &[len], [None; 2])?
            .reshape(&sizes)?;
        let Some(affine) = affine else { return Ok(normal) };
        let statistics = [affine[0].zeros_like()?, affine[0].constant_like(1.0)?];
        normal.batch_norm(affine, statistics, 0.0)
    }
}
