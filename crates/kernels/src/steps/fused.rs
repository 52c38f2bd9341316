//! Several elementwise ops as one step, which keeps what lies between them in the cache.

use shapewise_macros::{Source, step};

use super::{Binary, Comparison, Context, List, MAX_OPERANDS, Operand, StridedIndex, Unary};
use crate::elementwise::{Kernel, select_kernel};
use crate::layout::copy::gather;
use crate::simd::zip;

/// The elements of a register. A microcontroller has no cache to suit, and little memory.
const BLOCK: usize = if cfg!(target_os = "none") { 32 } else { 1024 };

/// What an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Operand(u8),
    Register(u8),
    Number(f32),
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(
    not(feature = "std"),
    expect(dead_code, reason = "only `source` reads the functions' names")
)]
enum Function {
    Unary(Unary, Kernel<f32, 1>, [Input; 1]),
    Binary(Binary, Kernel<f32, 2>, [Input; 2]),
    Compare(Comparison, Kernel<f32, 2>, [Input; 2]),
    Select(Kernel<f32, 3>, [Input; 3]),
}

/// One op, and the register that it writes. It points at its kernel, so that emitted code links no other.
#[derive(Clone, Copy, Debug)]
pub struct Instruction(Function, u8);

impl Instruction {
    #[cfg_attr(feature = "std", inline(never))]
    #[cfg_attr(not(feature = "std"), inline(always))]
    pub const fn unary(function: Unary, inputs: [Input; 1], register: u8) -> Self {
        Self(Function::Unary(function, function.kernel(), inputs), register)
    }

    #[cfg_attr(feature = "std", inline(never))]
    #[cfg_attr(not(feature = "std"), inline(always))]
    pub const fn binary(function: Binary, inputs: [Input; 2], register: u8) -> Self {
        Self(Function::Binary(function, function.kernel(), inputs), register)
    }

    /// Writes 1 where the comparison holds, and 0 elsewhere.
    #[cfg_attr(feature = "std", inline(never))]
    #[cfg_attr(not(feature = "std"), inline(always))]
    pub const fn compare(comparison: Comparison, inputs: [Input; 2], register: u8) -> Self {
        Self(Function::Compare(comparison, comparison.kernel(), inputs), register)
    }

    /// Writes the second input where the first is not 0, and else the third.
    #[cfg_attr(feature = "std", inline(never))]
    #[cfg_attr(not(feature = "std"), inline(always))]
    pub const fn select(inputs: [Input; 3], register: u8) -> Self {
        Self(Function::Select(select_kernel(), inputs), register)
    }

    #[inline(always)]
    fn run<'a>(&self, context: Context, read: impl Fn(Input) -> Operand<'a, f32>, out: &mut [f32]) {
        match self.0 {
            Function::Unary(_, kernel, inputs) => zip(context.level, inputs.map(read), out, kernel),
            Function::Binary(_, kernel, inputs) | Function::Compare(_, kernel, inputs) => {
                zip(context.level, inputs.map(read), out, kernel);
            }
            Function::Select(kernel, inputs) => zip(context.level, inputs.map(read), out, kernel),
        }
    }
}

/// An operand that is not laid out as the output is: a chunk of a tensor, say, or a broadcast one.
#[derive(Clone, Copy, Debug, Source)]
pub struct StridedOperand {
    pub operand: usize,
    pub index: StridedIndex,
}

/// Runs its instructions on one block after another. The last writes the output, whatever its register.
#[derive(Clone, Debug, Source)]
pub struct Elementwise {
    pub instructions: List<Instruction>,
    pub strided: List<StridedOperand>,
    /// Those that the instructions write, and then one for each strided operand.
    pub registers: usize,
    /// No block crosses a multiple of this, so that it can read long rows where they lie.
    pub row: usize,
}

#[step(unit = super::LINES, cost = len.saturating_mul(self.instructions.len()), in_place)]
impl Elementwise {
    const fn block(&self) -> usize {
        if self.row < BLOCK { self.row } else { BLOCK }
    }

    pub const fn scratch_bytes(&self) -> usize {
        self.registers * self.block() * size_of::<f32>()
    }

