//! `If`, `Loop` and `Scan`. A plan has no jumps, so a branch is chosen now or both run, and loops are unrolled.

use shapewise::DType::{Bool, I64};

use crate::error::{Fault, Outcome, need, unsupported};
use crate::graph::resolve;
use crate::onnx::convert::Tensor;
use crate::onnx::node::Node;

fn truth(node: &Node<'_, '_>, tensor: Tensor, what: &str) -> Outcome<bool> {
    match *node.known(tensor, what)? {
        [only] => Ok(only),
        _ => unsupported("its condition must be one truth value"),
    }
}

pub fn branch(node: &Node<'_, '_>) -> Outcome<Vec<Tensor>> {
    let (condition, bodies) =
        (node.required_tensor(0)?, [node.body("else_branch")?, node.body("then_branch")?]);
    let run = |truth: bool| node.subgraph(bodies[usize::from(truth)], node.scope, &[]);
    if !node.is_constant(condition.value) {
        let (known, mask) = (node.faults.borrow().clone(), node.reshape(condition.value, &[])?);
        let is_alike = |(yes, no): (&Tensor, &Tensor)| {
            (yes.value.sizes, yes.dtype) == (no.value.sizes, no.dtype)
        };
        match (run(true), run(false)) {
            (Ok(yes), Ok(no)) if yes.len() == no.len() && yes.iter().zip(&no).all(is_alike) => {
                let chosen = |(yes, no): (Tensor, Tensor)| {
                    Ok(Tensor {
                        value: node.select(mask, yes.value, no.value)?,
                        inputs: yes.inputs | no.inputs,
                        ..yes
                    })
                };
                return yes.into_iter().zip(no).map(chosen).collect();
            }
            (Err(fatal), _) | (_, Err(fatal))
                if !matches!(fatal, Fault::Consequence | Fault::Unsupported(_)) =>
            {
                return Err(fatal);
            }
            // A branch may be for inputs of other sizes, and so have faults that are none once the other is chosen.
            (Ok(_), Ok(_)) => drop(node.faults.replace(known)),
            _ => {}
        }
    }
    run(truth(
        node,
        condition,
        "its branches give different shapes or one has a fault, and the choice",
    )?)
}

/// Stacks what each iteration gave for each output.
fn stacked(
    node: &Node<'_, '_>,
    each: Vec<Vec<Tensor>>,
    place: impl Fn(usize) -> (i64, bool),
) -> Outcome<Vec<Tensor>> {
    need(!each.is_empty(), "it never runs, so its outputs have no shapes")?;
    let output = |index: usize| {
        let ((axis, reversed), first) = (place(index), each[0][index]);
        let mut parts = Vec::from_iter(each.iter().map(|own| own[index].value));
        if reversed {
            parts.reverse();
        }
        let inputs = each.iter().fold(0, |all, own| all | own[index].inputs);
        Ok(Tensor {
            value: node.stack(&parts, resolve(axis, first.value.sizes.len() + 1)?)?,
            inputs,
            ..first
        })
    };
    (0..each[0].len()).map(output).collect()
}

pub fn repeat(node: &Node<'_, '_>) -> Outcome<Vec<Tensor>> {
    let (body, times) =
        (node.body("body")?, node.optional(0).map(|_| node.scalar::<i64>(0)).transpose()?);
    let (has_condition, mut each) = (node.tensor(1).is_some(), Vec::new());
    let mut carried =
        vec![node.tensor(1).map_or_else(|| node.full(Bool, 1.0, &[]).map(Tensor::from), Ok)?];
    for index in 2..node.arity() {
        carried.push(node.required_tensor(index)?);
    }
    need(has_condition || times.is_some(), "it never ends")?;
    for iteration in 0..times.unwrap_or(i64::MAX) {
        if has_condition && !truth(node, carried[0], "its number of iterations")? {
            break;
        }
        let mut outputs = node.subgraph(
            body,
            node.scope,
            &[&[node.full(I64, iteration as f64, &[])?.into()], &*carried].concat(),
        )?;
        need(outputs.len() >= carried.len(), "its body has too few outputs")?;
        each.push(outputs.split_off(carried.len()));
        carried = outputs;
    }
    let scanned = if node.outputs.len() < carried.len() {
        Vec::new()
    } else {
        stacked(node, each, |_| (0, false))?
    };
    Ok([&carried[1..], &scanned].concat())
}

pub fn scan(node: &Node<'_, '_>) -> Outcome<Vec<Tensor>> {
    need(node.opset >= 9, "it is supported from opset 9")?;
    let (body, mut each) = (node.body("body")?, Vec::new());
    let mut carried: Vec<_> =
        (0..node.arity()).map(|index| node.required_tensor(index)).collect::<Outcome<_>>()?;
    let Some(states) = carried.len().checked_sub(node.positive("num_scan_inputs", None)?) else {
        return unsupported("it has too few inputs");
    };
    let places = |kind: &str| {
        let (axes, directions) = (
            node.ints(&format!("scan_{kind}_axes"))?.unwrap_or_default(),
            node.ints(&format!("scan_{kind}_directions"))?.unwrap_or_default(),
        );
        Outcome::Ok(move |index: usize| {
            (axes.get(index).copied().unwrap_or(0), directions.get(index) == Some(&1))
        })
    };
    let (input_place, output_place) = (places("input")?, places("output")?);
    let placed = |(index, own): (usize, Tensor)| {
        Ok((own, resolve(input_place(index).0, own.value.sizes.len())?, input_place(index).1))
    };
    let sequences: Vec<_> =
        carried.split_off(states).into_iter().enumerate().map(placed).collect::<Outcome<_>>()?;
    let steps = sequences[0].0.value.sizes[sequences[0].1];
    need(
        sequences.iter().all(|(own, axis, _)| own.value.sizes[*axis] == steps),
        "its sequences have different lengths",
    )?;
    for step in 0..steps {
        for &(own, axis, reversed) in &sequences {
            carried.push(Tensor {
                value: node.item(
                    own.value,
                    axis,
                    if reversed { steps - 1 - step } else { step },
                )?,
                ..own
            });
        }
        carried = node.subgraph(body, node.scope, &carried)?;
        need(carried.len() >= states, "its body has too few outputs")?;
        each.push(carried.split_off(states));
    }
    Ok([carried, stacked(node, each, output_place)?].concat())
}
