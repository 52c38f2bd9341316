//! What `einsum!` does at run time: diagonals, sums, and a matrix product for each pair of tensors.

use std::marker::PhantomData;

use smallvec::SmallVec;

use crate::error::or_panic;
use crate::shape::{MAX_RANK, Shape};
use crate::tensor::{Axes, RawTensor};
use crate::{DynTensor, Error, Inexact, Result, Tensor};

type Labels = SmallVec<[usize; 12]>;

/// A pattern that its macro has checked. The label 0 is the ellipsis.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Einsum {
    pub text: &'static str,
    pub inputs: &'static [&'static [usize]],
    pub output: &'static [usize],
}

/// A tensor with a label for each axis.
struct Term {
    tensor: RawTensor,
    labels: Labels,
}

impl Term {
    fn axis(&self, label: usize) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn has(&self, label: usize) -> bool {
        self.labels.contains(&label)
    }

    fn those(&self, keep: impl Fn(usize) -> bool) -> Labels {
        self.labels.iter().copied().filter(|&label| keep(label)).collect()
    }

    /// With its axes in the order of those of `labels` that it has.
    fn in_order(self, labels: &[usize]) -> Result<RawTensor> {
        let order: Axes = labels.iter().filter_map(|&label| self.axis(label)).collect();
        if order.is_sorted() { Ok(self.tensor) } else { self.tensor.permute(&order.signed()) }
    }

    fn summed(self, keep: impl Fn(usize) -> bool) -> Result<Self> {
        let gone: Axes = (0..self.labels.len()).filter(|&axis| !keep(self.labels[axis])).collect();
        if gone.is_empty() {
            return Ok(self);
        }
        let sizes = self.tensor.sizes().pick(&gone.others(self.labels.len()));
        Ok(Self { labels: self.those(keep), tensor: self.tensor.sum_keep(gone)?.reshape(&sizes)? })
    }

    /// The product with `other`, summed over the labels that it is not to `keep`.
    fn times(self, other: Self, keep: impl Fn(usize) -> bool, sizes: &[usize]) -> Result<Self> {
        let (batch, summed) =
            (self.those(|own| other.has(own) && keep(own)), self.those(|own| !keep(own)));
        let (rows, columns) =
            (self.those(|own| !other.has(own)), other.those(|own| !self.has(own)));
        let each =
            |labels: &[usize]| -> Labels { labels.iter().map(|&label| sizes[label]).collect() };
        let joined =
            |parts: [&Labels; 3]| -> Labels { parts.into_iter().flatten().copied().collect() };
        if summed.is_empty() || rows.is_empty() && columns.is_empty() {
            let labels: Labels = self.labels.iter().chain(&columns).copied().collect();
            let spread = |term: Self| {
                let thin: Labels = labels
                    .iter()
                    .map(|&label| if term.has(label) { sizes[label] } else { 1 })
                    .collect();
                term.in_order(&labels)?.reshape(&thin)?.broadcast(&each(&labels))
            };
            return Self { tensor: spread(self)?.mul(spread(other)?)?, labels }.summed(keep);
        }
        let matrices = |term: Self, rows: &Labels, columns: &Labels| {
            let mut merged = each(&batch);
            merged.extend([rows, columns].map(|labels| each(labels).iter().product()));
            term.in_order(&joined([&batch, rows, columns]))?.reshape(&merged)
        };
        let (product, labels) = (
            matrices(self, &rows, &summed)?.matmul(matrices(other, &summed, &columns)?)?,
            joined([&batch, &rows, &columns]),
        );
        Ok(Self { tensor: product.reshape(&each(&labels))?, labels })
    }
}

