//! Tracing a model whose parameters, buffers and random streams are states.

use crate::graph::train::{Kind, Traced, blank};
use crate::graph::{Builder, Graph, passes, trace::capture};
use crate::nn::module::stream::Stream;
use crate::nn::{EntryMut, ForwardContext, Module, visit_mut};
use crate::tensor::trace::{self, StateKey};
use crate::tensor::{Array, RawTensor};
use crate::{DType, DynTensor, Error, Result};

/// What a trace has put a state in the place of.
enum Original {
    /// A parameter or a buffer, which is no state unless it has a key.
    Tensor(RawTensor, Option<StateKey>),
    Stream([u64; 2], StateKey),
}

/// A model with traced tensors in the place of its own. It gets those back when this is dropped, and so on a panic too.
struct Swapped<'a, M: Module> {
    model: &'a mut M,
    originals: Vec<Original>,
    /// One for each state, and with a parameter its leaf.
    kinds: Vec<(Kind, Option<RawTensor>)>,
}

impl<'a, M: Module> Swapped<'a, M> {
    /// Of the buffers, only those of these `keys` are states. The others are constants, which can be folded.
    fn new(model: &'a mut M, keys: &[String]) -> Self {
        let (mut originals, mut kinds, mut streams) = (Vec::new(), Vec::new(), 0);
        let state = |name: &str, initial: &Array| {
            let key = StateKey::new(name.to_owned());
            (trace::state(&key, initial, None).expect("it is being traced"), key)
        };
        trace::begin_training();
        visit_mut(model, |key, entry| match entry {
            EntryMut::Param(param, _) if param.is_tracked() && param.array.len() > 0 => {
                let (traced, key) = state(key, &param.array);
                originals.push(Original::Tensor(
                    std::mem::replace(param, traced.into_leaf()),
                    Some(key),
                ));
                kinds.push((Kind::Parameter(None), Some(param.clone())));
            }
            EntryMut::Param(param, _) => originals.push(Original::Tensor(param.clone(), None)),
            EntryMut::Buffer(buffer, flags) => {
                flags.is_planned = true;
                let (traced, key) =
                    keys.iter().any(|own| own == key).then(|| state(key, &buffer.array)).unzip();
                kinds.extend(key.as_ref().map(|_| (Kind::Buffer, None)));
                let new = traced.unwrap_or_else(|| buffer.clone());
                originals.push(Original::Tensor(std::mem::replace(buffer, new), key));
            }
            EntryMut::Stream(stream) => {
                let (position, name) = (stream.position(), format!("stream{streams}"));
                let (traced, key) = state(&name, &Array::from_vec(vec![0_i64; 2]));
                (*stream, streams) = (Stream::at([position[0], 0]), streams + 1);
                stream.traced = Some(traced);
                originals.push(Original::Stream(position, key));
                kinds.push((Kind::Stream, None));
            }
            _ => {}
        });
        Self { model, originals, kinds }
    }

    /// Gives the states their next values, and returns the keys of the other buffers that have been written.
    fn finish(&mut self) -> Result<Vec<String>> {
        let (mut originals, mut written, mut outcome) = (self.originals.iter(), Vec::new(), Ok(()));
        visit_mut(self.model, |name, entry| {
            let is_swapped =
                matches!(entry, EntryMut::Param(..) | EntryMut::Buffer(..) | EntryMut::Stream(_));
            match (entry, is_swapped.then(|| originals.next()).flatten()) {
                (EntryMut::Buffer(new, _), Some(Original::Tensor(old, key))) => match key {
                    Some(key) => drop(trace::state(key, &old.array, Some(new))),
                    None if new.is_traced() || !new.array.is_same(&old.array) => {
                        written.push(name.to_owned())
                    }
                    None => {}
                },
                (EntryMut::Stream(stream), Some(Original::Stream(_, key))) => {
                    let (now, draws) = (
                        stream.traced.clone().expect("it was swapped"),
                        stream.position()[1].cast_signed(),
                    );
                    match (draws > 0)
                        .then(|| now.add(Array::from_vec(vec![0, draws]).into()))
                        .transpose()
                    {
                        Ok(next) => {
                            drop(next.map(|next| trace::state(key, &next.array, Some(&next))))
                        }
                        Err(error) => outcome = Err(error),
                    }
                }
                _ => {}
            }
        });
        outcome.map(|()| written)
    }
}

impl<M: Module> Drop for Swapped<'_, M> {
    fn drop(&mut self) {
        let mut originals = self.originals.drain(..);
        visit_mut(self.model, |_, mut entry| {
            if let EntryMut::Buffer(_, flags) = &mut entry {
                flags.is_planned = false;
            }
            let is_swapped =
                matches!(entry, EntryMut::Param(..) | EntryMut::Buffer(..) | EntryMut::Stream(_));
            match (entry, is_swapped.then(|| originals.next()).flatten()) {
                (
                    EntryMut::Param(own, _) | EntryMut::Buffer(own, _),
                    Some(Original::Tensor(old, _)),
                ) => *own = old,
                (EntryMut::Stream(own), Some(Original::Stream(position, _))) => {
                    *own = Stream::at(position)
                }
                _ => {}
            }
        });
    }
}

