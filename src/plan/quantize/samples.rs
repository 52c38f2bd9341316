//! The batches that a plan is calibrated or measured on, which are run many times.

use super::Batches;
use crate::graph::Graph;
use crate::plan::interface::sealed::Leaf;
use crate::plan::run::{Executor, check_size, is_finite, to_array};
use crate::tensor::Array;
use crate::{DType, Error, Result};

/// At most one sample in so many is an outlier.
const RARITY: usize = 100;
/// An outlier is this many times as large as any ordinary sample.
const EXCESS: f32 = 4.0;

pub struct Samples {
    batches: Vec<Vec<Array>>,
    /// The samples in a batch: the size of the first input's first axis, if it has more axes.
    pub per_batch: usize,
    /// Whether the model has state, so that the batches can be run only from the first on.
    pub is_stream: bool,
    /// Counted through the batches, in order.
    pub outliers: Vec<usize>,
}

impl Samples {
    pub fn collect(op: &'static str, graph: &Graph, batches: Batches<'_>) -> Result<Self> {
        let (types, mut all) =
            (Vec::from_iter(graph.inputs.iter().map(|port| graph.ty(port.value))), Vec::new());
        let noun = if op == "quantize" { "calibration " } else { "" };
        batches(&mut |leaves| {
            let input = |(index, &ty)| {
                let array = check_size(index, &ty, &leaves(index))
                    .and_then(|()| to_array(ty, leaves(index)))?;
                if ty.dtype == DType::F32 && !is_finite(array.dense()) {
                    return Err(Error::op(
                        op,
                        &[],
                        format!(
                            "input {index} of {noun}batch {} has a NaN or an infinity",
                            all.len()
                        ),
                    ));
                }
                Ok(array)
            };
            let batch = types.iter().enumerate().map(input).collect::<Result<_>>()?;
            all.push(batch);
            Ok(())
        })?;
        if all.is_empty() || types.iter().all(|ty| ty.len() == 0) {
            return Err(Error::op(
                op,
                &[],
                format!("there is no {noun}data; give a few batches of typical inputs"),
            ));
        }
        let per_batch = if let &[samples @ (1..), _, ..] = &*types[0].sizes { samples } else { 1 };
        Ok(Self {
            batches: all,
            per_batch,
            is_stream: !graph.states.is_empty(),
            outliers: Vec::new(),
        })
    }

    pub fn len(&self) -> usize {
        self.batches.len()
    }

    pub fn run(&self, executor: &mut Executor, batch: usize) -> Result<()> {
        executor.run(&|index| Leaf::Bytes(self.batches[batch][index].bytes()), None)
    }

    /// Into how many samples a tensor of these `sizes` falls.
    pub fn parts(&self, sizes: &[usize]) -> usize {
        if sizes.first().is_some_and(|first| first.is_multiple_of(self.per_batch)) {
            self.per_batch
        } else {
            1
        }
    }

    /// Whether that `part` of so many `parts` of a tensor is only of an outlier.
    pub fn is_outlier(&self, batch: usize, part: usize, parts: usize) -> bool {
        parts == self.per_batch && self.outliers.binary_search(&(batch * parts + part)).is_ok()
    }

    /// Marks the rare samples whose numbers are far larger than all others'. In a stream, they would change what follows.
    pub fn find_outliers(&mut self) -> Result<()> {
        let (count, mut excess) =
            (self.len() * self.per_batch, vec![0.0_f32; self.len() * self.per_batch]);
        for (input, first) in
            self.batches[0].iter().enumerate().filter(|_| !self.is_stream && count >= RARITY)
        {
            if !matches!(first.dtype(), DType::F32 | DType::I16)
                || self.parts(&first.sizes()) != self.per_batch
                || first.len() == 0
            {
                continue;
            }
            let mut peaks = Vec::new();
            for batch in &self.batches {
                let peak =
                    |sample: &[f32]| sample.iter().fold(0.0, |most, own| own.abs().max(most));
                peaks.extend(
                    numbers(&batch[input])?.dense().chunks(first.len() / self.per_batch).map(peak),
                );
            }
            let ordinary =
                *peaks.clone().select_nth_unstable_by(count - 1 - count / RARITY, f32::total_cmp).1;
            if ordinary > 0.0 {
                excess
                    .iter_mut()
                    .zip(peaks)
                    .for_each(|(own, peak)| *own = own.max(peak / ordinary));
            }
        }
        self.outliers = (0..count).filter(|&sample| excess[sample] > EXCESS).collect();
        self.outliers.sort_by(|&a, &b| excess[b].total_cmp(&excess[a]));
        self.outliers.truncate(count / RARITY);
        self.outliers.sort_unstable();
        Ok(())
    }

    /// Up to `count` batches: those with the largest `errors`, and as many from all over.
    pub fn subset(&self, count: usize, errors: &[f64]) -> Vec<usize> {
        if self.is_stream || count >= self.len() {
            return (0..count.min(self.len())).collect();
        }
        let mut chosen: Vec<_> = (0..errors.len()).collect();
        chosen.sort_by(|&a, &b| errors[b].total_cmp(&errors[a]));
        chosen.truncate(count / 2);
        let others = count - chosen.len();
        chosen.extend((0..others).map(|index| index * self.len() / others));
        chosen.sort_unstable();
        chosen.dedup();
        chosen
    }
}

/// The elements of `array` as `f32`. A complex one gives its magnitudes.
pub fn numbers(array: &Array) -> Result<Array> {
    let tensor = crate::tensor::RawTensor::from(array.clone());
    let real = if array.dtype().is_complex() {
        tensor.clone().real()?.hypot(tensor.imag()?)?
    } else {
        tensor
    };
    real.cast(DType::F32)?.array.contiguous()
}
