//! Joins layers whose images are too large for the cache into one step, which takes a band of lines through all of them at a time.
//!
//! The tensors between them then need only a few lines each, in scratch.

use crate::plan::program::{Bands, Buffer, Producer, Program, Role, Step, Work};
use crate::runtime::banded::Banded;
use crate::runtime::call::{Failure, Slot};

/// The most layers before a step's last.
pub const MOST_PRODUCERS: usize = 7;

/// Sizes in bytes, which suit an L2 cache of 512 KiB or more.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A smaller tensor stays in the cache anyway.
    pub least_tensor: usize,
    /// The most for the lines and the weights of one step.
    pub most_held: usize,
}

impl Limits {
    /// Tests have small images.
    pub const CHOSEN: Self = match cfg!(test) {
        true => Self { least_tensor: 1 << 10, most_held: 24 << 10 },
        false => Self { least_tensor: 320 << 10, most_held: 384 << 10 },
    };
}

fn banded(step: &Step) -> Option<&Banded> {
    step.call()?.banded.as_deref()
}

/// The bytes of scratch for each of `steps` but the last, if that writes so many `lines` at a time.
fn buffers(steps: &[&Step], mut lines: usize) -> Vec<usize> {
    let readers = steps[1..].iter().rev().filter_map(|step| banded(step));
    let mut bytes = Vec::from_iter(readers.map(|own| {
        lines = own.most_read(lines);
        (lines * own.line_lens[0] * size_of::<f32>()).next_multiple_of(64)
    }));
    bytes.reverse();
    bytes
}

/// The most lines at a time with which `steps` keep to the limit.
fn most_lines(program: &Program, steps: &[&Step], limits: Limits) -> Option<usize> {
    let constants = steps.iter().flat_map(|step| &step.arguments).map(|own| match own.slot {
        Slot::Constant(constant) => program.constants[constant].len(),
        _ => 0,
    });
    let (room, last) =
        (limits.most_held.checked_sub(constants.sum())?, banded(steps[steps.len() - 1])?);
    let fits = |lines: &usize| buffers(steps, *lines).iter().sum::<usize>() <= room;
    let (down, most) =
        (last.geometry.output[1], (1..=last.geometry.output[1].min(256)).take_while(fits).last()?);
    Some(down.div_ceil(down.div_ceil(most)))
}

pub fn join(program: &mut Program, limits: Limits) {
    let lifetimes = program.lifetimes();
    // Whether the step after `time` is the only one to read that step's output, and can do so in bands.
    let passes_on = |time: usize, pair: &[Step]| {
        let ([writer, reader], Slot::Buffer(buffer)) = (pair, pair[0].out) else { return false };
        let (Some(own), Some(grain)) = (banded(reader), writer.call().and_then(|call| call.grain))
        else {
            return false;
        };
        let uses = |step: &Step| step.arguments.iter().filter(|own| own.slot == writer.out).count();
        let is_whole = (reader.arguments[0].slot, reader.arguments[0].offset) == (writer.out, 0)
            && writer.ty.len() * own.geometry.output[1] * own.line_lens[1]
                == reader.ty.len() * own.geometry.input[1] * own.line_lens[0];
        let keeps_lines = banded(writer).is_none_or(|before| {
            (before.line_lens[1], before.geometry.output[1])
                == (own.line_lens[0], own.geometry.input[1])
        });
        lifetimes[buffer] == Some(time..time + 2)
            && (uses(writer), reader.parts().map(uses).sum()) == (0, 1)
            && writer.guard == reader.guard
            && is_whole
            && keeps_lines
            && (banded(writer).is_some()
                || writer.about.role == Role::Layer && own.line_lens[0].is_multiple_of(grain))
            && matches!(reader.out, Slot::Buffer(_))
            && pair.iter().all(|step| step.prefix.is_none() && step.failure == Failure::Never)
            && writer.ty.bytes() >= limits.least_tensor
    };
    let links = Vec::from_iter(
        program.steps.windows(2).enumerate().map(|(time, pair)| passes_on(time, pair)),
    );

    // From the last step back, as a layer that narrows ends a block.
    let (mut chains, mut end) = (Vec::new(), program.steps.len());
    while end > 0 {
        let (mut start, mut lines) = (end - 1, 0);
        while start > 0 && links[start - 1] && end - start <= MOST_PRODUCERS {
            let Some(most) =
                most_lines(program, &Vec::from_iter(&program.steps[start - 1..end]), limits)
            else {
                break;
            };
            (start, lines) = (start - 1, most);
        }
        chains.push((end - start, lines));
        end = start;
    }

    let (mut steps, mut renamed) =
        (std::mem::take(&mut program.steps).into_iter(), Vec::from_iter(0..program.buffers.len()));
    for &(len, lines) in chains.iter().rev() {
        let mut chain = Vec::from_iter(steps.by_ref().take(len));
        let bytes = buffers(&Vec::from_iter(&chain), lines);
        let mut last = chain.pop().expect("a chain has a step");
        let (written, overwrites) = (
            last.out,
            chain
                .iter()
                .flat_map(Step::parts)
                .flat_map(|own| &own.arguments)
                .any(|own| own.slot == last.out),
        );
        chain.iter_mut().chain([&mut last]).for_each(|step| rename(step, &renamed));
        if let (Slot::Buffer(buffer), true) = (written, overwrites) {
            // Its residual is also the first layer's input, whose lines later bands still read.
            let (old, new) = (last.out, program.buffers.len());
            program.buffers.push(program.buffers[buffer]);
            (renamed[buffer], last.out) = (new, Slot::Buffer(new));
            if let Some(epilogue) = &mut last.epilogue {
                epilogue
                    .arguments
                    .iter_mut()
                    .filter(|own| own.slot == old)
                    .for_each(|own| own.slot = Slot::Buffer(new));
                epilogue.out = Slot::Buffer(new);
            }
        }
        for step in &chain {
            let Slot::Buffer(buffer) = step.out else { unreachable!("it passes its output on") };
            program.buffers[buffer] = Buffer { bytes: 0, offset: 0 };
        }
        if !chain.is_empty() {
            let unit = banded(&last).map(|own| own.line_lens[1]);
            if let Work::Kernel(call) = &mut last.work {
                call.unit = unit;
            }
            let producers = chain
                .into_iter()
                .zip(bytes)
                .map(|(step, bytes)| Producer { step, bytes })
                .collect();
            last.bands = Some(Bands { producers, lines });
        }
        program.steps.push(last);
    }
    program.outputs.iter_mut().for_each(|output| output.buffer = renamed[output.buffer]);
}

