//! Places all buffers in one arena, so that those which are alive together do not overlap.
//!
//! The best placement is NP-hard to find. Each try here takes the buffers in some order and puts
//! each as low as it fits, and tries go on until one reaches the lower bound or they run out.

use std::cmp::Reverse;
use std::ops::Range;

use super::program::{Buffer, Program};
use crate::tensor::ranking;

/// A vector of AVX2, and a multiple of every element's size.
pub const ALIGNMENT: usize = 32;

#[derive(Clone, Debug)]
struct Block {
    bytes: usize,
    life: Range<usize>,
}

fn blocks(program: &Program, alignment: usize) -> Vec<Block> {
    let block = |(life, buffer): (Option<Range<usize>>, &Buffer)| Block {
        bytes: life.as_ref().map_or(0, |_| buffer.bytes.next_multiple_of(alignment)),
        life: life.unwrap_or_default(),
    };
    program.lifetimes().into_iter().zip(&program.buffers).map(block).collect()
}

/// The most bytes that are alive at once, which no arena can be below.
pub fn live_bytes(program: &Program) -> usize {
    peak(&blocks(program, 1))
}

fn peak(blocks: &[Block]) -> usize {
    let mut live = vec![0_usize; blocks.iter().map(|block| block.life.end).max().unwrap_or(0)];
    for block in blocks {
        live[block.life.clone()]
            .iter_mut()
            .for_each(|bytes| *bytes = bytes.saturating_add(block.bytes));
    }
    live.into_iter().max().unwrap_or(0)
}

pub fn place(program: &mut Program) {
    let (offsets, size) = search(&blocks(program, ALIGNMENT));
    program.buffers.iter_mut().zip(offsets).for_each(|(buffer, offset)| buffer.offset = offset);
    program.arena_bytes = size;
}

/// Each block's offset, and the arena's size.
fn search(blocks: &[Block]) -> (Vec<usize>, usize) {
    /// Bounds the pairs of blocks that all tries together compare.
    const EFFORT: usize = 50_000_000;
    let (floor, tries) = (peak(blocks), (EFFORT / blocks.len().pow(2).max(1)).clamp(1, 200));
    let mut order =
        ranking(blocks.len(), |index| Reverse((blocks[index].bytes, blocks[index].life.len())));
    order.retain(|&index| blocks[index].bytes > 0);
    let mut last = first_fit(blocks, &order);
    let mut best = last.clone();
    for attempt in 1..tries {
        // The block that sticks out goes earlier next time: to the front, or part of the way.
        let sticks_out = |&index: &usize| last.0[index].saturating_add(blocks[index].bytes) > floor;
        let Some(position) = order.iter().position(sticks_out) else { break };
        order[position * (attempt % 3) / 3..=position].rotate_right(1);
        last = first_fit(blocks, &order);
        if last.1 < best.1 {
            best = last.clone();
        }
    }
    best
}

fn first_fit(blocks: &[Block], order: &[usize]) -> (Vec<usize>, usize) {
    let (mut offsets, mut size) = (vec![0; blocks.len()], 0);
    // The blocks placed so far, from the lowest up.
    let mut placed: Vec<usize> = Vec::new();
    for &index in order {
        let (Block { bytes, life }, mut offset) = (&blocks[index], 0_usize);
        for &other in placed.iter().filter(|&&other| {
            blocks[other].life.start < life.end && life.start < blocks[other].life.end
        }) {
            if offset.saturating_add(*bytes) <= offsets[other] {
                break;
            }
            offset = offset.max(offsets[other].saturating_add(blocks[other].bytes));
        }
        offsets[index] = offset;
        placed.insert(placed.partition_point(|&other| offsets[other] < offset), index);
        size = size.max(offset.saturating_add(*bytes));
    }
    (offsets, size)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn live_blocks_never_overlap_and_the_arena_is_near_its_bound() {
        for seed in 0..200 {
            let mut rng = StdRng::seed_from_u64(seed);
            // A chain, in which every fifth block or so is a skip connection.
            let block = |start| {
                let skip = if rng.random_bool(0.2) { rng.random_range(1..8) } else { 0 };
                Block { bytes: rng.random_range(1..1000), life: start..start + 2 + skip }
            };
            let blocks: Vec<_> = (0..30).map(block).collect();
            let (offsets, size) = search(&blocks);
            assert!(
                size * 10 <= peak(&blocks) * 11,
                "seed {seed}: {size} against {}",
                peak(&blocks)
            );
            for (a, b) in (0..30).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let apart = offsets[a] + blocks[a].bytes <= offsets[b]
                    || offsets[b] + blocks[b].bytes <= offsets[a];
                assert!(apart || blocks[b].life.end <= blocks[a].life.start, "seed {seed}");
                assert!(offsets[a] + blocks[a].bytes <= size);
            }
        }
    }
}
