//! Samples that are read when they are needed, and batches that another thread prepares.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use super::batches::{Source, sealed};
use super::{Dataset, Samples};
use crate::{Dim, Error};

/// The samples of [`Dataset::from_fn`].
pub struct OnDemand<T, E>(Arc<dyn Fn(usize) -> Result<T, E> + Send + Sync>);

impl<T, E> Clone for OnDemand<T, E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T, E> std::fmt::Debug for OnDemand<T, E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OnDemand").finish_non_exhaustive()
    }
}

impl<T, E> sealed::Source for OnDemand<T, E> {}
impl<T: Samples, E: From<Error>> Source for OnDemand<T, E> {
    type Item<B: Dim> = Result<T::Batch<B>, E>;

    fn take<B: Dim>(&self, indices: &[i64]) -> Self::Item<B> {
        let read = |&index: &i64| {
            let sample = self.0(index as usize)?;
            if sample.shapes().iter().any(|sizes| sizes[0] != 1) {
                return Err(Error::op(
                    "Dataset::from_fn",
                    &sample.shapes(),
                    format!("sample {index} must have a first axis of size 1"),
                )
                .into());
            }
            Ok(sample)
        };
        let samples = indices.iter().map(read).collect::<Result<Vec<_>, E>>()?;
        Ok(T::join::<B>(&Vec::from_iter(&samples))?)
    }
}

impl<T: Samples, E: From<Error>> Dataset<OnDemand<T, E>> {
    /// So many samples, which need not fit in memory: `read` gives the one of a number when a batch needs it.
    ///
    /// Each of its tensors has a first axis of size 1. Each batch is a `Result`, which has the first error of `read`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let data = Dataset::from_fn(1_000, |index| -> shapewise::Result<_> {
    ///     // Read a file here.
    ///     Ok((Tensor::<s![1, 3, 8, 8]>::zeros(), Tensor::from([index as i64 % 10])))
    /// });
    /// for batch in data.batches(Const::<32>).shuffled(&mut StdRng::seed_from_u64(0)).prefetched(2) {
    ///     let (images, labels): (Tensor<s![32, 3, 8, 8]>, Tensor<s![32], i64>) = batch?;
    /// }
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    pub fn from_fn(
        len: usize,
        read: impl Fn(usize) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        Self { samples: OnDemand(Arc::new(read)), len }
    }
}

/// The iterator of [`Batches::prefetched`](super::Batches::prefetched). Dropping it stops its thread.
#[derive(Debug)]
pub struct Prefetched<T> {
    left: usize,
    /// `None` once the thread has ended.
    worker: Option<(Receiver<T>, JoinHandle<()>)>,
}

impl<T: Send + 'static> Prefetched<T> {
    /// `produce` sends `count` items, unless its argument returns false.
    pub(super) fn spawn(
        count: usize,
        ahead: usize,
        produce: impl FnOnce(&mut dyn FnMut(T) -> bool) + Send + 'static,
    ) -> Self {
        // The thread holds one more while it waits.
        let (sender, receiver) = sync_channel(ahead.min(count).saturating_sub(1));
        let thread = std::thread::spawn(move || produce(&mut |item| sender.send(item).is_ok()));
        Self { left: count, worker: Some((receiver, thread)) }
    }
}

impl<T> Iterator for Prefetched<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let item = self.worker.as_ref()?.0.recv().ok();
        self.left = self.left.saturating_sub(1);
        if item.is_none() {
            self.worker.take()?.1.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        item
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<T> ExactSizeIterator for Prefetched<T> {}

impl<T> Drop for Prefetched<T> {
    fn drop(&mut self) {
        if let Some((receiver, thread)) = self.worker.take() {
            drop(receiver);
            // A panic over a batch that nobody took has been printed, and changes no result.
            drop(thread.join());
        }
    }
}
