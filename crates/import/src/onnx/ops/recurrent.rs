//! `RNN`, `GRU` and `LSTM`. With PyTorch's settings they are one step, and with others each time step is spelled out.

use shapewise::DType::I64;
use shapewise::plan::import::{Omissible, Op, Value};
use shapewise::runtime::{Cell, Unary};

use crate::error::{Outcome, need, unsupported};
use crate::onnx::node::Node;

#[derive(Clone, PartialEq)]
struct Activation {
    name: String,
    alpha: f64,
    beta: f64,
}

/// One direction. Sequences are `[batch, steps, ..]`, and the gates are in ONNX's order.
struct Layer<'n, 'a> {
    node: &'n Node<'n, 'a>,
    cell: Cell,
    hidden: usize,
    /// For the input, and for the state.
    weights: [Value; 2],
    biases: [Value; 2],
    peepholes: Option<Value>,
    activations: &'n [Activation],
    clip: Option<f64>,
    /// `linear_before_reset`, as in PyTorch.
    resets_after: bool,
}

fn activations(
    node: &Node<'_, '_>,
    defaults: &[&str],
    directions: usize,
) -> Outcome<Vec<Activation>> {
    let names = node
        .texts("activations")?
        .unwrap_or_else(|| defaults.repeat(directions).into_iter().map(str::to_owned).collect());
    // The default of a plain RNN has two, whatever its directions.
    need(
        names.len() == defaults.len() * directions || defaults.len() == 1 && names.len() == 2,
        "it has the wrong number of activations",
    )?;
    let (mut alphas, mut betas) = (
        node.floats("activation_alpha")?.unwrap_or_default().into_iter(),
        node.floats("activation_beta")?.unwrap_or_default().into_iter(),
    );
    let activation = |name: String| {
        let name = name.to_lowercase();
        let (alpha, beta) = match &*name {
            "affine" | "scaledtanh" => (Some(1.0), Some(f32::from(name == "scaledtanh"))),
            "hardsigmoid" => (Some(0.2), Some(0.5)),
            "leakyrelu" => (Some(0.01), None),
            "thresholdedrelu" | "elu" => (Some(1.0), None),
            _ => (None, None),
        };
        // Only an activation that has a parameter takes one from the list.
        let (alpha, beta) = (
            alpha.map_or(0.0, |own| alphas.next().unwrap_or(own)),
            beta.map_or(0.0, |own| betas.next().unwrap_or(own)),
        );
        Activation { name, alpha: alpha.into(), beta: beta.into() }
    };
    Ok(names.into_iter().map(activation).collect())
}

impl Layer<'_, '_> {
    fn activate(&self, which: usize, x: Value) -> Outcome<Value> {
        let (node, &Activation { ref name, alpha, beta }) = (self.node, &self.activations[which]);
        // An LSTM's memory is not clipped on its way out.
        let limit = self.clip.filter(|_| which < 2);
        let x = node.clip(x, limit.map(|own| (-own).into()), limit.map(Into::into))?;
        match &**name {
            "relu" => node.unary(Unary::Relu, x),
            "tanh" => node.unary(Unary::Tanh, x),
            "sigmoid" => node.unary(Unary::Sigmoid, x),
            "affine" => node.add(node.mul(x, alpha)?, beta),
            "leakyrelu" => node.leak(x, alpha),
            "thresholdedrelu" => node.select(node.gt(x, alpha)?, x, 0.0),
            "scaledtanh" => node.mul(node.unary(Unary::Tanh, node.mul(x, beta)?)?, alpha),
            "hardsigmoid" => node.hard_sigmoid(x, alpha, beta),
            "elu" => node.elu(x, x, alpha),
            "softsign" => node.softsign(x),
            "softplus" => node.softplus(x),
            _ => unsupported(format!("the activation {name:?} is not supported")),
        }
    }

    fn gate(&self, all: Value, axis: usize, gate: usize) -> Outcome<Value> {
        self.node.narrow(all, axis, gate * self.hidden, self.hidden)
    }

    /// The cell of the step that does all of this layer, if there is one.
    fn fused_cell(&self) -> Option<Cell> {
        let names = Vec::from_iter(self.activations.iter().map(|own| &*own.name));
        match (self.cell, &*names) {
            _ if self.clip.is_some() || self.peepholes.is_some() => None,
            (Cell::Tanh, ["relu"]) => Some(Cell::Relu),
            (Cell::Tanh, ["tanh"]) | (Cell::Lstm, ["sigmoid", "tanh", "tanh"]) => Some(self.cell),
            (Cell::Gru, ["sigmoid", "tanh"]) => self.resets_after.then_some(Cell::Gru),
            _ => None,
        }
    }