/// What is traced, from the model and the inputs to the outputs. It is given each state's kind and leaf, and may change the kinds.
type Body<'a, M> = &'a mut dyn FnMut(
    &M,
    Vec<RawTensor>,
    &mut [(Kind, Option<RawTensor>)],
) -> Result<Vec<RawTensor>>;

/// The graph of `body` and the kinds of its states, of which the buffers have these `keys`. It also returns the other buffers that `body` writes.
fn traced<M: Module>(
    model: &mut M,
    inputs: &[RawTensor],
    keys: &[String],
    body: Body<'_, M>,
) -> Result<(Graph, Vec<Kind>, Vec<String>)> {
    let mut outcome = Ok(Default::default());
    let captured = capture(inputs.to_vec(), &mut |inputs| {
        let mut swapped = Swapped::new(model, keys);
        let (outputs, written) =
            (body(swapped.model, inputs, &mut swapped.kinds), swapped.finish());
        let kinds = Vec::from_iter(swapped.kinds.drain(..).map(|own| own.0));
        match outputs.and_then(|outputs| Ok((outputs, written?))) {
            Ok((outputs, written)) => {
                outcome = Ok((kinds, written));
                outputs
            }
            Err(error) => {
                outcome = Err(error);
                Vec::new()
            }
        }
    });
    let ((kinds, written), (graph, _)) = (outcome?, captured?);
    if graph.states.len() > kinds.len() {
        return Err(Error::Unplannable {
            op: "State",
            reason: "cannot be part of a training plan; pass its value in with the batch",
        });
    }
    // The graph must not keep the weights alive.
    let mut builder = Builder::default();
    builder.graph = graph;
    for index in 0..kinds.len() {
        let ty = builder.graph.ty(builder.graph.states[index].value);
        builder.graph.states[index].initial = blank(&mut builder, ty)?;
    }
    Ok((passes::simplify(&builder.graph)?, kinds, written))
}

/// The graph of `loss` and its gradients, and the names of the values that it reports.
pub fn step<M: Module>(
    model: &mut M,
    inputs: &[RawTensor],
    loss: &dyn Fn(&M, Vec<RawTensor>) -> RawTensor,
) -> Result<(Traced, Vec<String>)> {
    let (mut keys, mut names) = (Vec::new(), Vec::new());
    let refuse = |reason: &str| Error::op("compile", &[], reason);
    let mut body = |model: &M, inputs, kinds: &mut [(Kind, Option<RawTensor>)]| {
        if kinds.iter().flat_map(|own| &own.1).any(|own| own.dtype() != DType::F32) {
            return Err(refuse("a plan trains only parameters in `f32`"));
        }
        let (own, context) = ForwardContext::collect(|| loss(model, inputs));
        let (total, values) = (own.add(context.loss::<f32>().into_raw())?, context.tensors()?);
        let gradients = total
            .is_tracked()
            .then(|| DynTensor::<f32>::from_raw(total.clone()).backward())
            .transpose()?
            .unwrap_or_default();
        names = values.keys().cloned().collect();
        let mut outputs = Vec::from_iter([total].into_iter().chain(values.into_values()));
        for (kind, leaf) in kinds {
            if let Some(gradient) = leaf.as_ref().and_then(|leaf| gradients.of(leaf)) {
                *kind = Kind::Parameter(Some(outputs.len()));
                outputs.push(gradient.clone());
            }
        }
        if outputs.len() == 1 + names.len() {
            return Err(refuse(
                "none of the model's parameters has a gradient; are all frozen, or was the loss computed with another model?",
            ));
        }
        Ok(outputs)
    };
    // Only a run shows which buffers it writes.
    let (graph, kinds) = loop {
        match traced(model, inputs, &keys, &mut body)? {
            (graph, kinds, written) if written.is_empty() => break (graph, kinds),
            (.., written) => keys.extend(written),
        }
    };
    Ok((Traced { graph, values: names.len(), kinds }, names))
}

/// The graph of `function`, which reads the states of `step` and changes none.
pub fn prediction<M: Module>(
    model: &mut M,
    inputs: &[RawTensor],
    step: &Traced,
    function: &mut dyn FnMut(&M, Vec<RawTensor>) -> Vec<RawTensor>,
) -> Result<Graph> {
    let states = step.graph.states.iter().zip(&step.kinds);
    let keys = Vec::from_iter(
        states.filter(|own| matches!(own.1, Kind::Buffer)).map(|own| own.0.name.clone()),
    );
    let (graph, _, written) =
        traced(model, inputs, &keys, &mut |model, inputs, _| Ok(function(model, inputs)))?;
    if !written.is_empty() || graph.states.iter().any(|own| own.next != own.value) {
        return Err(Error::Unplannable {
            op: "with_prediction",
            reason: "changes the model, which only a step of training may",
        });
    }
    Ok(graph)
}
