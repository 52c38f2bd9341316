//! A model as steps over buffers: what is run, and what is emitted.

use std::ops::Range;
use std::sync::Arc;

use super::weights::Bytes;
use crate::DType;
use crate::graph::quantize::WeightFormat;
use crate::graph::quantize::params::QuantType;
use crate::graph::time::Extent;
use crate::graph::{Op, TensorType};
use crate::runtime::Prefix;
use crate::runtime::call::{Argument, Call, Failure, Slot};
use crate::simd::Level;
use crate::tensor::{Array, Axes};

pub struct Program {
    pub inputs: Vec<TensorType>,
    /// If the inputs lie in the arena, the buffer of each.
    pub input_buffers: Vec<usize>,
    pub outputs: Vec<Output>,
    pub states: Vec<State>,
    pub steps: Vec<Step>,
    pub buffers: Vec<Buffer>,
    pub constants: Vec<Arc<Bytes>>,
    pub arena_bytes: usize,
    pub target: Target,
    /// The instructions of the steps that write integers with weights. All give the same bits.
    pub integer_level: Level,
    /// Whether it has quantized tensors, which have no room for a NaN or an infinity.
    pub is_quantized: bool,
    pub lengths: Option<Lengths>,
}

/// What depends on the length that each run is given.
pub struct Lengths {
    /// The least and the greatest.
    pub range: [usize; 2],
    /// The axes that follow it, of each input and of each output. An input has at most one.
    pub axes: [Vec<Axes>; 2],
    pub outputs: Vec<Vec<Extent>>,
}

/// What a program is for.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This CPU: weights are packed for it, and some steps trade memory for speed.
    Host(Level),
    /// Any CPU, as emitted code.
    Portable(Firmware),
}

/// What a user has asked of emitted code.
#[derive(Clone, Copy, Debug)]
pub struct Firmware {
    /// Whether flash counts for more than time.
    pub compact: bool,
    pub inputs_in_arena: bool,
    /// Whether the weights can be replaced.
    pub replaceable: bool,
    /// No time is spent on an arena under this.
    pub enough_bytes: usize,
}

impl Target {
    pub const PORTABLE: Self = Self::Portable(Firmware {
        compact: false,
        inputs_in_arena: false,
        replaceable: false,
        enough_bytes: 0,
    });

    pub fn level(self) -> Level {
        match self {
            Self::Host(level) => level,
            Self::Portable(_) => Level::best(),
        }
    }
}

/// It is dense in row-major order, from the byte `offset` of its buffer on.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    pub ty: TensorType,
    pub buffer: usize,
    pub offset: usize,
}

/// It is dense in row-major order, in a memory apart from the arena.
#[derive(Clone, Debug)]
pub struct State {
    pub initial: Array,
    pub range: Range<usize>,
    /// If the model's `f32` state is kept in integers.
    pub quant: Option<QuantType>,
}

impl State {
    /// Its type in the model.
    pub fn ty(&self) -> TensorType {
        let own = TensorType::of(&self.initial);
        if self.quant.is_some() { own.with_dtype(DType::F32) } else { own }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub bytes: usize,
    /// Where it lies in the arena, once it has been placed.
    pub offset: usize,
}

#[derive(Clone)]
pub struct Step {
    pub work: Work,
    pub arguments: Vec<Argument>,
    /// The buffer or the state that it writes.
    pub out: Slot,
    pub ty: TensorType,
    /// What it can fail with. Constant indices were checked when it was made.
    pub failure: Failure,
    /// An elementwise step that works in place on this one's output, while that is still in the cache.
    pub epilogue: Option<Box<Step>>,
    /// The layers that make its first operand, a few lines at a time.
    pub bands: Option<Bands>,
    /// When it is needed, unless that is always.
    pub guard: Option<Guard>,
    pub about: About,
    /// If a short run needs only a part of its output.
    pub prefix: Option<Prefix>,
}

/// Whether the truth value at the byte `offset` of `slot` is `holds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub slot: Slot,
    pub offset: usize,
    pub holds: bool,
}

#[derive(Clone)]
pub struct Bands {
    /// Each but the first reads the one before.
    pub producers: Vec<Producer>,
    /// The lines that the step itself writes at a time.
    pub lines: usize,
}

#[derive(Clone)]
pub struct Producer {
    pub step: Step,
    /// The scratch that holds its lines.
    pub bytes: usize,
}

#[derive(Clone)]
pub enum Work {
    Kernel(Call),
    /// An op with no step, and which of its outputs this is. Its operands and its output are row-major.
    Eager {
        op: Op,
        operands: Vec<TensorType>,
        output: usize,
    },
}

