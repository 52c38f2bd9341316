//! Weights that PyTorch's `weight_norm` saved as a length and a direction.

use crate::io::StateDict;
use crate::tensor::{Array, Axes, RawTensor};
use crate::{DType, Result};

/// The keys of the length and of the direction of the weight `key`, in each of PyTorch's spellings.
fn spellings(key: &str) -> [[String; 2]; 2] {
    let (layer, name) = key.split_at(key.rfind('.').map_or(0, |dot| dot + 1));
    [
        ["g", "v"].map(|part| format!("{key}_{part}")),
        [0, 1].map(|part| format!("{layer}parametrizations.{name}.original{part}")),
    ]
}

/// The key of the weight whose direction `key` is.
pub fn weight_of(key: &str) -> Option<String> {
    key.strip_suffix("_v")
        .map(str::to_owned)
        .or_else(|| Some(key.strip_suffix(".original1")?.replacen("parametrizations.", "", 1)))
}

/// `None` unless `lengths` has one number, or one for each item along one axis of `directions`.
fn weight(lengths: &Array, directions: &Array) -> Result<Option<Array>> {
    let (sizes, own) = (directions.sizes(), lengths.sizes());
    let across: Axes =
        (0..sizes.len()).filter(|&axis| own.get(axis).is_none_or(|&size| size == 1)).collect();
    let kept = across.iter().fold(sizes, |sizes, &axis| sizes.with(axis, 1));
    let fits = own.is_empty() || (own == kept && across.len() + 1 >= sizes.len());
    if !fits || !lengths.dtype().is_float() || !directions.dtype().is_float() {
        return Ok(None);
    }
    // In `f64`, which gives the same bits on every CPU.
    let [g, v] = [lengths, directions].map(|array| RawTensor::from(array.clone()).cast(DType::F64));
    let (g, v) = (g?, v?);
    let factors = g.reshape(&kept)?.div(v.clone().norm_keep(across, 2.0)?)?;
    let dtype = if directions.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    v.mul(factors.broadcast(&sizes)?)?.array.converted(dtype).map(Some)
}

/// Puts each weight that `own` needs, and that `given` has only in parts, in place of those.
pub fn fold(own: &StateDict, given: &mut StateDict) -> Result<()> {
    for key in own.keys() {
        for [length, direction] in spellings(key) {
            if !given.arrays.contains_key(key)
                && let (Some(g), Some(v)) =
                    (given.arrays.get(&length), given.arrays.get(&direction))
                && let Some(weight) = weight(g, v)?
            {
                given.arrays.insert(key.to_owned(), weight);
                given.remove(&length);
                given.remove(&direction);
            }
        }
    }
    Ok(())
}