fn rename(step: &mut Step, renamed: &[usize]) {
    for slot in step
        .arguments
        .iter_mut()
        .map(|own| &mut own.slot)
        .chain([&mut step.out])
        .chain(step.guard.as_mut().map(|own| &mut own.slot))
    {
        if let Slot::Buffer(buffer) = slot {
            *buffer = renamed[*buffer];
        }
    }
    step.epilogue.iter_mut().for_each(|own| rename(own, renamed));
}

#[cfg(test)]
mod tests {
    use crate::plan::testing::{checked, conv, steps, weights};
    use crate::shape::WindowSizes;
    use crate::{DynTensor, Result};

    fn pointwise(x: &DynTensor, outputs: usize) -> Result<DynTensor> {
        x.conv(&weights(&[outputs, x.sizes()[1], 1, 1], 0.3)?, None, &[WindowSizes::new(1); 2], 1)
    }

    fn depthwise(x: &DynTensor, window: WindowSizes) -> Result<DynTensor> {
        let channels = x.sizes()[1];
        x.conv(
            &weights(&[channels, 1, window.kernel, window.kernel], 0.3)?,
            None,
            &[window; 2],
            channels,
        )
    }

    #[test]
    fn a_bottleneck_is_one_step_and_does_not_write_over_what_it_still_reads() {
        let block = |x: DynTensor| {
            let wide =
                depthwise(&pointwise(&x, 48)?.hardswish()?, WindowSizes::new(3).with_padding(1))?;
            (pointwise(&wide.relu6()?, 16)? + x)?.tanh()
        };
        let plan = checked(&[2, 16, 37, 11], |x| block(block(pointwise(&x, 16)?)?));
        let name = "conv + hardswish + depthwise + relu6 + conv + add + tanh";
        assert_eq!(steps(&plan).iter().filter(|own| *own == name).count(), 2, "{}", plan.summary());
    }

    #[test]
    fn bands_follow_strides_and_uneven_padding() {
        for (kernel, stride, before, after) in
            [(3, 2, 0, 1), (5, 1, 4, 0), (5, 2, 2, 2), (2, 3, 0, 0)]
        {
            let window =
                WindowSizes::new(kernel).with_stride(stride).with_uneven_padding(before, after);
            let pool = WindowSizes::new(3).with_stride(2).with_padding(1).with_ceil_mode(true);
            let plan = checked(&[2, 3, 50, 12], |x| {
                pointwise(&depthwise(&conv(&x, 16, 1)?, window)?.max_pool(&[pool; 2])?, 16)
            });
            assert!(
                steps(&plan).iter().any(|own| own.starts_with("conv + depthwise + max_pool")),
                "{}",
                plan.summary()
            );
        }
    }

    #[test]
    fn a_tensor_that_is_read_twice_stays_whole() {
        let plan = checked(&[1, 16, 37, 11], |x| {
            let wide = pointwise(&x, 32)?;
            depthwise(&wide, WindowSizes::new(3).with_padding(1))? * wide
        });
        assert!(steps(&plan).contains(&"conv".to_owned()), "{}", plan.summary());
    }
}
