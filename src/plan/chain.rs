//! Joins small linear layers on one sample into one step.

use super::program::{Argument, Kernel, Program, Slot, Step};
use crate::Result;
use crate::kernels::gemm::chain::Link;
use crate::runtime::{VectorProduct, values_of};

/// A larger layer takes so long that its call does not count, and threads may share it.
pub const MOST_WEIGHTS: usize = 1 << 14;

fn link(step: &Step) -> Option<Link> {
    let Kernel::VectorProduct(VectorProduct { depth, columns, clip, .. }) = step.kernel else {
        return None;
    };
    (depth * columns <= MOST_WEIGHTS && step.arguments[3].slot == Slot::Absent).then_some(Link {
        depth,
        columns,
        clip,
    })
}

pub fn chain(program: &mut Program) -> Result<()> {
    let lifetimes = program.lifetimes();
    let mut chains: Vec<Vec<Step>> = Vec::new();
    for (time, step) in std::mem::take(&mut program.steps).into_iter().enumerate() {
        let feeds = |last: &Step| {
            let is_only_reader =
                lifetimes[last.out].as_ref().is_some_and(|life| life.end == time + 1);
            let reads_all =
                step.arguments[0].slot == Slot::Buffer(last.out) && step.arguments[0].offset == 0;
            link(last).is_some() && link(&step).is_some() && is_only_reader && reads_all
        };
        match chains.last_mut() {
            Some(steps) if steps.last().is_some_and(feeds) => steps.push(step),
            _ => chains.push(vec![step]),
        }
    }
    for mut steps in chains {
        let step = match steps.iter().map(link).collect() {
            Some(links) => joined(program, links, steps)?,
            None => steps.remove(0),
        };
        program.steps.push(step);
    }
    program.drop_unread_constants();
    Ok(())
}

fn joined(program: &mut Program, links: Vec<Link>, mut steps: Vec<Step>) -> Result<Step> {
    let mut weights = Vec::new();
    for (link, step) in links.iter().zip(&steps) {
        let numbers = |argument: Argument| match argument.slot {
            Slot::Constant(constant) => values_of::<f32>(&program.constants[constant]),
            _ => &[],
        };
        for row in [numbers(step.arguments[2])]
            .into_iter()
            .chain(numbers(step.arguments[1]).chunks(link.columns))
        {
            weights.extend(row.iter().chain(&vec![0.0; link.width() - row.len()]));
        }
    }
    let name = steps.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join(" + ");
    let (multiply_adds, last) =
        (steps.iter().map(|step| step.multiply_adds).sum(), &steps[steps.len() - 1]);
    let (out, port, arguments) =
        (last.out, last.port, vec![steps[0].arguments[0], program.floats(&weights)?]);
    Ok(Step {
        kernel: Kernel::Chain(links),
        arguments,
        out,
        port,
        name,
        multiply_adds,
        ..steps.swap_remove(0)
    })
}

impl Program {
    fn drop_unread_constants(&mut self) {
        let arguments = || self.steps.iter().flat_map(|step| &step.arguments);
        for (index, constant) in self.constants.iter_mut().enumerate() {
            if !arguments().any(|argument| argument.slot == Slot::Constant(index)) {
                *constant = Default::default();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_faithful, program_of, random, steps};
    use crate::DynTensor;

    #[test]
    fn a_chain_ends_where_something_else_reads_it() {
        let [a, b, c] = [[5, 20], [20, 3], [3, 3]].map(|sizes| random(&sizes));
        let model = |x: DynTensor| {
            let y = x.matmul(&a)?.relu()?.matmul(&b)?;
            (y.matmul(&c)?.relu6()?.matmul(&c)? + 1.0)? * y
        };
        assert_faithful(&[1, 5], model);
        assert_eq!(
            steps(&program_of(&[1, 5], model)),
            ["linear + relu + linear", "linear + relu6 + linear + bias", "mul"]
        );
    }
}
