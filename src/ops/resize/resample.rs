//! Giving one axis a new size, with each output a weighted sum of inputs.

use crate::graph::Op;
use crate::kernels::pool::argmax::adaptive_window;
use crate::kernels::resize::resample::{Table, resample};
use crate::kernels::resize::stencil::cubic;
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Few, Function, Layout, RawTensor, Traced, threads, with_float,
};
use crate::{DType, Element, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Kind {
    Nearest,
    NearestExact,
    Linear,
    Cubic,
    Area,
}

/// How the outputs along an axis are made from its inputs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub kind: Kind,
    pub input: usize,
    pub output: usize,
    /// The factor that `output` was rounded from, if positions are to be scaled by that.
    pub factor: Option<f64>,
    pub align_corners: bool,
    pub antialias: bool,
}

impl Rule {
    pub fn area(input: usize, output: usize) -> Self {
        Self {
            kind: Kind::Area,
            input,
            output,
            factor: None,
            align_corners: false,
            antialias: false,
        }
    }

    fn is_identity(&self) -> bool {
        let is_curved = self.kind == Kind::Cubic && !self.antialias;
        self.input == self.output && !(is_curved && self.step::<f64>() != 1.0)
    }

    /// The distance between outputs, in inputs. Like PyTorch, this works in the tensor's precision:
    /// its rounding decides which pixel is the nearest.
    fn step<E: Real>(&self) -> E {
        let ratio =
            |less: usize| E::of((self.input - less) as f64) / E::of((self.output - less) as f64);
        match (self.align_corners, self.factor) {
            (true, _) if self.output == 1 => E::zero(),
            (true, _) => ratio(1),
            (false, Some(factor)) => E::of(factor.recip()),
            (false, None) => ratio(0),
        }
    }

    /// Calls `visit` with each input that output `position` reads, and its weight.
    fn for_each_tap<E: Real>(&self, position: usize, mut visit: impl FnMut(usize, E)) {
        let (step, at, half) = (self.step::<E>(), E::of(position as f64), E::of(0.5));
        let centre = step * (at + half);
        let point = if self.align_corners { step * at } else { centre - half };
        let clamp = |input: E| input.to_usize().unwrap_or(0).min(self.input - 1);
        let nearest = |point: E| (point.to_f32().unwrap_or(0.0) as usize).min(self.input - 1);
        match self.kind {
            Kind::Nearest => visit(nearest(step * at), E::one()),
            Kind::NearestExact => visit(nearest(centre), E::one()),
            Kind::Area => {
                let window = adaptive_window(self.input, self.output, position);
                let weight = E::of(window.len() as f64).recip();
                window.for_each(|input| visit(input, weight));
            }
            _ if self.antialias => self.for_each_blurred_tap(centre, step.max(E::one()), visit),
            Kind::Linear => {
                let first = clamp(point);
                let t = (point - E::of(first as f64)).max(E::zero()).min(E::one());
                visit(first, E::one() - t);
                visit((first + 1).min(self.input - 1), t);
            }
            Kind::Cubic => {
                for tap in 0..4 {
                    visit(
                        clamp(point.floor() + E::of(tap as f64 - 1.0)),
                        cubic(tap, 0)(point - point.floor()),
                    );
                }
            }
        }
    }

    /// The filter around `centre`, widened by `stretch` and cut off at the ends of the axis.
    fn for_each_blurred_tap<E: Real>(
        &self,
        centre: E,
        stretch: E,
        mut visit: impl FnMut(usize, E),
    ) {
        let (half, of) = (E::of(0.5), E::of);
        let radius = stretch * of(if self.kind == Kind::Cubic { 2.0 } else { 1.0 });
        let edge = |point: E| (point + half).to_usize().unwrap_or(0).min(self.input);
        let inputs = edge(centre - radius)..edge(centre + radius);
        let weight = |input: usize| {
            let x = ((of(input as f64) - centre + half) / stretch).abs();
            match self.kind {
                // Keys' cubic with a = -0.5, as in Pillow.
                Kind::Cubic if x < of(1.0) => (of(1.5) * x - of(2.5)) * x * x + of(1.0),
                Kind::Cubic if x < of(2.0) => -half * (((x - of(5.0)) * x + of(8.0)) * x - of(4.0)),
                Kind::Cubic => E::zero(),
                _ => (E::one() - x).max(E::zero()),
            }
        };
        let total = inputs.clone().fold(E::zero(), |total, input| total + weight(input));
        inputs.for_each(|input| visit(input, weight(input) / total));
    }
}

