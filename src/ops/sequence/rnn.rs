//! One direction of one recurrent layer, once its inputs have been multiplied.

use crate::graph::Op;
use crate::graph::file::attribute::Omissible;
use crate::kernels::gemm::epilogue::Epilogue;
use crate::kernels::gemm::packing::Matrix;
use crate::kernels::gemm::{Block, Gemm, multiply};
use crate::kernels::rnn::backward::{Found, Recorded, step_back};
use crate::kernels::rnn::{BLOCK, Cell, Given, RnnLayer};
use crate::ops::matmul::gemm::Packed;
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, with_float,
};
use crate::{Element, Result};

/// From the input's share of the sums, `[batch, steps, gates × hidden]`, to the states after each step,
/// `[batch, steps, states × hidden]`. The other inputs are PyTorch's `weight_hh`, and then the rest of [`Given`].
#[derive(Debug)]
pub(crate) struct Rnn(pub RnnLayer);

/// `weight_hh` in the layout of [`Given::weight`].
pub(crate) fn blocked(weight: &Array, layer: RnnLayer) -> Result<Array> {
    let (gates, hidden) = (layer.cell.gates(), layer.hidden);
    let mut units = RawTensor::from(weight.clone()).reshape(&[gates, hidden, hidden])?;
    if !hidden.is_multiple_of(BLOCK) {
        let spare = units.clone().narrow("", 1, 0, 1)?.zeros_like()?.broadcast(&[
            gates,
            BLOCK - hidden % BLOCK,
            hidden,
        ])?;
        units = RawTensor::concat(vec![units, spare], 1)?;
    }
    let blocks = units.reshape(&[gates, hidden.div_ceil(BLOCK), BLOCK, hidden])?;
    blocks
        .permute(&[1, 0, 2, 3])?
        .array
        .contiguous()
        .and_then(|blocks| RawTensor::from(blocks).permute(&[0, 3, 1, 2])?.array.contiguous())
}

/// The states after one step, from ordinary ops. An output may be made narrower by a `projection`.
fn composed_step(
    cell: Cell,
    [sums, weight, bias, state]: [RawTensor; 4],
    projection: Option<&RawTensor>,
) -> Result<RawTensor> {
    let (hidden, width) = (weight.sizes()[0] / cell.gates(), weight.sizes()[1]);
    let output = state.clone().narrow("", 1, 0, width)?;
    let own = output.clone().linear(weight, None)?;
    let part = |x: &RawTensor, gate: usize| x.clone().narrow("", 1, gate * hidden, hidden);
    let sum = |gate| part(&sums, gate)?.add(part(&own, gate)?);
    match cell {
        Cell::Tanh => sum(0)?.tanh(),
        Cell::Relu => sum(0)?.relu(),
        Cell::Gru => {
            let recalled = part(&own, 2)?.add(bias.broadcast(&output.sizes())?)?;
            let candidate = sum(0)?.sigmoid()?.mul(recalled)?.add(part(&sums, 2)?)?.tanh()?;
            output.sub(candidate.clone())?.mul(sum(1)?.sigmoid()?)?.add(candidate)
        }
        Cell::Lstm => {
            let admitted = sum(0)?.sigmoid()?.mul(sum(2)?.tanh()?)?;
            let memory =
                state.narrow("", 1, width, hidden)?.mul(sum(1)?.sigmoid()?)?.add(admitted)?;
            let output = sum(3)?.sigmoid()?.mul(memory.clone().tanh()?)?;
            let output = projection
                .into_iter()
                .try_fold(output, |output, weight| output.linear(weight.clone(), None))?;
            RawTensor::concat(vec![output, memory], 1)
        }
    }
}

fn composed(cell: Cell, inputs: &[RawTensor], projection: Option<&RawTensor>) -> Result<RawTensor> {
    let (mut state, mut states) = (inputs[3].clone(), Vec::new());
    for step in 0..inputs[0].sizes()[1] {
        let given =
            [inputs[0].clone().select(1, step)?, inputs[1].clone(), inputs[2].clone(), state];
        state = composed_step(cell, given, projection)?;
        states.push(state.clone().unsqueeze(1)?);
    }
    RawTensor::concat(states, 1)
}

