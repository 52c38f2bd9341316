//! Cutting a data set into batches.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rand::Rng;
use rand::seq::SliceRandom;

use super::Prefetched;
use crate::autograd::bundle::for_each_tuple;
use crate::error::or_panic;
use crate::shape::{Dim, Dyn, HasAxis};
use crate::tensor::{RawTensor, trace};
use crate::{DynTensor, Element, Error, Result, Tensor};

/// A tensor, or a tuple of up to six, whose first axis counts samples.
pub trait Samples: sealed::Tensors {
    /// The same, with `B` samples.
    type Batch<B: Dim>;

    #[doc(hidden)]
    fn pick<B: Dim>(&self, indices: &RawTensor) -> Self::Batch<B>;

    /// The samples of all `parts`, of which there is at least one.
    #[doc(hidden)]
    fn join<B: Dim>(parts: &[&Self]) -> Result<Self::Batch<B>>;
}

/// What a [`Dataset`] takes its batches from: [`Samples`] in memory, or a function that [reads](Dataset::from_fn) them.
pub trait Source: sealed::Source {
    /// A batch of `B` samples.
    type Item<B: Dim>;

    #[doc(hidden)]
    fn take<B: Dim>(&self, indices: &[i64]) -> Self::Item<B>;
}

impl<T: Samples> sealed::Source for T {}
impl<T: Samples> Source for T {
    type Item<B: Dim> = T::Batch<B>;

    fn take<B: Dim>(&self, indices: &[i64]) -> T::Batch<B> {
        self.pick(&or_panic(DynTensor::from_vec(&[indices.len()], indices.to_vec())).raw)
    }
}

pub(super) mod sealed {
    pub trait Source {}

    pub trait Tensors {
        fn shapes(&self) -> Vec<&[usize]>;
    }
}

impl<S: HasAxis<0>, E: Element> sealed::Tensors for Tensor<S, E> {
    fn shapes(&self) -> Vec<&[usize]> {
        vec![self.sizes()]
    }
}

impl<S: HasAxis<0>, E: Element> Samples for Tensor<S, E> {
    type Batch<B: Dim> = Tensor<S::With<B>, E>;

    fn pick<B: Dim>(&self, indices: &RawTensor) -> Self::Batch<B> {
        Tensor::from_op(self.raw().clone().index_select(0, indices.clone()))
    }

    fn join<B: Dim>(parts: &[&Self]) -> Result<Self::Batch<B>> {
        DynTensor::from_raw(RawTensor::concat(
            parts.iter().map(|own| own.raw().clone()).collect(),
            0,
        )?)
        .typed()
    }
}

macro_rules! tuple {
    ($($part:ident $_unused:ident $index:tt),*) => {
        impl<$($part: Samples),*> sealed::Tensors for ($($part,)*) {
            fn shapes(&self) -> Vec<&[usize]> {
                [$(self.$index.shapes()),*].concat()
            }
        }

        impl<$($part: Samples),*> Samples for ($($part,)*) {
            type Batch<B: Dim> = ($($part::Batch<B>,)*);

            fn pick<B: Dim>(&self, indices: &RawTensor) -> Self::Batch<B> {
                ($(self.$index.pick(indices),)*)
            }

            fn join<B: Dim>(parts: &[&Self]) -> Result<Self::Batch<B>> {
                Ok(($($part::join::<B>(&Vec::from_iter(parts.iter().map(|own| &own.$index)))?,)*))
            }
        }
    };
}
for_each_tuple!(tuple);

/// Samples to be cut into batches. They are in memory, or are [read when they are needed](Self::from_fn).
///
/// ```
/// use shapewise::prelude::*;
///
/// let images = Tensor::<s![100, 1, 8, 8]>::zeros();
/// let labels = Tensor::<s![100], i64>::zeros();
/// let data = Dataset::new((images, labels))?;
///
/// let mut rng = StdRng::seed_from_u64(0);
/// for (images, labels) in data.batches(Const::<32>).shuffled(&mut rng) {
///     let _: (Tensor<s![32, 1, 8, 8]>, Tensor<s![32], i64>) = (images, labels);
/// }
/// let sizes: Vec<_> = data.batches(Dyn(32)).map(|(_, labels)| labels.len()).collect();
/// assert_eq!(sizes, [32, 32, 32, 4]);
/// # Ok::<(), shapewise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "TensorDataset")]
pub struct Dataset<T> {
    pub(super) samples: T,
    pub(super) len: usize,
}

impl<T: Samples> Dataset<T> {
    /// Takes a tensor, or a tuple such as `(inputs, labels)`.
    ///
    /// # Errors
    /// If the tensors have different numbers of samples.
    pub fn new(samples: T) -> Result<Self> {
        let shapes = samples.shapes();
        let len = shapes[0][0];
        if shapes.iter().any(|shape| shape[0] != len) {
            return Err(Error::op(
                "Dataset::new",
                &shapes,
                "the first axes, which count the samples, must be equal",
            ));
        }
        Ok(Self { samples, len })
    }

