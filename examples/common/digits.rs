//! The handwritten digits in `../data`.

use std::path::Path;

use shapewise::io::load_idx;
use shapewise::prelude::*;

use crate::common::Result;

pub type Digits = (Tensor<s![Dyn, 1, 8, 8]>, Tensor<s![Dyn], i64>);

/// Four fifths of the digits to train on, and a random fifth that training never sees.
pub fn read(rng: &mut StdRng) -> Result<(Digits, Digits)> {
    // The examples of two packages read it.
    let folders = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .map(|package| package.join("examples/data"));
    let folder =
        folders.into_iter().find(|folder| folder.is_dir()).ok_or("examples/data is missing")?;
    let images: Tensor<s![Dyn, 8, 8]> = load_idx(folder.join("digits-images.idx.gz"))?.typed()?;
    let labels: Tensor<s![Dyn], i64> = load_idx(folder.join("digits-labels.idx.gz"))?.typed()?;
    let all = Dataset::new((images.unsqueeze::<1>() / 16.0, labels))?;
    let mut parts = all.batches(Dyn(all.len() * 4 / 5)).shuffled(rng);
    Ok(parts.next().zip(parts.next()).ok_or("there are too few digits")?)
}