/// Cuts tensors with a part for each of `count` sequences into tasks, each with its first sequence.
fn tasks<E: Element, const N: usize>(
    arrays: [&mut Array; N],
    count: usize,
    cost: usize,
) -> impl ExactSizeIterator<Item = (usize, [&mut [E]; N])> + Send {
    // Few tasks, each of whole tiles: every one reads all the weights at every step.
    let share = count.div_ceil(threads::count_for(cost)).next_multiple_of(4).max(1);
    let mut parts = arrays.map(|array| {
        let len = array.len() / count.max(1) * share;
        array.dense_mut().chunks_mut(len.max(1))
    });
    (0..count)
        .step_by(share)
        .map(move |first| (first, parts.each_mut().map(|part| part.next().unwrap_or_default())))
}

impl Rnn {
    pub fn multiply_adds(&self, count: usize) -> usize {
        count.saturating_mul(self.0.len(self.0.cell.gates())).saturating_mul(self.0.hidden)
    }

    fn cost(&self, count: usize) -> usize {
        self.multiply_adds(count) / threads::MULTIPLY_ADDS_PER_TOUCH
    }

    /// The gradients of the start, and of the input's and the state's share of the sums.
    fn unrolled_back<E: Real + Element>(
        &self,
        g: &Array,
        pass: &Backward<'_>,
    ) -> Result<[Array; 3]> {
        let (layer @ RnnLayer { cell, steps, hidden, .. }, sizes) = (self.0, pass.sizes(0));
        let (count, depth, width) = (sizes[0], sizes[2], cell.states() * hidden);
        let (weight, start) = (pass.input(1).array, pass.input(3).array.contiguous()?);
        let (states, kept, upstream) = (pass.output().array, pass.extra().array, g.contiguous()?);
        let weight = Packed::<E>::new(weight.matrix(0), 1)?;
        let mut found = [
            Array::row_major(E::DTYPE, &[count, width])?.zeroed(),
            Array::row_major(E::DTYPE, &sizes)?,
            Array::row_major(E::DTYPE, &sizes.with(0, if cell == Cell::Gru { count } else { 0 }))?,
        ];
        threads::for_each(
            tasks(found.each_mut(), count, self.cost(count)),
            self.cost(count),
            |(first, [carried, sums, own_sums])| {
                let [states, kept, upstream] = [&states, &kept, &upstream]
                    .map(|all| &all.dense()[first * all.len() / count..]);
                let recorded =
                    Recorded { start: &start.dense()[first * width..], states, kept, upstream };
                let (rows, mut found) = (carried.len() / width, Found { carried, sums, own_sums });
                for step in (0..steps).rev() {
                    step_back(level(), &layer, step, &recorded, &mut found);
                    let data = &(if cell == Cell::Gru { &*found.own_sums } else { &*found.sums })
                        [step * depth..];
                    let lhs = Matrix {
                        data,
                        rows,
                        columns: depth,
                        row_step: steps * depth,
                        column_step: 1,
                    }
                    .into();
                    let gemm =
                        Gemm { lhs, rhs: weight.panels(), epilogue: Epilogue::ADD_TO_OUTPUT };
                    multiply(
                        level(),
                        &gemm,
                        Block { rows: 0..rows, depth: 0..depth },
                        found.carried,
                        width,
                    );
                }
            },
        );
        if cell != Cell::Gru {
            found[2] = found[1].clone();
        }
        Ok(found)
    }
}