/// Applies `rule` along `axis` or, `reversed`, gives each output back to its inputs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resample {
    pub name: &'static str,
    pub axis: usize,
    pub rule: Rule,
    pub reversed: bool,
}

impl Resample {
    /// The size of the axis before this op, and after.
    pub fn sizes(&self) -> (usize, usize) {
        let Rule { input, output, .. } = self.rule;
        if self.reversed { (output, input) } else { (input, output) }
    }

    fn for_each_entry<E: Real>(&self, mut visit: impl FnMut(usize, usize, E)) {
        for output in 0..self.rule.output {
            self.rule.for_each_tap(output, |input, weight| match self.reversed {
                true => visit(input, output, weight),
                false => visit(output, input, weight),
            });
        }
    }

    /// The starts, sources and weights of its [`Table`].
    pub fn table<E: Real + Element>(&self) -> Result<[Array; 3]> {
        // Each row is counted two places on, so that filling it moves its start to the next's.
        let rows = self.sizes().1;
        let mut starts = Array::row_major(DType::I32, &[rows + 2])?.zeroed();
        let (next, mut len) = (starts.dense_mut::<i32>(), 0_usize);
        self.for_each_entry::<E>(|row, _, _| {
            (next[row + 2], len) = (next[row + 2].wrapping_add(1), len + 1)
        });
        if i32::try_from(len).is_err() {
            return Err(Error::too_large(&[len]));
        }
        (2..next.len()).for_each(|row| next[row] += next[row - 1]);

        let (mut sources, mut weights) =
            (Array::row_major(DType::I32, &[len])?, Array::row_major(E::DTYPE, &[len])?);
        let (from, by) = (sources.dense_mut::<i32>(), weights.dense_mut::<E>());
        self.for_each_entry(|row, source, weight| {
            let entry = next[row + 1] as usize;
            (from[entry], by[entry], next[row + 1]) = (source as i32, weight, next[row + 1] + 1);
        });
        Ok([starts.view(starts.layout.narrowed(0, 0, rows + 1)), sources, weights])
    }

    fn borrowed<'a, E: Element>(&self, [starts, sources, weights]: &'a [Array; 3]) -> Table<'a, E> {
        Table {
            inputs: self.sizes().0,
            starts: starts.dense(),
            sources: sources.dense(),
            weights: weights.dense(),
        }
    }

    fn run<E: Real + Element>(&self, x: &Array, out: &mut Array) -> Result<()> {
        let (arrays, inner) = (self.table::<E>()?, out.layout.strides[self.axis]);
        let table = self.borrowed::<E>(&arrays);
        let cost = inner.max(4) * table.weights.len().div_ceil(self.sizes().1);
        threads::for_each_chunk(out.dense_mut(), inner, cost, |items, out| {
            resample(level(), table, inner, items.start, x.dense(), out);
        });
        Ok(())
    }
}

/// Two passes over a batch, image by image, so that what lies between them stays in the cache.
#[derive(Debug)]
struct TwoPasses([Resample; 2]);

impl TwoPasses {
    /// The elements that lie between the passes at a time.
    const HELD: usize = 1 << 16;