    /// The states after each step, side by side.
    fn fused(&self, cell: Cell, x: Value, start: &[Value]) -> Outcome<Value> {
        let (node, hidden) = (self.node, self.hidden);
        let order: &[usize] = match cell {
            Cell::Lstm => &[0, 2, 3, 1],
            Cell::Gru => &[1, 0, 2],
            _ => &[0],
        };
        let reordered = |own| {
            node.concat(
                &order.iter().map(|&gate| self.gate(own, 0, gate)).collect::<Outcome<Vec<_>>>()?,
                0,
            )
        };
        let (mut outer, mut inner) = (self.biases[1], node.graph().zeros(x.dtype, hidden)?);
        if cell == Cell::Gru {
            (outer, inner) = (
                node.concat(&[node.narrow(outer, 0, 0, 2 * hidden)?, inner], 0)?,
                self.gate(outer, 0, 2)?,
            );
        }
        let sums = node.matmul(
            x,
            node.transpose(reordered(self.weights[0])?)?,
            Some(reordered(node.add(self.biases[0], outer)?)?),
        )?;
        node.graph().rename_origin(cell.name());
        node.op(
            Op::Rnn { cell, cell_clip: Omissible(None) },
            &[sums, reordered(self.weights[1])?, inner, node.concat(start, 1)?],
        )
    }

    /// The next states, from the input's share of each gate.
    fn step(&self, given: Value, states: &[Value]) -> Outcome<Vec<Value>> {
        let (node, h) = (self.node, states[0]);
        let recurrent = node.matmul(h, node.transpose(self.weights[1])?, Some(self.biases[1]))?;
        let sums = node.add(given, recurrent)?;
        let gate = |gate| self.gate(sums, 1, gate);
        match self.cell {
            Cell::Gru => {
                let (update, reset) = (self.activate(0, gate(0)?)?, self.activate(0, gate(1)?)?);
                let kept = match self.resets_after {
                    true => node.mul(reset, self.gate(recurrent, 1, 2)?)?,
                    false => node.matmul(
                        node.mul(reset, h)?,
                        node.transpose(self.gate(self.weights[1], 0, 2)?)?,
                        Some(self.gate(self.biases[1], 0, 2)?),
                    )?,
                };
                let new = self.activate(1, node.add(self.gate(given, 1, 2)?, kept)?)?;
                Ok(vec![node.add(new, node.mul(update, node.sub(h, new)?)?)?])
            }
            Cell::Lstm => {
                let opened = |at, memory| match self.peepholes {
                    Some(all) => self.activate(
                        0,
                        node.add(gate(at)?, node.mul(self.gate(all, 0, at)?, memory)?)?,
                    ),
                    None => self.activate(0, gate(at)?),
                };
                let added = node.mul(opened(0, states[1])?, self.activate(1, gate(3)?)?)?;
                let memory = node.add(node.mul(opened(2, states[1])?, states[1])?, added)?;
                Ok(vec![node.mul(opened(1, memory)?, self.activate(2, memory)?)?, memory])
            }
            _ => Ok(vec![self.activate(0, sums)?]),
        }
    }

    /// As [`fused`](Self::fused).
    fn run(&self, x: Value, mut states: Vec<Value>) -> Outcome<Value> {
        if let Some(cell) = self.fused_cell() {
            return self.fused(cell, x, &states);
        }
        let (node, mut all) = (self.node, Vec::new());
        let given = node.matmul(x, node.transpose(self.weights[0])?, Some(self.biases[0]))?;
        for at in 0..x.sizes[1] {
            states = self.step(node.item(given, 1, at)?, &states)?;
            all.push(node.concat(&states, 1)?);
        }
        node.stack(&all, 1)
    }
}

