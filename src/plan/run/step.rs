//! Runs one step of a program. On one thread, a planned step allocates nothing and takes no lock.

use std::ops::Range;

use super::bands::in_bands;
use crate::Result;
use crate::plan::program::{Program, Step, Work};
use crate::plan::weights::{copy_out, load};
use crate::runtime::call::{Argument, Call, Form, Given, Slot};
use crate::runtime::{Context, MAX_OPERANDS, Rest, RunError, split};
use crate::tensor::{Axes, Team, threads};

/// The bytes of each of the model's inputs.
pub type Inputs<'a> = &'a (dyn Fn(usize) -> &'a [u8] + Sync);

/// The least share of a step that is worth a thread which is already waiting.
const COST_PER_THREAD: usize = 12_000;

/// All that a step can read.
pub(super) struct Memories<'a> {
    program: &'a Program,
    inputs: Inputs<'a>,
    arena: Rest<'a>,
    state: Rest<'a>,
}

impl<'a> Memories<'a> {
    #[inline]
    fn whole(&self, slot: Slot) -> &'a [u8] {
        match slot {
            Slot::Input(input) => (self.inputs)(input),
            Slot::Constant(constant) => &self.program.constants[constant],
            Slot::Buffer(_) => self.arena.get(self.program.range(slot)),
            Slot::State(_) | Slot::States(..) => self.state.get(self.program.range(slot)),
            Slot::Absent => &[],
        }
    }

    #[inline]
    fn bytes(&self, argument: &Argument) -> &'a [u8] {
        &self.whole(argument.slot)[argument.offset..]
    }

    /// The operands of `step`, of which the first may be given.
    #[inline]
    fn resolve<'b>(
        &self,
        step: &Step,
        first: Option<&'b [u8]>,
        given: &mut [Given<'b>; MAX_OPERANDS],
    ) where
        'a: 'b,
    {
        for (index, (given, argument)) in given.iter_mut().zip(&step.arguments).enumerate() {
            *given = match (argument.form, first) {
                (_, Some(first)) if index == 0 => Given::Bytes(first),
                (Form::Aligned, _) if argument.slot == step.out => Given::Output,
                (Form::Repeated, _) => Given::Repeated(self.bytes(argument)),
                _ => Given::Bytes(self.bytes(argument)),
            };
        }
    }

    /// Runs `call` on the operands of `step`. If that has an epilogue, they take turns on blocks of `out`.
    #[inline]
    pub(super) fn run(
        &self,
        (step, call): (&Step, &Call),
        first: Option<&[u8]>,
        mut context: Context,
        scratch: &mut [u8],
        mut rest: &mut [u8],
    ) -> Result<(), RunError> {
        let mut given = [Given::Output; MAX_OPERANDS];
        self.resolve(step, first, &mut given);
        let given = &given[..step.arguments.len()];
        let Some(epilogue) = step.epilogue.as_deref() else {
            return (call.run)(context, given, scratch, rest);
        };
        let (mut operands, then) =
            ([Given::Output; MAX_OPERANDS], epilogue.call().expect("an epilogue is planned"));
        self.resolve(epilogue, None, &mut operands);
        let block = call.block.map_or(usize::MAX, |block| block.saturating_mul(call.output.size));
        while !rest.is_empty() {
            // A short last block would read the weights once more for little.
            let len =
                if rest.len() <= block.saturating_add(block / 2) { rest.len() } else { block };
            let out = rest.split_off_mut(..len).unwrap_or_default();
            (call.run)(context, given, scratch, out)?;
            (then.run)(context, &operands[..epilogue.arguments.len()], scratch, out)?;
            context.start += len / call.output.size;
        }
        Ok(())
    }
}

pub fn execute<'a>(
    program: &'a Program,
    step: &'a Step,
    (inputs, length): (Inputs<'a>, usize),
    [arena, state, scratch]: [&'a mut [u8]; 3],
    team: Option<&'a Team>,
) -> Result<()> {
    let (out, arena, state) = if step.out.is_state() {
        let (out, rest) = split::<u8>(state, program.range(step.out));
        (out, Rest::all(arena), rest)
    } else {
        let (out, rest) = split::<u8>(arena, program.range(step.out));
        (out, rest, Rest::all(state))
    };
    let is_integer = step.about.weights.is_some() && !step.ty.dtype.is_float();
    let level = if is_integer { program.integer_level } else { program.target.level() };
    let (memories, context) = (
        Memories { program, inputs, arena, state },
        Context { level, start: 0, length, compact: false },
    );
    if step.guard.is_some_and(|own| (memories.whole(own.slot)[own.offset] != 0) != own.holds) {
        return Ok(());
    }
    let call = match &step.work {
        Work::Kernel(call) => call,
        Work::Eager { op, operands, output } => {
            let operands = operands
                .iter()
                .zip(&step.arguments)
                .map(|(&ty, own)| load(ty, memories.bytes(own)));
            let result = &op.eval(&operands.collect::<Result<Vec<_>>>()?)?[*output];
            copy_out(result, &Axes::in_order(step.ty.sizes.len()), out);
            return Ok(());
        }
    };
    let run = |context: Context, scratch: &mut [u8], out: &mut [u8]| match &step.bands {
        None => memories.run((step, call), None, context, scratch, out),
        Some(bands) => in_bands((step, bands), &memories, context, scratch, out),
    };
    let (size, total) = (call.output.size, step.ty.len());
    let mut share = |part: Range<usize>| {
        let (context, out) = (
            Context { start: part.start, ..context },
            &mut out[part.start * size..part.end * size],
        );
        let threads =
            team.map_or(1, |team| team.size().min(step.cost_of(part.len()) / COST_PER_THREAD));
        let (Some(team), Some(unit), 2..) = (team, call.unit, threads) else {
            return run(context, scratch, out);
        };
        // One part each, so that a thread mostly reads what it wrote in the step before.
        let len = part.len().div_ceil(unit).div_ceil(threads) * unit;
        let mut scratch = scratch.chunks_mut(step.scratch_bytes().max(1));
        let parts = out.chunks_mut(len * size).enumerate();
        let parts = parts.map(|(index, out)| (index, scratch.next().unwrap_or_default(), out));
        team.run(&threads::queue(parts, |(index, scratch, out)| {
            run(Context { start: part.start + index * len, ..context }, scratch, out)
                .expect("a step that can fail runs whole");
        }));
        Ok(())
    };
    Ok(match step.prefix {
        None => share(0..total),
        Some(prefix) => prefix.parts(length, total).try_for_each(share),
    }?)
}