    fn run<E: Real + Element>(&self, x: &Array, between: &Layout, out: &mut Array) -> Result<()> {
        let ([first, second], tables) =
            (self.0, [self.0[0].table::<E>()?, self.0[1].table::<E>()?]);
        let span = |layout: &Layout| {
            self.0
                .iter()
                .map(|own| layout.strides[own.axis] * layout.sizes[own.axis])
                .fold(1, usize::max)
        };
        let ([from, held, to], inner) =
            ([&x.layout, between, &out.layout].map(span), out.layout.strides[second.axis]);
        let (count, cost) = ((Self::HELD / held).max(1), 2 * out.len());
        threads::try_for_each(
            out.dense_mut::<E>().chunks_mut(count * to).enumerate(),
            cost,
            |(index, out)| {
                let (x, mut scratch) = (
                    &x.dense::<E>()[index * count * from..],
                    Array::row_major(E::DTYPE, &[out.len() / to * held])?,
                );
                resample(
                    level(),
                    first.borrowed(&tables[0]),
                    between.strides[first.axis],
                    0,
                    x,
                    scratch.dense_mut(),
                );
                resample(level(), second.borrowed(&tables[1]), inner, 0, scratch.dense(), out);
                Ok(())
            },
        )
    }
}

impl Function for TwoPasses {
    fn name(&self) -> &'static str {
        self.0[0].name
    }

    fn traced(&self, _: Axes) -> Traced {
        unreachable!("a plan has the two passes")
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (order, [first, second]) = (inputs[0].layout.order(), self.0);
        let x = inputs[0].arranged(&order)?;
        let between = Layout::dense(x.sizes().with(first.axis, first.sizes().1), &order)?;
        let mut out =
            Array::unwritten(x.dtype(), between.sizes.with(second.axis, second.sizes().1), &order)?;
        with_float!(x.dtype(), |E| self.run::<E>(&x, &between, &mut out))?;
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let back =
            |x, own: &Resample| RawTensor::apply(Resample { reversed: !own.reversed, ..*own }, [x]);
        pass.give(0, |_| self.0.iter().rev().try_fold(g, back))
    }
}

impl Function for Resample {
    fn name(&self) -> &'static str {
        self.name
    }

    fn traced(&self, _: Axes) -> Traced {
        let (
            Self { axis, reversed: transposed, .. },
            Rule { kind: filter, input, output, factor, align_corners, antialias },
        ) = (*self, self.rule);
        Traced::Op(Op::Resample {
            axis,
            filter,
            input,
            output,
            factor,
            align_corners,
            antialias,
            transposed,
        })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let x = inputs[0].arranged(&order)?;
        let mut out =
            Array::unwritten(x.dtype(), x.sizes().with(self.axis, self.sizes().1), &order)?;
        if out.len() > 0 {
            with_float!(x.dtype(), |E| self.run::<E>(&x, &mut out))?;
        }
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| RawTensor::apply(Self { reversed: !self.reversed, ..*self }, [g]))
    }
}

impl RawTensor {
    /// Applies one of `rules` to each of the last axes.
    pub(crate) fn resample(
        self,
        name: &'static str,
        rules: impl ExactSizeIterator<Item = Rule>,
        reversed: bool,
    ) -> Result<Self> {
        let passes =
            (self.rank() - rules.len()..).zip(rules).filter(|(_, rule)| !rule.is_identity());
        let passes: Few<_> =
            passes.map(|(axis, rule)| Resample { name, axis, rule, reversed }).collect();
        let sizes =
            passes.iter().fold(self.sizes(), |sizes, pass| sizes.with(pass.axis, pass.sizes().1));
        // What cannot be made is refused before an earlier pass spends memory.
        if passes.len() > 1 {
            Array::check_room(self.dtype(), sizes)?;
        }
        // The last axis has the shortest runs, so it is done when the tensor is at its smallest.
        let turn = |pass: &Resample| match pass.sizes() {
            (from, to) if to < from => pass.axis,
            _ => usize::MAX - pass.axis,
        };
        let order = Axes::ranking(&passes.iter().map(turn).collect::<Axes>());
        let is_large_batch = self.rank() > 3
            && sizes[0] >= 4
            && self.array.len().min(sizes.iter().product()) > TwoPasses::HELD;
        if let [first, second] = *order
            && is_large_batch
            && self.array.layout.order()[0] == 0
            && [first, second]
                .iter()
                .all(|&index| passes[index].sizes().0.min(passes[index].sizes().1) > 1)
            && !self.is_traced()
        {
            return Self::apply(TwoPasses([passes[first], passes[second]]), [self]);
        }
        order.iter().try_fold(self, |x, &index| Self::apply(passes[index], [x]))
    }
}
