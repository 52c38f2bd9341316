//! The memory planner. It places all buffers in one arena, so that those which are alive together do not overlap.
//!
//! The best placement is NP-hard to find. Each try here takes the buffers in some order and puts
//! each as low as it fits, and tries go on until one reaches the lower bound or they run out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Range;

use crate::plan::program::{Buffer, Program};
use crate::tensor::ranking;

/// A vector of AVX2, and a multiple of every element's size.
pub const ALIGNMENT: usize = 32;
/// Bounds the pairs of blocks that all tries together compare.
const EFFORT: usize = 50_000_000;
/// Bounds the memory of a try: with more neighbours than this for each block, the blocks are placed in one pass.
const MOST_NEIGHBOURS: usize = 256;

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

/// The bytes that are alive during each step.
pub fn profile(program: &Program) -> Vec<usize> {
    alive(&blocks(program, ALIGNMENT)).chain([0; 2]).collect()
}

fn alive(blocks: &[Block]) -> impl Iterator<Item = usize> + use<> {
    let mut changes =
        vec![0_i128; blocks.iter().map(|block| block.life.end + 1).max().unwrap_or(0)];
    for Block { bytes, life } in blocks {
        changes[life.start] += *bytes as i128;
        changes[life.end] -= *bytes as i128;
    }
    changes.into_iter().scan(0, |live, change| {
        *live += change;
        Some((*live).try_into().unwrap_or(usize::MAX))
    })
}

fn peak(blocks: &[Block]) -> usize {
    alive(blocks).max().unwrap_or(0)
}

/// For each step, where the last of the buffers that are alive during it ends. Emitted code has its scratch from there on.
pub fn tops(program: &Program) -> Vec<usize> {
    let blocks = blocks(program, ALIGNMENT);
    let (mut born, mut ends) =
        (ordered(&blocks, |block| block.life.start).into_iter().peekable(), BinaryHeap::new());
    let top = |time: usize| {
        while let Some(index) = born.next_if(|&index| blocks[index].life.start <= time) {
            ends.push((
                program.buffers[index].offset + blocks[index].bytes,
                blocks[index].life.end,
            ));
        }
        while ends.peek().is_some_and(|&(_, death)| death <= time) {
            ends.pop();
        }
        ends.peek().map_or(0, |&(end, _)| end)
    };
    (0..program.steps.len()).map(top).collect()
}

pub fn place(program: &mut Program) {
    let (offsets, size) = search(&blocks(program, ALIGNMENT));
    program.buffers.iter_mut().zip(offsets).for_each(|(buffer, offset)| buffer.offset = offset);
    program.arena_bytes = size;
}

/// The blocks that are not empty, by `key`.
fn ordered<K: Ord>(blocks: &[Block], key: impl Fn(&Block) -> K) -> Vec<usize> {
    let mut order = ranking(blocks.len(), |index| key(&blocks[index]));
    order.retain(|&index| blocks[index].bytes > 0);
    order
}

/// For each block, those that are alive with it. `None` if there are too many.
fn neighbours(blocks: &[Block]) -> Option<Vec<Vec<usize>>> {
    let (mut all, mut alive, mut count) = (vec![Vec::new(); blocks.len()], Vec::<usize>::new(), 0);
    for index in ordered(blocks, |block| block.life.start) {
        alive.retain(|&other| blocks[other].life.end > blocks[index].life.start);
        count += 2 * alive.len();
        if count > MOST_NEIGHBOURS * blocks.len() {
            return None;
        }
        alive.iter().for_each(|&other| all[other].push(index));
        all[index].extend(&alive);
        alive.push(index);
    }
    Some(all)
}

/// Each block's offset, and the arena's size.
fn search(blocks: &[Block]) -> (Vec<usize>, usize) {
    let Some(neighbours) = neighbours(blocks) else { return linear_scan(blocks) };
    let pairs: usize = neighbours.iter().map(|own| own.len() + 16).sum();
    let (floor, tries) = (peak(blocks), (EFFORT / pairs.max(1)).clamp(1, 200));
    let mut order = ordered(blocks, |block| Reverse((block.bytes, block.life.len())));
    let mut last = first_fit(blocks, &neighbours, &order);
    let mut best = last.clone();
    for attempt in 1..tries {
        // The block that sticks out goes earlier next time: to the front, or part of the way.
        let sticks_out = |&index: &usize| last.0[index].saturating_add(blocks[index].bytes) > floor;
        let Some(position) = order.iter().position(sticks_out) else { break };
        order[position * (attempt % 3) / 3..=position].rotate_right(1);
        last = first_fit(blocks, &neighbours, &order);
        if last.1 < best.1 {
            best = last.clone();
        }
    }
    best
}

