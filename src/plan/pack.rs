//! Packs each layer's weights, once, into the strips that this CPU's tiles read.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::bytes::Bytes;
use super::program::{Kernel, Program, Slot};
use crate::Result;
use crate::kernel::panels::{self, Matrix, Panels};
use crate::runtime::{Product, values_of};
use crate::simd::Level;

/// The weight is the second argument of a product.
pub const WEIGHT: usize = 1;

pub fn pack(program: &mut Program) -> Result<()> {
    // Constants are taken over as steps name them, so a matrix that was packed is dropped.
    let old = std::mem::take(&mut program.constants);
    let mut moved = HashMap::new();
    for step in &mut program.steps {
        for (index, argument) in step.arguments.iter_mut().enumerate() {
            let Slot::Constant(constant) = argument.slot else { continue };
            let product = match &mut step.kernel {
                Kernel::Product(product) if index == WEIGHT => Some(product),
                _ => None,
            };
            let key = (constant, product.as_ref().map(|product| (product.columns, product.groups)));
            if let Entry::Vacant(entry) = moved.entry(key) {
                entry.insert(program.constants.len());
                program.constants.push(match &product {
                    Some(product) => packed(program.level, product, values_of(&old[constant]))?,
                    None => Bytes::copy_of(&old[constant])?,
                });
            }
            argument.slot = Slot::Constant(moved[&key]);
            product.into_iter().for_each(|product| product.packed = true);
        }
    }
    Ok(())
}

fn group_len(product: &Product) -> usize {
    Panels::<f32>::packed_len(product.depth.len(), product.columns / product.groups)
}

fn packed(level: Level, product: &Product, weight: &[f32]) -> Result<Bytes> {
    let mut bytes = Bytes::zeros(product.groups * group_len(product) * size_of::<f32>())?;
    let (matrix, width) = (
        Matrix::row_major(weight, product.depth.len(), product.columns),
        product.columns / product.groups,
    );
    for (group, out) in
        bytemuck::cast_slice_mut(&mut bytes).chunks_exact_mut(group_len(product)).enumerate()
    {
        panels::pack(level, matrix.column_range(group * width..(group + 1) * width), out);
    }
    Ok(bytes)
}

/// The matrix by rows again, which is how it is emitted.
pub fn unpacked(level: Level, product: &Product, packed: &[f32]) -> Vec<f32> {
    let (depth, width) = (product.depth.len(), product.columns / product.groups);
    let mut matrix = vec![0.0; depth * product.columns];
    for (group, packed) in packed.chunks_exact(group_len(product)).enumerate() {
        panels::unpack(
            level,
            Panels::packed(packed, depth, width),
            &mut matrix[group * width..],
            product.columns,
        );
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::super::testing::{program_of, random};
    use super::*;
    use crate::runtime::Walk;

    #[test]
    fn unpacking_undoes_packing_at_every_level() {
        let (rows, depth) = (Walk::line(2, 5), Walk::line(5, 1));
        let product = Product {
            rows,
            depth,
            columns: 3 * 75,
            groups: 3,
            group_step: 0,
            packed: true,
            relu: false,
        };
        let weight = random(&[5, 3 * 75]).to_vec();
        for level in Level::all() {
            assert_eq!(
                unpacked(level, &product, values_of(&packed(level, &product, &weight).unwrap())),
                weight
            );
        }
    }

    #[test]
    fn a_weight_that_is_used_again_is_packed_once() {
        let weight = random(&[16, 16]);
        let program = program_of(&[4, 16], |x| x.matmul(&weight)?.tanh()?.matmul(&weight));
        assert_eq!(program.constants.iter().map(|bytes| bytes.len()).collect::<Vec<_>>(), [1024]);
        assert!(matches!(program.steps[2].kernel, Kernel::Product(Product { packed: true, .. })));
    }
}
