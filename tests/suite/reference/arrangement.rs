//! The calls of `arrangement_cases.py`.

use shapewise::prelude::*;
use shapewise::{Result, Unique};

use super::basic::{joined, numbers, whole};

/// The output of the op `name`, if it is one of these.
pub fn apply<E: Float>(
    name: &str,
    options: &[isize],
    inputs: &[DynTensor<E>],
) -> Result<Option<DynTensor<E>>> {
    let (x, y, z) = (&inputs[0], &inputs[1 % inputs.len()], &inputs[inputs.len() - 1]);
    let (option, number) = (options.first().copied().unwrap_or(0), E::from_f64);
    let positive = |x: &DynTensor<E>| x.gt(E::zero());
    let with_positions =
        |(values, positions): (_, DynTensor<i64>)| joined([values, positions.cast()?]);
    let found =
        |Unique { values, inverse, counts, .. }: Unique<_, DynTensor<i64>, DynTensor<i64>>| {
            joined([values, inverse.cast()?, counts.cast()?])
        };
    match name {
        "move_axis" => x.move_axis(0, -1),
        "step_by" => x.slice(1, x.sizes()[1].min(1)..)?.step_by(2, 2)?.step_by(1, 5),
        "broadcast_axis" => x.broadcast_axis(1, 3),
        "broadcast_along" => x.broadcast_along(&[2, 0], &[x.sizes()[1], 3, x.sizes()[0]]),
        "stack" => DynTensor::stack([x, y, x], -1),
        "split" => joined(x.split(1, &[3, 0, 2])?.into_iter().rev()),
        "split_every" => joined(x.split_every(1, 3)?),
        "chunk" => joined([x.chunk(1, 3)?, x.chunk(0, 3)?].concat()),
        "unbind" => joined(x.unbind(1)?.into_iter().step_by(2)),
        "flip" => x.flip(1),
        "roll" => x.roll(1, option),
        "repeat" => x.repeat(&options.iter().map(|&count| count as usize).collect::<Vec<_>>()),
        "repeat_interleave" => x.repeat_interleave(0, 3),
        "repeat_interleave_by" => x.repeat_interleave_by(1, &whole(y)?),
        "tril" => x.tril(option),
        "triu" => x.triu(option),
        "diagonal" => x.diagonal_at(option),
        "diag" => x.diag_at(option),
        "meshgrid" => joined(<[_; 2]>::from(x.meshgrid(0, y)?)),
        "meshgrid_exclude_self" => x.meshgrid_exclude_self(1, 2),
        "mask_meshgrid" => numbers(positive(x)?.mask_meshgrid()),

        "gather" => x.gather(option, &whole(y)?),
        "scatter" => {
            let order = y.argsort(1, SortOrder::Ascending)?;
            x.scatter(1, &order.slice(1, ..y.sizes()[1].min(2))?, z)
        }
        "scatter_number" => x.scatter(1, &whole(y)?, number(7.0)),
        "scatter_add" => x.scatter_add(0, &whole(y)?, z),
        "pick" => x.pick(1, &whole(y)?),
        "put" => x.put(1, &whole(y)?, z),
        "take" => x.take(&((whole(y)? * 2)? - 9)?),
        "choose" => positive(x)?.choose(y, z),
        "masked_fill" => x.masked_fill(positive(y)?, number(7.0)),
        "masked_select" => x.masked_select(positive(y)?),
        "nonzero" => numbers(x.nonzero()),
        "leftmost_nonzero" => numbers(x.gt(number(0.5))?.leftmost_nonzero(1)),
        "rightmost_nonzero" => numbers(x.gt(number(0.5))?.rightmost_nonzero(1)),
        "one_hot" => numbers(whole(x)?.one_hot(1, 5)),
        "inverse_permutation" => {
            numbers(x.argsort(1, SortOrder::Ascending)?.inverse_permutation(1))
        }
        "index_vector" => x.index_vector(&[&whole(y)?, &(whole(z)? - 3)?]),
        "index_outer" => x.index_outer(&[&whole(y)?, &(whole(z)? - 3)?]),
        "batched_index_select" => x.batched_index_select(&whole(y)?),
        "batched_index_vector" => x.batched_index_vector(&[&whole(y)?, &whole(z)?]),
        "batched_index_outer" => x.batched_index_outer(&[&whole(y)?, &whole(z)?]),
        "batched_slice" => with_positions(x.batched_slice(&whole(y)?, &whole(&(y + z)?)?)?),
        "length_to_mask" => numbers(whole(x)?.length_to_mask(4)),
        "length_masked_reverse" => x.length_masked_reverse(&whole(y)?),

        "sort" if options[1] == 1 => with_positions(x.sort(option, SortOrder::Descending)?),
        "sort" => with_positions(x.sort(option, SortOrder::Ascending)?),
        "topk" => with_positions(if option == 1 { x.topk(1, 2) } else { x.bottomk(1, 2) }?),
        "unique" => found(x.detach().unique()?),
        "unique_axis" => found(x.detach().unique_axis(0)?),
        _ => return Ok(None),
    }
    .map(Some)
}
