//! One direction of one recurrent layer, once its inputs have been multiplied.

use crate::graph::Op;
use crate::graph::file::attribute::Omissible;
use crate::graph::ir::TrainingOp;
use crate::kernels::rnn::backward::{Recorded, Undoing};
use crate::kernels::rnn::{BLOCK, Cell, Given, RnnLayer};
use crate::ops::matmul::gemm::Packed;
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, is_recording, threads,
    with_float,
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

/// Cuts a tensor with a part for each sequence into tasks, each with its first sequence.
fn tasks<E: Element>(
    array: &mut Array,
    cost: usize,
) -> impl ExactSizeIterator<Item = (usize, &mut [E])> + Send {
    // Few tasks, each of whole tiles: every one reads all the weights at every step.
    let count = array.sizes()[0];
    let share = count.div_ceil(threads::count_for(cost)).next_multiple_of(4).max(1);
    let len = array.len() / count.max(1) * share;
    (0..count).step_by(share).zip(array.dense_mut().chunks_mut(len.max(1)))
}

impl Rnn {
    pub fn multiply_adds(&self, count: usize) -> usize {
        count.saturating_mul(self.0.len(self.0.cell.gates())).saturating_mul(self.0.hidden)
    }

    fn cost(&self, count: usize) -> usize {
        self.multiply_adds(count) / threads::MULTIPLY_ADDS_PER_TOUCH
    }

    /// What [`Undoing`] finds, from the output's gradient.
    fn undone<E: Real + Element>(
        &self,
        undoing: Undoing,
        g: &Array,
        pass: &Backward<'_>,
    ) -> Result<Array> {
        let (weight, start) = (pass.input(1).array, pass.input(3).array.contiguous()?);
        let (rows, upstream, cost) = (pass.extra().array, g.contiguous()?, self.cost(g.sizes()[0]));
        let weight = Packed::<E>::new(weight.matrix(0), 1)?;
        let mut found =
            Array::row_major(E::DTYPE, &g.sizes().with(2, undoing.parts() * self.0.hidden))?;
        let recorded =
            Recorded { start: start.dense(), rows: rows.dense(), upstream: upstream.dense() };
        threads::try_for_each(tasks(&mut found, cost), cost, |(first, out)| {
            let mut scratch = Array::row_major(E::DTYPE, &[undoing.scratch_len()])?;
            undoing.unroll(
                level(),
                recorded.from(&self.0, first),
                weight.panels(),
                scratch.dense_mut(),
                out,
            );
            Ok(())
        })?;
        Ok(found)
    }

    /// The layer as the steps of a training plan.
    fn planned(layer: RnnLayer, inputs: [RawTensor; 4]) -> Result<RawTensor> {
        let (RnnLayer { cell, hidden, .. }, sizes) = (layer, inputs[0].sizes());
        let rows = RawTensor::planned(
            cell.name(),
            TrainingOp::RnnRecord(layer),
            sizes.with(2, cell.recorded() * hidden),
            inputs.clone(),
        )?;
        let states = rows.clone().narrow("", 2, 0, cell.states() * hidden)?;
        states.with_gradient(inputs.into_iter().chain([rows]), move |g, pass| {
            if is_recording() {
                return pass.through(g, &|inputs| composed(cell, &inputs[1..], None));
            }
            let undoing = Undoing { layer, with_start: pass.needs(4) };
            let (sizes, inputs) = (
                sizes.with(2, undoing.parts() * hidden),
                [pass.input(5), pass.input(2), pass.input(4), g],
            );
            let found = RawTensor::planned(
                "rnn's gradient",
                TrainingOp::RnnGradient(undoing),
                sizes,
                inputs,
            )?;
            give_gradients(undoing, [found, pass.input(0)], 1, pass)
        })
    }
}

/// Gives the layer's inputs, which `pass` has from the `first` on, their gradients from what `undoing` has `found`.
fn give_gradients(
    undoing: Undoing,
    [found, states]: [RawTensor; 2],
    first: usize,
    pass: &mut Backward<'_>,
) -> Result<()> {
    let (RnnLayer { cell, steps, hidden, .. }, count) = (undoing.layer, found.sizes()[0]);
    let (depth, width) = (cell.gates() * hidden, cell.states() * hidden);
    let part = |start: usize, len: usize| found.clone().narrow("", 2, start, len);
    let own_share = part(undoing.own_share() * hidden, depth)?.reshape(&[count * steps, depth])?;
    pass.give(first + 1, |pass| {
        let earlier = [pass.input(first + 3).unsqueeze(1)?, states.narrow("", 1, 0, steps - 1)?];
        let outputs =
            earlier.into_iter().map(|own| own.narrow("", 2, 0, hidden)).collect::<Result<_>>()?;
        own_share
            .clone()
            .transpose(0, 1)?
            .matmul(RawTensor::concat(outputs, 1)?.reshape(&[count * steps, hidden])?)
    })?;
    pass.give(first + 2, |_| own_share.narrow("", 1, depth - hidden, hidden)?.sum_by_channel())?;
    pass.give(first + 3, |_| part(found.sizes()[2] - width, width)?.select(1, 0))?;
    pass.give(first, |_| part(0, depth))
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
        let (records, cost) = (extra.is_some(), self.cost(count));
        let parts = if records { cell.recorded() } else { cell.states() };
        let mut rows = Array::row_major(sums.dtype(), &sizes.with(2, parts * hidden))?;
        with_float!(sums.dtype(), |E| threads::for_each(
            tasks::<E>(&mut rows, cost),
            cost,
            |(first, out)| {
                let [sums, start] =
                    [&sums, &start].map(|all| &all.dense()[first * all.len() / count..]);
                let given = Given {
                    sums,
                    weight: weight.dense::<E>(),
                    scales: &[],
                    bias: bias.dense(),
                    start,
                };
                crate::kernels::rnn::unroll(level(), &layer, given, records, out);
            }
        ));
        let states = rows.view(rows.layout.narrowed(2, 0, cell.states() * hidden));
        extra.map(|extra| extra.insert(rows));
        Ok(states)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Both
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        if pass.must_compose(&g) {
            return pass.through(g, &|inputs| composed(self.0.cell, inputs, None));
        }
        let undoing = Undoing { layer: self.0, with_start: pass.needs(3) };
        let found = with_float!(g.dtype(), |E| self.undone::<E>(undoing, &g.array, pass))?;
        give_gradients(undoing, [found.into(), pass.output()], 0, pass)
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
        let layer = RnnLayer { cell, steps, hidden, cell_clip: 0.0 };
        let learns = is_recording()
            && inputs.iter().any(|own| own.is_tracked() && own.is_in_training_plan());
        match weights.hr {
            None if learns && inputs[0].array.len() > 0 => Rnn::planned(layer, inputs),
            None => Self::apply(Rnn(layer), inputs),
            projection => composed(cell, &inputs, projection),
        }
    }
}