/// What a step does, for the summary and for later passes.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub name: String,
    pub inputs: Vec<Axes>,
    pub multiply_adds: usize,
    pub weights: Option<WeightFormat>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// A convolution or product in `f32`, which can take an epilogue.
    Layer,
    /// It can be an epilogue.
    Elementwise,
    /// It copies the whole of this buffer, as it lies, to a state.
    Update(usize),
    /// It changes only items of a cache that do not count yet.
    Append,
    /// It gives the whole of its second operand if this holds, and else of its third.
    Choice(Guard),
    #[default]
    Other,
}

impl Step {
    pub fn call(&self) -> Option<&Call> {
        if let Work::Kernel(call) = &self.work { Some(call) } else { None }
    }

    pub fn producers(&self) -> &[Producer] {
        self.bands.as_ref().map_or(&[], |own| &own.producers)
    }

    /// Its producers and then itself, each with its epilogue.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let layers = self.producers().iter().map(|own| &own.step).chain([self]);
        layers.flat_map(|own| [own].into_iter().chain(own.epilogue.as_deref()))
    }

    /// What each thread that runs it needs for itself: whole cache lines, which threads then do not share.
    pub fn scratch_bytes(&self) -> usize {
        let most = self.parts().filter_map(|part| part.call()?.scratch_bytes).max().unwrap_or(0);
        let lines = self.producers().iter().map(|own| own.bytes).sum();
        most.saturating_add(lines).checked_next_multiple_of(64).unwrap_or(usize::MAX)
    }

    /// No microcontroller needs more scratch for it.
    pub fn firmware_scratch_bytes(&self) -> usize {
        self.parts().filter_map(|part| part.call()?.firmware_scratch_bytes).max().unwrap_or(0)
    }

    /// About how long it takes, in copies of one element.
    pub fn cost(&self) -> usize {
        self.cost_of(self.ty.len())
    }

    /// The same for `len` elements of its output.
    pub fn cost_of(&self, len: usize) -> usize {
        let share = |part: &Self| match self.bands {
            Some(_) => (part.ty.len() as u128 * len as u128 / self.ty.len() as u128) as usize,
            None => len,
        };
        let costs = self.parts().filter_map(|part| Some((part.call()?.cost)(share(part))));
        costs.fold(0, usize::saturating_add)
    }
}

impl Program {
    /// Puts the steps in this `order`, which has the number of each once.
    pub fn reorder(&mut self, order: impl IntoIterator<Item = usize>) {
        let mut steps = Vec::from_iter(std::mem::take(&mut self.steps).into_iter().map(Some));
        self.steps = order.into_iter().filter_map(|step| steps[step].take()).collect();
    }

    pub fn scratch_bytes(&self) -> usize {
        self.steps.iter().map(Step::scratch_bytes).max().unwrap_or(0)
    }

    pub fn state_bytes(&self) -> usize {
        self.states.last().map_or(0, |state| state.range.end)
    }

    /// Where a buffer is in the arena, or a state in its memory.
    #[inline]
    pub fn range(&self, slot: Slot) -> Range<usize> {
        match slot {
            Slot::Buffer(buffer) => {
                let Buffer { bytes, offset } = self.buffers[buffer];
                offset..offset + bytes
            }
            Slot::State(state) => self.states[state].range.clone(),
            Slot::States(first, last) => {
                self.states[first].range.start..self.states[last].range.end
            }
            _ => unreachable!("only buffers and states are written"),
        }
    }

    /// The bytes of the arena that hold `output`.
    pub fn output_range(&self, output: &Output) -> Range<usize> {
        let start = self.buffers[output.buffer].offset + output.offset;
        start..start + output.ty.bytes()
    }

    /// For each buffer, the steps from its first write to its last read; `None` if it is unused.
    /// The outputs are read by a step after the last.
    pub fn lifetimes(&self) -> Vec<Option<Range<usize>>> {
        let mut lifetimes: Vec<Option<Range<usize>>> = vec![None; self.buffers.len()];
        let mut touch = |slot: Slot, time: usize| {
            if let Slot::Buffer(buffer) = slot {
                lifetimes[buffer].get_or_insert(time..time).end = time + 1;
            }
        };
        self.input_buffers.iter().for_each(|&own| touch(Slot::Buffer(own), 0));
        for (time, step) in self.steps.iter().enumerate() {
            step.parts().flat_map(|part| &part.arguments).for_each(|own| touch(own.slot, time));
            step.guard.iter().for_each(|own| touch(own.slot, time));
            touch(step.out, time);
        }
        self.outputs.iter().for_each(|own| touch(Slot::Buffer(own.buffer), self.steps.len()));
        lifetimes
    }
}