#[doc(hidden)]
impl Einsum {
    /// The terms, each label's size, and the labels of the ellipsis, which come after all others.
    fn bind<E: Inexact>(
        self,
        tensors: &[&DynTensor<E>],
    ) -> Result<(Vec<Term>, Labels, std::ops::Range<usize>)> {
        let end = self.inputs.iter().copied().flatten().max().map_or(1, |last| last + 1) + MAX_RANK;
        let (mut sizes, mut terms, mut ellipsis) =
            (SmallVec::<[Option<usize>; 24]>::from_elem(None, end), Vec::new(), end..end);
        for (&pattern, &tensor) in self.inputs.iter().zip(tensors) {
            let own = end - (tensor.rank() + 1 - pattern.len())..end;
            let mut labels: Labels = pattern
                .iter()
                .flat_map(|&label| if label == 0 { own.clone() } else { label..label + 1 })
                .collect();
            ellipsis.start =
                if pattern.contains(&0) { ellipsis.start.min(own.start) } else { ellipsis.start };
            for (&label, &size) in labels.iter().zip(tensor.sizes()) {
                let stretches = label >= end - MAX_RANK;
                sizes[label] = match sizes[label] {
                    Some(other) if other == size || stretches && size == 1 => Some(other),
                    Some(other) if !stretches || other != 1 => {
                        return Err(Error::op(
                            "einsum",
                            &[],
                            format!("one axis has both the sizes {other} and {size}"),
                        ));
                    }
                    _ => Some(size),
                };
            }
            let mut tensor = tensor.clone();
            while let Some((first, second)) = (0..labels.len())
                .find_map(|at| Some((labels[..at].iter().position(|&own| own == labels[at])?, at)))
            {
                tensor = tensor.diagonal_axes(&[first as isize, second as isize])?;
                let label = labels.remove(second);
                labels.remove(first);
                labels.push(label);
            }
            terms.push(Term { tensor: tensor.raw, labels });
        }
        let sizes: Labels = sizes.into_iter().map(|size| size.unwrap_or(1)).collect();
        for term in &mut terms {
            term.tensor = term
                .tensor
                .clone()
                .broadcast(&term.labels.iter().map(|&label| sizes[label]).collect::<Axes>())?;
        }
        Ok((terms, sizes, ellipsis))
    }

    fn run(
        self,
        (mut terms, sizes, ellipsis): (Vec<Term>, Labels, std::ops::Range<usize>),
    ) -> Result<RawTensor> {
        let output: Labels = self
            .output
            .iter()
            .flat_map(|&label| if label == 0 { ellipsis.clone() } else { label..label + 1 })
            .collect();
        let needs = |others: &[Term], label| {
            output.contains(&label) || others.iter().any(|other| other.has(label))
        };
        for _ in 0..terms.len() {
            let term = terms.remove(0).summed(|label| needs(&terms, label))?;
            terms.push(term);
        }
        // The cheapest product first.
        let cost = |a: &Term, b: &Term| {
            a.labels
                .iter()
                .chain(&b.those(|own| !a.has(own)))
                .map(|&label| sizes[label] as f64)
                .product::<f64>()
        };
        while let Some((first, second)) = (0..terms.len())
            .flat_map(|second| (0..second).map(move |first| (first, second)))
            .min_by(|&(a, b), &(c, d)| {
                cost(&terms[a], &terms[b]).total_cmp(&cost(&terms[c], &terms[d]))
            })
        {
            let (b, a) = (terms.remove(second), terms.remove(first));
            // The columns are what the output ends in, so that it comes out in row-major order.
            let (a, b) = if output.last().is_some_and(|&last| a.has(last) && !b.has(last)) {
                (b, a)
            } else {
                (a, b)
            };
            let product = a.times(b, |label| needs(&terms, label), &sizes)?;
            terms.insert(first, product);
        }
        terms.remove(0).in_order(&output)
    }

    #[track_caller]
    pub fn apply<T: Shape, E: Inexact>(
        self,
        tensors: &[&DynTensor<E>],
        _: PhantomData<T>,
    ) -> Tensor<T, E> {
        let result = self
            .bind(tensors)
            .and_then(|bound| DynTensor::<E>::from_raw(self.run(bound)?).typed::<T>());
        or_panic(result.map_err(|error| {
            error
                .of_op("einsum", &Vec::from_iter(tensors.iter().map(|own| own.sizes())))
                .about(self.text)
        }))
    }
}