    pub fn run(
        &self,
        context: Context,
        operands: &[Operand<'_, f32>],
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let Some((last, earlier)) = self.instructions.split_last() else { return };
        let (block, mut start, mut rest) = (self.block(), context.start, out);
        let scratch = super::slice_of_mut(&mut scratch[..self.scratch_bytes()]);
        let (registers, copies) =
            scratch.split_at_mut((self.registers - self.strided.len()) * block);
        while !rest.is_empty() {
            let len = block.min(rest.len()).min(self.row - start % self.row);
            let out = rest.split_off_mut(..len).unwrap_or_default();
            let mut given = [Operand::Output; MAX_OPERANDS];
            for (given, &operand) in given.iter_mut().zip(operands) {
                *given = match operand {
                    Operand::Slice(values) => Operand::Slice(values.get(start..).unwrap_or(&[])),
                    other => other,
                };
            }
            for (own, copy) in self.strided.iter().zip(copies.chunks_exact_mut(block)) {
                if let Operand::Slice(values) = operands[own.operand] {
                    given[own.operand] = strided(values, &own.index, start, &mut copy[..len]);
                }
            }
            for instruction in earlier {
                let own = usize::from(instruction.1);
                let (before, others) = registers.split_at_mut(own * block);
                let (target, after) = others.split_at_mut(block);
                let read = |input| match input {
                    Input::Number(number) => Operand::Scalar(number),
                    Input::Operand(index) => match given[usize::from(index)] {
                        Operand::Output => Operand::Slice(&*out),
                        other => other,
                    },
                    Input::Register(index) => match usize::from(index) {
                        index if index < own => Operand::Slice(&before[index * block..]),
                        index if index > own => Operand::Slice(&after[(index - own - 1) * block..]),
                        _ => Operand::Output,
                    },
                };
                instruction.run(context, read, &mut target[..len]);
            }
            let read = |input| match input {
                Input::Number(number) => Operand::Scalar(number),
                Input::Operand(index) => given[usize::from(index)],
                Input::Register(index) => Operand::Slice(&registers[usize::from(index) * block..]),
            };
            last.run(context, read, out);
            start += len;
        }
    }
}

/// As many elements as `copy` has, from the position `start` on. They are copied only if they lie apart.
#[inline(always)]
fn strided<'a>(
    values: &'a [f32],
    index: &StridedIndex,
    start: usize,
    copy: &'a mut [f32],
) -> Operand<'a, f32> {
    let (offset, run) = index.at(start).run(copy.len());
    match index.step() {
        0 if run == copy.len() => Operand::Scalar(values[offset]),
        1 if run == copy.len() => Operand::Slice(&values[offset..]),
        _ => {
            gather(values, index, start, copy);
            Operand::Slice(copy)
        }
    }
}

#[cfg(feature = "std")]
mod source {
    use super::{Function, Input, Instruction};
    use crate::steps::source::Source;

    impl Source for Input {
        fn source(&self) -> String {
            match self {
                Self::Number(number) => format!("rt::Input::Number({})", number.source()),
                other => format!("rt::Input::{other:?}"),
            }
        }
    }

    impl Source for Instruction {
        fn source(&self) -> String {
            let (name, arguments) = match self.0 {
                Function::Unary(own, _, inputs) => ("unary", vec![own.source(), inputs.source()]),
                Function::Binary(own, _, inputs) => ("binary", vec![own.source(), inputs.source()]),
                Function::Compare(own, _, inputs) => {
                    ("compare", vec![own.source(), inputs.source()])
                }
                Function::Select(_, inputs) => ("select", vec![inputs.source()]),
            };
            format!("rt::Instruction::{name}({}, {})", arguments.join(", "), self.1)
        }
    }
}

#[cfg(all(test, feature = "std"))]
mod tests {
    use super::*;
    use crate::testing::for_all;

    #[test]
    fn matches_plain_loops() {
        for_all(60, |case| {
            let rows = case.size(1, 5);
            let columns = [case.size(1, 40), case.size(900, 1200)][case.size(0, 1)];
            let len = rows * columns;
            let (wide, by_row, old) = (case.values(2 * len), case.values(rows), case.values(len));
            let [a, b, c] = [0, 1, 2].map(Input::Operand);
            let [first, second] = [0, 1].map(Input::Register);
            use Comparison::*;
            let comparison = [Eq, Ne, Lt, Le, Gt, Ge][case.size(0, 5)];
            let instructions = vec![
                Instruction::binary(Binary::Mul, [a, c], 1),
                Instruction::unary(Unary::Relu, [b], 0),
                Instruction::compare(comparison, [first, Input::Number(0.0)], 0),
                Instruction::select([first, second, Input::Number(2.0)], 0),
                Instruction::binary(Binary::Sub, [first, c], 0),
            ];
            let strided =
                [(0, [(rows, 2 * columns), (columns, 1)]), (1, [(rows, 1), (columns, 0)])].map(
                    |(operand, loops)| StridedOperand { operand, index: StridedIndex::new(&loops) },
                );
            let step = Elementwise {
                instructions: instructions.into(),
                strided: strided.to_vec().into(),
                registers: 4,
                row: [len, columns][case.size(0, 1)],
            };
            let plain = |at: usize| {
                let (a, b) =
                    (wide[at / columns * 2 * columns + at % columns], by_row[at / columns]);
                let holds = match comparison {
                    Eq | Le => b <= 0.0,
                    Ne | Gt => b > 0.0,
                    other => other == Ge,
                };
                f64::from(if holds { a * old[at] } else { 2.0 } - old[at])
            };
            let (start, mut out) = (case.size(0, len - 1), old.clone());
            step.run(
                Context { level: case.level, start, length: 0, compact: false },
                &[Operand::Slice(&wide), Operand::Slice(&by_row), Operand::Output],
                bytemuck::cast_slice_mut(&mut vec![f32::NAN; step.scratch_bytes() / 4]),
                &mut out[start..],
            );
            case.assert_close(&out[start..], &(start..len).map(plain).collect::<Vec<_>>());
        });
    }
}