impl Function for Rnn {
    fn name(&self) -> &'static str {
        self.0.cell.name()
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Rnn { cell: self.0.cell, cell_clip: Omissible(None) })
    }

    fn forward(&self, Call { inputs, extra }: Call<'_>) -> Result<Array> {
        let (layer @ RnnLayer { cell, hidden, .. }, sizes) = (self.0, inputs[0].sizes());
        let (sums, weight) = (inputs[0].contiguous()?, blocked(&inputs[1], layer)?);
        let (bias, start, count) = (inputs[2].contiguous()?, inputs[3].contiguous()?, sizes[0]);
        let room = |parts: usize| Array::row_major(sums.dtype(), &sizes.with(2, parts * hidden));
        let (mut out, mut kept) =
            (room(cell.states())?, room(if extra.is_some() { cell.kept() } else { 0 })?);
        with_float!(sums.dtype(), |E| threads::for_each(
            tasks::<E, 2>([&mut out, &mut kept], count, self.cost(count)),
            self.cost(count),
            |(first, [out, kept])| {
                let [sums, start] =
                    [&sums, &start].map(|all| &all.dense()[first * all.len() / count..]);
                crate::kernels::rnn::unroll(
                    level(),
                    &layer,
                    Given {
                        sums,
                        weight: weight.dense::<E>(),
                        scales: &[],
                        bias: bias.dense(),
                        start,
                    },
                    out,
                    kept,
                );
            }
        ));
        extra.map(|extra| extra.insert(kept));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Both
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        if pass.must_compose(&g) {
            return pass.through(g, &|inputs| composed(self.0.cell, inputs, None));
        }
        let (RnnLayer { steps, hidden, .. }, [count, _, depth]) = (self.0, pass.sizes(0).around(1));
        let [start, sums, own_sums] = with_float!(g.dtype(), |E| self
            .unrolled_back::<E>(&g.array, pass))?
        .map(RawTensor::from);
        let own_sums = own_sums.reshape(&[count * steps, depth])?;
        pass.give(1, |pass| {
            let earlier = [pass.input(3).unsqueeze(1)?, pass.output().narrow("", 1, 0, steps - 1)?];
            let outputs = earlier
                .into_iter()
                .map(|states| states.narrow("", 2, 0, hidden))
                .collect::<Result<_>>()?;
            own_sums
                .clone()
                .transpose(0, 1)?
                .matmul(RawTensor::concat(outputs, 1)?.reshape(&[count * steps, hidden])?)
        })?;
        pass.give(2, |_| {
            own_sums.narrow("", 1, depth - hidden, hidden)?.sum_keep(Axes::in_order(1))?.squeeze(0)
        })?;
        pass.give(3, |_| Ok(start))?;
        pass.give(0, |_| Ok(sums))
    }
}

/// The parameters of one direction of one layer, under PyTorch's names.
pub(crate) struct Weights<'a> {
    pub ih: &'a RawTensor,
    pub hh: &'a RawTensor,
    pub biases: Option<[&'a RawTensor; 2]>,
    pub hr: Option<&'a RawTensor>,
}

impl RawTensor {
    /// From `[batch, steps, features]` and the `start`, whose parts lie side by side, to the states after
    /// each step. There is at least one unit.
    pub(crate) fn rnn(self, cell: Cell, weights: Weights<'_>, start: Self) -> Result<Self> {
        let (depth, steps) = (weights.hh.sizes()[0], self.sizes()[1]);
        let (hidden, features) = (depth / cell.gates(), weights.ih.sizes()[1]);
        if steps == 0 || self.sizes()[2] != features {
            return self
                .refuse(cell.name(), format!("it needs at least 1 step, of {features} features"));
        }
        let none = weights.hh.clone().narrow("", 0, 0, hidden)?.select(1, 0)?.zeros_like()?;
        // The biases are added once, with the input, but for the part that a GRU's reset gate scales.
        let (bias, recalled) = match weights.biases {
            None => (None, none),
            Some([ih, hh]) if cell == Cell::Gru => {
                let outside =
                    Self::concat(vec![hh.clone().narrow("", 0, 0, 2 * hidden)?, none], 0)?;
                (Some(ih.clone().add(outside)?), hh.clone().narrow("", 0, 2 * hidden, hidden)?)
            }
            Some([ih, hh]) => (Some(ih.clone().add(hh.clone())?), none),
        };
        let inputs = [self.linear(weights.ih.clone(), bias)?, weights.hh.clone(), recalled, start];
        match weights.hr {
            None => Self::apply(Rnn(RnnLayer { cell, steps, hidden, cell_clip: 0.0 }), inputs),
            projection => composed(cell, &inputs, projection),
        }
    }
}
