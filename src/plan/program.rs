//! A model as steps over buffers: what is run, and what is emitted.

use std::ops::Range;
use std::sync::Arc;

use super::bytes::Bytes;
use crate::DType;
use crate::kernels::conv::winograd::Winograd;
use crate::kernels::gemm::chain::{self, Link};
use crate::runtime::*;
use crate::simd::Level;
use crate::tensor::{Axes, Op};

#[derive(Debug)]
pub struct Program {
    pub inputs: Vec<Port>,
    /// Each is dense in row-major order, in the arena.
    pub outputs: Vec<(Port, Argument)>,
    pub steps: Vec<Step>,
    pub buffers: Vec<Buffer>,
    pub constants: Vec<Bytes>,
    pub arena_bytes: usize,
    pub target: Target,
}

/// What a program is for.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This CPU: weights are packed for it, and some steps trade memory for speed.
    Host(Level),
    /// Any CPU, as emitted code.
    Portable,
}

impl Target {
    pub fn level(self) -> Level {
        match self {
            Self::Host(level) => level,
            Self::Portable => Level::best(),
        }
    }
}

/// The shape and element type of a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Port {
    pub sizes: Axes,
    pub dtype: DType,
}

impl Port {
    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.size()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub bytes: usize,
    /// Where it lies in the arena, once it has been placed.
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Input(usize),
    Constant(usize),
    Buffer(usize),
    /// An optional argument that is left out: no elements.
    Absent,
}

/// How a kernel reads an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A slice, from the argument's first element to the end of its slot.
    Slice,
    /// One element for each of the output's, in the same order, so it may be the output itself.
    Aligned,
    /// The first element stands for all.
    Repeated,
}

#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub slot: Slot,
    /// In bytes.
    pub offset: usize,
    pub dtype: DType,
    pub form: Form,
}

#[derive(Debug)]
pub struct Step {
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    /// The buffer that it writes.
    pub out: usize,
    pub port: Port,
    /// What the summary says of it.
    pub name: String,
    pub input_sizes: Vec<Axes>,
    pub multiply_adds: usize,
}

/// Passes the name of each planned step, with its fields, to the macro `$then`.
macro_rules! kernels {
    ($then:ident) => {
        $then! {
            Product { rows depth columns groups group_step packed pooled clip }
            VectorProduct { depth columns band clip }
            Pack { starts rows columns row_step column_step }
            BatchedProduct { starts rows depth columns }
            Depthwise { geometry channels clip }
            Spread { geometry channels groups clip }
            DepthwiseSpread { geometry channels clip }
            MaxPool { geometry channels }
            AvgPool { geometry channels divisor }
            Winners { geometry channels }
            AdaptiveWinners { regions channels }
            FractionalWinners { regions kernel axes }
            Pick { channels full pooled }
            Unpool { channels full pooled }
            Pad { frame }
            Resample { inputs outputs inner }
            Unfold { geometry reversed }
            GridSample { sampler points }
            Map { function }
            Combine { function }
            Compare { comparison }
            Cast {}
            Affine { channels }
            Reduce { fold len inner }
            Locate { fold len inner }
            Softmax { log len }
            Gather { from block start row }
            IndexSelect { lookup }
            Take { lookup }
            Scatter { lookup len }
            ScatterAdd { lookup len }
            Choose {}
            Check { op reason }
            Scan { running reversed len inner }
            Sort { descending keep len }
            Pairs { measure rows others depth }
            Part { imaginary }
            FromParts {}
            RowNorm { len centred }
            Sequences { cell steps hidden }
            Attention { stacks causal }
            ByteProduct { rows depth columns groups group_step pooled clip }
            ByteVectorProduct { depth columns clip }
            ByteSequences { layer }
            Quantize { coding }
            Dequantize { coding }
            Table {}
            Int8Linear { rows depth columns rescale }
            Int8Conv { geometry inputs outputs groups zero rescale }
            Int8Depthwise { geometry channels zero rescale }
            Int8MaxPool { geometry channels }
            Int8AvgPool { geometry channels zero mean }
            Int8Add { weights offset }
            Int8Softmax { len }
        }
    };
}
pub(super) use kernels;

