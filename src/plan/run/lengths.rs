//! Between the sizes that a run is given, and those of the longest, which its steps work on.

use super::Leaves;
use crate::graph::TensorType;
use crate::graph::time::Extent;
use crate::plan::interface::sealed::Leaf;
use crate::plan::program::{Lengths, Program};
use crate::tensor::Axes;
use crate::{Error, Result};

impl Lengths {
    /// The length of a run on these `leaves`, going by the first that has one.
    pub fn of_run(&self, program: &Program, leaves: Leaves<'_, '_>) -> Result<usize> {
        let mut bounded = self.axes[0]
            .iter()
            .enumerate()
            .filter_map(|(input, axes)| Some((input, *axes.first()?)));
        let ((input, axis), [least, most]) =
            (bounded.next().expect("an input has the length"), self.range);
        let length = match leaves(input) {
            Leaf::Tensor(tensor) => tensor.sizes()[axis],
            Leaf::Bytes(bytes) => bytes.len() / (program.inputs[input].bytes() / most).max(1),
        };
        if (least..=most).contains(&length) {
            Ok(length)
        } else {
            Err(Error::InputLength { input, least, most, found: length })
        }
    }

    /// The type `ty` of that `input`, at that `length`.
    pub fn input_type(&self, input: usize, ty: TensorType, length: usize) -> TensorType {
        ty.with_sizes(
            self.axes[0][input].iter().fold(ty.sizes, |sizes, &axis| sizes.with(axis, length)),
        )
    }
}

/// Moves the row-major elements at the start of `bytes`, of the type `short`, to their places in one of the type `long`. The others become zeros.
pub fn spread(short: TensorType, long: TensorType, axis: usize, bytes: &mut [u8]) {
    let [outer, _, inner] = long.sizes.around(axis);
    let [used, block] = [short, long].map(|ty| ty.sizes[axis] * inner * ty.dtype.size());
    for index in (0..outer).rev() {
        bytes.copy_within(index * used..(index + 1) * used, index * block);
        bytes[index * block + used..(index + 1) * block].fill(0);
    }
}

/// Moves the elements that a run of this `length` has to the start of `bytes`, which are of the type `ty`, and returns their sizes.
pub fn compact(ty: TensorType, extents: &[Extent], length: usize, bytes: &mut [u8]) -> Axes {
    extents.iter().fold(ty.sizes, |sizes, own| {
        let ([outer, size, inner], items) =
            (sizes.around(own.axis), own.length.of(length).min(own.size));
        let [used, block] = [items, own.size].map(|items| items * inner * ty.dtype.size());
        for index in 1..outer * size / own.size {
            bytes.copy_within(index * block..index * block + used, index * used);
        }
        sizes.with(own.axis, size / own.size * items)
    })
}