fn first_fit(blocks: &[Block], neighbours: &[Vec<usize>], order: &[usize]) -> (Vec<usize>, usize) {
    let (mut offsets, mut is_placed) = (vec![0_usize; blocks.len()], vec![false; blocks.len()]);
    let (mut size, mut taken) = (0, Vec::new());
    for &index in order {
        let (bytes, mut offset) = (blocks[index].bytes, 0_usize);
        let placed = neighbours[index].iter().filter(|&&other| is_placed[other]);
        taken.clear();
        taken.extend(placed.map(|&other| (offsets[other], blocks[other].bytes)));
        taken.sort_unstable();
        for &(start, len) in &taken {
            if offset.saturating_add(bytes) <= start {
                break;
            }
            offset = offset.max(start.saturating_add(len));
        }
        (offsets[index], is_placed[index]) = (offset, true);
        size = size.max(offset.saturating_add(bytes));
    }
    (offsets, size)
}

/// Takes the blocks as they are born, and gives each the smallest gap that it fits in.
fn linear_scan(blocks: &[Block]) -> (Vec<usize>, usize) {
    let (mut offsets, mut size) = (vec![0; blocks.len()], 0_usize);
    // The gaps by their starts and by their lengths, and the blocks by their deaths.
    let (mut gaps, mut by_len, mut alive) =
        (BTreeMap::<usize, usize>::new(), BTreeSet::new(), BTreeSet::<(usize, usize)>::new());
    for index in ordered(blocks, |block| block.life.start) {
        let Block { bytes, ref life } = blocks[index];
        while let Some(&(_, dead)) = alive.first().filter(|&&(end, _)| end <= life.start) {
            alive.pop_first();
            let (mut start, mut len): (usize, usize) = (offsets[dead], blocks[dead].bytes);
            let before = gaps.range(..start).next_back().filter(|&(own, len)| own + len == start);
            for own in [before.map(|(&own, _)| own), Some(start + len)].into_iter().flatten() {
                if let Some(more) = gaps.remove(&own) {
                    by_len.remove(&(more, own));
                    (start, len) = (start.min(own), len + more);
                }
            }
            gaps.insert(start, len);
            by_len.insert((len, start));
        }
        offsets[index] = size;
        if let Some(&(len, start)) = by_len.range((bytes, 0)..).next() {
            by_len.remove(&(len, start));
            gaps.remove(&start);
            offsets[index] = start;
            if len > bytes {
                gaps.insert(start + bytes, len - bytes);
                by_len.insert((len - bytes, start + bytes));
            }
        }
        let Some(end) = offsets[index].checked_add(bytes) else { return (offsets, usize::MAX) };
        size = size.max(end);
        alive.insert((life.end, index));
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
            assert_apart(&blocks, &offsets, size);
        }
    }

    fn assert_apart(blocks: &[Block], offsets: &[usize], size: usize) {
        for (a, b) in (0..blocks.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let apart = offsets[a] + blocks[a].bytes <= offsets[b]
                || offsets[b] + blocks[b].bytes <= offsets[a];
            assert!(apart || blocks[b].life.end <= blocks[a].life.start);
            assert!(offsets[a] + blocks[a].bytes <= size);
        }
    }

    #[test]
    fn very_many_live_blocks_are_placed_in_one_pass() {
        let mut rng = StdRng::seed_from_u64(0);
        let block = |start| Block {
            bytes: rng.random_range(1..1000),
            life: start..start + rng.random_range(1..700),
        };
        let blocks: Vec<_> = (0..3000).map(block).collect();
        let (offsets, size) = search(&blocks);
        assert!(neighbours(&blocks).is_none() && size * 10 <= peak(&blocks) * 12, "{size}");
        assert_apart(&blocks, &offsets, size);
    }
}