macro_rules! kernel_enum {
    ($($name:ident $fields:tt)*) => {
        #[derive(Clone, Debug)]
        #[expect(clippy::large_enum_variant, reason = "a plan has few steps, and reads them in place")]
        pub enum Kernel {
            $($name($name),)*
            /// Only for a host. Its arguments are those of a product, with the plain weights after the transformed.
            Winograd(Winograd, Clip),
            /// Only for a host. Its arguments are the input, and all the layers' weights.
            Chain(Vec<Link>),
            /// An op with no planned step. Its arguments and its output are row-major.
            Eager(Arc<dyn Op>),
        }

        $(impl From<$name> for Kernel {
            fn from(step: $name) -> Self {
                Self::$name(step)
            }
        })*
    };
}
kernels!(kernel_enum);

impl Kernel {
    /// Whether it returns an error for an index that is out of range.
    pub fn checks_indices(&self) -> bool {
        matches!(
            self,
            Self::IndexSelect(_)
                | Self::Take(_)
                | Self::Scatter(_)
                | Self::ScatterAdd(_)
                | Self::Unpool(_)
        )
    }

    /// The scratch that it takes as an argument, if it does so in emitted code too.
    pub fn scratch_bytes(&self) -> Option<usize> {
        match self {
            Self::ByteProduct(step) => Some(step.scratch_bytes()),
            Self::Int8Linear(step) => Some(step.scratch_bytes()),
            Self::Int8Conv(step) => Some(step.scratch_bytes()),
            Self::Int8Depthwise(step) => Some(step.scratch_bytes()),
            _ => None,
        }
    }

    pub fn has_int8_weights(&self) -> bool {
        use Kernel::*;
        matches!(
            self,
            ByteProduct(_)
                | ByteVectorProduct(_)
                | ByteSequences(_)
                | Int8Linear(_)
                | Int8Conv(_)
                | Int8Depthwise(_)
        )
    }

    /// Whether it can read an [aligned](Form::Aligned) operand from its output.
    pub fn works_in_place(&self) -> bool {
        !matches!(self, Self::Compare(_) | Self::Choose(_))
    }
}

impl Step {
    /// The numbers that each thread which runs it needs for itself.
    pub fn scratch_len(&self) -> usize {
        match &self.kernel {
            Kernel::Winograd(own, _) => own.scratch_len(self.port.sizes[0]),
            Kernel::Chain(links) => chain::scratch_len(links),
            // In whole cache lines, which threads then do not share.
            other => other.scratch_bytes().unwrap_or(0).next_multiple_of(64) / size_of::<f32>(),
        }
    }

    /// Whether it may return an error. Constant indices were checked when the plan was compiled.
    pub fn can_fail(&self) -> bool {
        matches!(self.kernel, Kernel::Check(_))
            || (self.kernel.checks_indices()
                && !matches!(self.arguments[1].slot, Slot::Constant(_)))
    }
}

impl Program {
    pub fn new(inputs: Vec<Port>, target: Target) -> Self {
        let (outputs, steps, buffers, constants) = Default::default();
        Self { inputs, outputs, steps, buffers, constants, arena_bytes: 0, target }
    }

    pub fn scratch_bytes(&self) -> usize {
        self.steps.iter().map(Step::scratch_len).max().unwrap_or(0) * size_of::<f32>()
    }

    pub fn range(&self, buffer: usize) -> Range<usize> {
        let Buffer { bytes, offset } = self.buffers[buffer];
        offset..offset + bytes
    }

    /// The bytes of the arena that hold output `index`.
    pub fn output_range(&self, index: usize) -> Range<usize> {
        let (port, Argument { slot: Slot::Buffer(buffer), offset, .. }) = self.outputs[index]
        else {
            unreachable!("outputs are in the arena")
        };
        let start = self.buffers[buffer].offset + offset;
        start..start + port.bytes()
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
        for (time, step) in self.steps.iter().enumerate() {
            step.arguments.iter().for_each(|argument| touch(argument.slot, time));
            touch(Slot::Buffer(step.out), time);
        }
        self.outputs.iter().for_each(|(_, argument)| touch(argument.slot, self.steps.len()));
        lifetimes
    }
}
