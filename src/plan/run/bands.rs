//! Runs a step that has [producers](crate::plan::program::Bands). Each makes its lines when the next needs them, and keeps those that are needed again.

use std::ops::Range;

use super::step::Memories;
use crate::plan::memory::MOST_PRODUCERS;
use crate::plan::program::{Bands, Producer, Step};
use crate::runtime::banded::Banded;
use crate::runtime::{Context, RunError};

fn banded(step: &Step) -> &Banded {
    step.call().and_then(|call| call.banded.as_deref()).expect("only such a step has producers")
}

/// Writes `out`, which is whole lines.
pub fn in_bands(
    (step, bands): (&Step, &Bands),
    memories: &Memories<'_>,
    context: Context,
    scratch: &mut [u8],
    mut out: &mut [u8],
) -> Result<(), RunError> {
    let Banded { geometry, line_lens: [_, len], .. } = banded(step);
    let (mut line, mut held) = (context.start / len, [const { 0..0 }; MOST_PRODUCERS]);
    while !out.is_empty() {
        let count = bands
            .lines
            .min(geometry.output[1] - line % geometry.output[1])
            .min(out.len() / size_of::<f32>() / len);
        let out = out.split_off_mut(..count * len * size_of::<f32>()).unwrap_or_default();
        write(
            (step, &bands.producers),
            (line..line + count, *len),
            &mut held,
            memories,
            context,
            scratch,
            out,
        )?;
        line += count;
    }
    Ok(())
}

/// Writes the `lines` of `step`, of `len` elements each. `held` are the lines that each producer has in `scratch`, the last one's first.
fn write(
    (step, producers): (&Step, &[Producer]),
    (lines, len): (Range<usize>, usize),
    held: &mut [Range<usize>],
    memories: &Memories<'_>,
    context: Context,
    scratch: &mut [u8],
    out: &mut [u8],
) -> Result<(), RunError> {
    let context = Context { start: lines.start * len, ..context };
    let (Some((producer, earlier)), Some((own, others))) =
        (producers.split_last(), held.split_first_mut())
    else {
        return memories.run(
            (step, step.call().expect("a producer is planned")),
            None,
            context,
            scratch,
            out,
        );
    };
    let (banded, (buffer, scratch)) = (banded(step), scratch.split_at_mut(producer.bytes));
    let (wanted, line) = (banded.reads(lines), banded.line_lens[0] * size_of::<f32>());
    let kept = own.end.saturating_sub(wanted.start);
    if kept > 0 {
        buffer.copy_within((wanted.start - own.start) * line..own.len() * line, 0);
    }
    if kept < wanted.len() {
        let (fresh, out) =
            (wanted.start + kept..wanted.end, &mut buffer[kept * line..wanted.len() * line]);
        write(
            (&producer.step, earlier),
            (fresh, banded.line_lens[0]),
            others,
            memories,
            context,
            scratch,
            out,
        )?;
    }
    *own = wanted;
    let spare = earlier.iter().map(|own| own.bytes).sum::<usize>();
    memories.run(
        (step, &banded.call),
        Some(&buffer[..own.len() * line]),
        context,
        &mut scratch[spare..],
        out,
    )
}