    /// All the samples.
    pub fn samples(&self) -> &T {
        &self.samples
    }
}

impl<T: Source> Dataset<T> {
    /// The number of samples.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// One pass over the samples, in batches of `size`.
    ///
    /// With `Dyn(n)` the last batch may be short. With `Const::<N>` every batch is whole, and the
    /// samples left over are in [`Batches::remainder`].
    ///
    /// # Panics
    /// If `size` is 0, or is static and larger than a data set that is not empty: a loop over no
    /// batches would train nothing and say nothing.
    ///
    /// After the last batch, if there is a remainder and it was neither taken nor [dropped](Batches::drop_remainder).
    /// [Shuffled](Batches::shuffled) batches drop it, as it is other samples in each pass.
    #[track_caller]
    #[doc(alias = "DataLoader")]
    pub fn batches<B: Dim>(&self, size: B) -> Batches<'_, T, B> {
        let (count, len) = (size.size(), self.len);
        assert!(count > 0, "a batch needs at least 1 sample");
        assert!(
            B::SIZE.is_none() || count <= len || len == 0,
            "{len} samples do not fill one batch of {count}; use a smaller size, or `Dyn({count})`"
        );
        let end = if B::SIZE.is_some() { len - len % count } else { len };
        let remainder = Arc::new(Remainder {
            len: len - end,
            caller: Location::caller(),
            was_reached: AtomicBool::new(false),
            is_settled: AtomicBool::new(end == len),
        });
        Batches {
            samples: &self.samples,
            order: (0..len as i64).collect(),
            size,
            next: 0,
            end,
            remainder,
        }
    }
}

/// Sees to it that the samples after the last whole batch are not forgotten. They may be taken after the
/// loop, so only its drop can tell.
#[derive(Debug)]
struct Remainder {
    len: usize,
    caller: &'static Location<'static>,
    was_reached: AtomicBool,
    is_settled: AtomicBool,
}

impl Drop for Remainder {
    fn drop(&mut self) {
        assert!(
            !*self.was_reached.get_mut() || *self.is_settled.get_mut() || std::thread::panicking(),
            "the batches at {} left out the last {} samples: use a `Dyn` size, take `remainder()`, or call `drop_remainder()`",
            self.caller,
            self.len
        );
    }
}

/// An iterator over the batches of a [`Dataset`].
#[derive(Clone, Debug)]
pub struct Batches<'a, T, B> {
    samples: &'a T,
    order: Vec<i64>,
    size: B,
    next: usize,
    /// Where the remainder starts.
    end: usize,
    remainder: Arc<Remainder>,
}

impl<T: Source, B: Dim> Batches<'_, T, B> {
    /// Puts the samples that are still to come in a random order.
    #[must_use]
    pub fn shuffled(mut self, rng: &mut (impl Rng + ?Sized)) -> Self {
        trace::forbid("shuffled", trace::DRAWS, None);
        self.order[self.next..].shuffle(rng);
        self.drop_remainder()
    }

    /// Allows the [`remainder`](Self::remainder) to be left out.
    #[must_use]
    #[doc(alias = "drop_last")]
    pub fn drop_remainder(self) -> Self {
        self.remainder.is_settled.store(true, Relaxed);
        self
    }

    /// The samples that are too few for a last batch of a static size, if there are any.
    pub fn remainder(&self) -> Option<T::Item<Dyn>> {
        self.remainder.is_settled.store(true, Relaxed);
        (self.end < self.order.len()).then(|| self.samples.take::<Dyn>(&self.order[self.end..]))
    }

    /// Prepares the batches on another thread, up to so many `ahead` of the one in use. They and their order stay the same.
    ///
    /// # Panics
    /// When the batch comes for which that thread panicked.
    #[doc(alias = "num_workers")]
    pub fn prefetched(self, ahead: usize) -> Prefetched<T::Item<B>>
    where
        T: Clone + Send + 'static,
        B: Send + 'static,
        T::Item<B>: Send,
    {
        let Self { samples, order, size, next, end, remainder } = self;
        let (samples, count) = (samples.clone(), (end - next).div_ceil(size.size()));
        Prefetched::spawn(count, ahead, move |send| {
            let mut batches = Batches { samples: &samples, order, size, next, end, remainder };
            batches.all(send);
        })
    }
}

impl<T: Source, B: Dim> Iterator for Batches<'_, T, B> {
    type Item = T::Item<B>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(indices) = self.order[self.next..self.end].chunks(self.size.size()).next() else {
            self.remainder.was_reached.store(true, Relaxed);
            return None;
        };
        self.next += indices.len();
        Some(self.samples.take::<B>(indices))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = (self.end - self.next).div_ceil(self.size.size());
        (count, Some(count))
    }
}

impl<T: Source, B: Dim> ExactSizeIterator for Batches<'_, T, B> {}