fn recurrent(node: &Node<'_, '_>, cell: Cell, defaults: &[&str]) -> Outcome<Vec<Value>> {
    let direction = node.choice("direction", &["forward", "reverse", "bidirectional"])?;
    let (directions, is_batch_first) =
        (1 + usize::from(direction == "bidirectional"), node.flag("layout", false)?);
    let x = node.permute(node.input(0)?, if is_batch_first { &[0, 1, 2] } else { &[1, 0, 2] })?;
    let ((_, [stated, rows, hidden]), [batch, steps]) = (node.ranked(2)?, [x.sizes[0], x.sizes[1]]);
    let fits = stated == directions
        && rows / cell.gates() == hidden
        && rows > 0
        && node.int("hidden_size")?.is_none_or(|own| own == hidden as i64);
    need(fits && steps > 0, "its weights do not fit its attributes, or it has no steps")?;
    let (activations, clip) =
        (activations(node, defaults, directions)?, node.optional_float("clip")?);
    let is_whole = |lens: &Value| {
        node.number(*lens) == Some(steps as f64)
            || node
                .elements::<i64>(*lens)
                .is_ok_and(|own| own.is_some_and(|own| own.iter().all(|&len| len == steps as i64)))
    };
    let lens = node
        .optional(4)
        .filter(|lens| !is_whole(lens))
        .map(|lens| node.reshape(node.cast(lens, I64)?, &[batch, 1, 1]))
        .transpose()?;
    let (mut outputs, mut ends) = (Vec::new(), Vec::new());
    for at in 0..directions {
        let own = |index, axis| {
            node.optional(index)
                .map(|all| {
                    need(all.sizes.len() > axis, "an input has too few axes")
                        .and_then(|()| node.item(all, axis, at))
                })
                .transpose()
        };
        let weight = |index| node.ranked::<3>(index).and_then(|(all, _)| node.item(all, 0, at));
        let bias = own(3, 0)?.map_or_else(
            || node.graph().zeros(x.dtype, 2 * rows),
            |own| node.reshape(own, &[2 * rows]),
        )?;
        let layer = Layer {
            node,
            cell,
            hidden,
            weights: [weight(1)?, weight(2)?],
            biases: [node.narrow(bias, 0, 0, rows)?, node.narrow(bias, 0, rows, rows)?],
            peepholes: if cell == Cell::Lstm { own(7, 0)? } else { None },
            activations: &activations[at * defaults.len()..][..defaults.len()],
            clip,
            resets_after: cell == Cell::Gru && node.flag("linear_before_reset", false)?,
        };
        let start = |state| {
            own(5 + state, is_batch_first.into())?.map_or_else(
                || node.full(x.dtype, 0.0, &[batch, hidden]),
                |own| node.reshape(own, &[batch, hidden]),
            )
        };
        let in_order = |x| match lens {
            _ if direction != "reverse" && at == 0 => Ok(x),
            Some(lens) => node.reverse_sequences(x, lens, 1, 0),
            None => node.reverse(x, 1),
        };
        let states =
            layer.run(in_order(x)?, (0..cell.states()).map(start).collect::<Outcome<_>>()?)?;
        let output = in_order(node.narrow(states, 2, 0, hidden)?)?;
        let Some(lens) = lens else {
            outputs.push(output);
            ends.push(node.item(states, 1, steps - 1)?);
            continue;
        };
        outputs.push(node.select(
            node.lt(node.positions(&output.sizes, 1)?, lens)?,
            output,
            0.0,
        )?);
        let last =
            node.broadcast(node.max(node.sub(lens, 1.0)?, 0.0)?, &states.sizes.with(1, 1))?;
        ends.push(node.item(
            node.select(
                node.gt(lens, 0.0)?,
                node.op(Op::Gather { axis: 1 }, &[states, last])?,
                0.0,
            )?,
            1,
            0,
        )?);
    }
    let (output, ends) = (node.stack(&outputs, 2)?, node.stack(&ends, is_batch_first.into())?);
    let output = if is_batch_first { Ok(output) } else { node.permute(output, &[1, 2, 0, 3]) };
    [output]
        .into_iter()
        .chain((0..cell.states()).map(|state| node.narrow(ends, 2, state * hidden, hidden)))
        .collect()
}

pub fn rnn(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    recurrent(node, Cell::Tanh, &["tanh"])
}

pub fn gru(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    recurrent(node, Cell::Gru, &["sigmoid", "tanh"])
}

pub fn lstm(node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    need(!node.flag("input_forget", false)?, "input_forget = 1 is not supported")?;
    recurrent(node, Cell::Lstm, &["sigmoid", "tanh", "tanh"])
}
