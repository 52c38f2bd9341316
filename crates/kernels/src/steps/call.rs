//! A step with the places of its operands, as a plan holds it. `#[step]` writes each step's `bind`, which makes one.

use core::marker::PhantomData;
use std::sync::Arc;

use super::source::Source;
use super::{Context, ElementType, MAX_OPERANDS, Operand, Plain, RunError, slice_of};
use crate::layout::indexing::IndexError;

/// A memory that a plan reads or writes, by its number among those of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Input(usize),
    Constant(usize),
    Buffer(usize),
    State(usize),
    /// Those from the first to the last, as one output.
    States(usize, usize),
    /// An optional operand that is left out: no elements.
    Absent,
}

impl Slot {
    pub fn is_state(self) -> bool {
        matches!(self, Self::State(_) | Self::States(..))
    }
}

/// How a step reads an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A slice, from the operand's first element to the end of its slot.
    Slice,
    /// An [`Operand`] with an element for each of the output's, in the same order, so it may be the output itself.
    Aligned,
    /// An [`Operand`] that the step reads through strides of its own.
    Strided,
    /// An [`Operand`] whose first element stands for all.
    Repeated,
}

/// Where an operand lies, and how it is read.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub slot: Slot,
    /// In bytes.
    pub offset: usize,
    pub element: ElementType,
    pub form: Form,
}

/// The place of an operand of type `&[T]`.
#[derive(Clone, Copy, Debug)]
pub struct Slice<T> {
    pub argument: Argument,
    element: PhantomData<T>,
}

/// The place of an operand of type `Operand<T>`.
#[derive(Clone, Copy, Debug)]
pub struct Elements<T> {
    pub argument: Argument,
    element: PhantomData<T>,
}

impl<T: Plain> Slice<T> {
    pub const ABSENT: Self = Self::new(Slot::Absent, 0);

    /// The elements of `slot` from the byte `offset` on.
    pub const fn new(slot: Slot, offset: usize) -> Self {
        let argument = Argument { slot, offset, element: T::TYPE, form: Form::Slice };
        Self { argument, element: PhantomData }
    }

    pub const fn read_as(self, form: Form) -> Elements<T> {
        Elements { argument: Argument { form, ..self.argument }, element: PhantomData }
    }
}

/// An operand during a run.
#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    Bytes(&'a [u8]),
    Repeated(&'a [u8]),
    Output,
}

impl<'a> Given<'a> {
    #[inline(always)]
    pub fn slice<T: Plain>(self) -> &'a [T] {
        let Self::Bytes(bytes) = self else { unreachable!("a slice is given as its bytes") };
        slice_of(bytes)
    }

    #[inline(always)]
    pub fn operand<T: Plain>(self) -> Operand<'a, T> {
        match self {
            Self::Bytes(bytes) => Operand::Slice(slice_of(bytes)),
            Self::Repeated(bytes) => Operand::Scalar(slice_of(bytes)[0]),
            Self::Output => Operand::Output,
        }
    }
}

/// Each of `given` as an operand, and then fillers.
#[inline(always)]
pub fn operands<'a, T: Plain>(given: &[Given<'a>]) -> [Operand<'a, T>; MAX_OPERANDS] {
    core::array::from_fn(|index| given.get(index).map_or(Operand::Output, |own| own.operand()))
}

/// What a step can fail with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Never,
    /// An [`IndexError`].
    Index,
    /// Any [`RunError`].
    Value,
}

/// What a step's `run` returns.
pub trait Outcome {
    const FAILURE: Failure;
    fn result(self) -> Result<(), RunError>;
}

impl Outcome for () {
    const FAILURE: Failure = Failure::Never;

    #[inline]
    fn result(self) -> Result<(), RunError> {
        Ok(())
    }
}

impl Outcome for Result<(), IndexError> {
    const FAILURE: Failure = Failure::Index;

    #[inline]
    fn result(self) -> Result<(), RunError> {
        self.map_err(RunError::Index)
    }
}

impl Outcome for Result<(), RunError> {
    const FAILURE: Failure = Failure::Value;

    #[inline]
    fn result(self) -> Self {
        self
    }
}

/// Runs a step on its operands, its scratch and its part of the output.
pub type Run =
    dyn Fn(Context, &[Given<'_>], &mut [u8], &mut [u8]) -> Result<(), RunError> + Send + Sync;

/// All that a plan knows of a step. The fields from `unit` to `cost` are the options of `#[step]`.
#[derive(Clone)]
pub struct Call {
    /// The step's type.
    pub kind: &'static str,
    /// The step itself, unless it is `host_only`.
    pub source: Option<Arc<dyn Source + Send + Sync>>,
    pub arguments: Vec<Argument>,
    /// Whether `run` takes all its operands as one slice.
    pub is_variadic: bool,
    pub output: ElementType,
    pub scratch_bytes: Option<usize>,
    /// The most that it needs on a microcontroller, from its method of this name or else the other's.
    pub firmware_scratch_bytes: Option<usize>,
    pub failure: Failure,
    /// Threads can share its output in multiples of so many elements. Without it, it runs whole.
    pub unit: Option<usize>,
    /// It can write a part of its output that starts and ends at multiples of so many elements. The default is `unit`.
    pub grain: Option<usize>,
    /// So many elements, a multiple of `unit`, can be computed at a time at full speed, for an epilogue to find in the cache.
    pub block: Option<usize>,
    /// Whether it can read an [aligned](Form::Aligned) operand from its output.
    pub in_place: bool,
    /// About how long it takes for `len` elements, counted in copies of one. That is the default.
    pub cost: Arc<dyn Fn(usize) -> usize + Send + Sync>,
    pub run: Arc<Run>,
    /// A slower step with the same result, which can write over its first operand.
    pub overwriting: Option<Box<Call>>,
    /// A step with the same result, which needs only some lines of its first operand at a time.
    pub banded: Option<Box<super::banded::Banded>>,
}
