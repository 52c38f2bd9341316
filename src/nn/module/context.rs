//! Losses and values that layers report on the side.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::error::or_panic;
use crate::tensor::RawTensor;
use crate::{Element, Float, Tensor};

thread_local! {
    static CURRENT: RefCell<Option<ForwardContext>> = const { RefCell::new(None) };
}

/// What the layers of a model reported while it ran: auxiliary losses, and values to monitor.
///
/// A [`Trainer`](crate::train::Trainer) collects them by itself.
///
/// ```
/// use shapewise::prelude::*;
///
/// fn sparse(x: Tensor<s![2]>) -> Tensor<s![2]> {
///     ForwardContext::add_loss("sparsity", x.clone().abs().mean() * 0.5);
///     ForwardContext::monitor("largest", x.max());
///     x
/// }
///
/// let (y, context) = ForwardContext::collect(|| sparse(Tensor::from([1.0, -3.0])));
/// assert_eq!((y.sum() + context.loss()).item(), -1.0);
/// assert_eq!(context.values()["largest"], 1.0);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ForwardContext {
    losses: Vec<(String, RawTensor)>,
    monitored: Vec<(String, RawTensor)>,
}

impl ForwardContext {
    /// Runs `code`, and returns what it reported on this thread. An outer call does not get that too.
    pub fn collect<R>(code: impl FnOnce() -> R) -> (R, Self) {
        /// Restores the outer one on a panic too.
        struct Restore(Option<ForwardContext>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(Self::default())));
        (code(), CURRENT.take().unwrap_or_default())
    }

    /// Adds to the [`loss`](Self::loss). Under `no_grad` or in a plan, it may be that nothing collects it.
    ///
    /// # Panics
    /// If `loss` has a gradient and nothing collects it on this thread, as training would silently go without it.
    #[track_caller]
    pub fn add_loss<E: Float>(name: &str, loss: Tensor<(), E>) {
        let matters =
            loss.is_tracked() && !loss.raw().is_traced() && !crate::tensor::trace::is_folding();
        let is_collected = CURRENT
            .with_borrow_mut(|current| {
                current.as_mut().map(|own| own.losses.push((name.to_owned(), loss.into_raw())))
            })
            .is_some();
        assert!(
            is_collected || !matters,
            "nothing collects the loss {name:?}: train within `ForwardContext::collect`, and predict within `no_grad`"
        );
    }

    /// Adds to the [`values`](Self::values), if anything collects them.
    pub fn monitor<E: Element>(name: &str, value: Tensor<(), E>) {
        CURRENT.with_borrow_mut(|current| {
            current
                .iter_mut()
                .for_each(|own| own.monitored.push((name.to_owned(), value.raw().clone().detach())))
        });
    }

    /// The sum of the losses that were added; 0 if none was.
    #[track_caller]
    pub fn loss<E: Float>(&self) -> Tensor<(), E> {
        let zero = Tensor::<(), E>::zeros().into_raw();
        Tensor::from_raw(or_panic(
            self.losses
                .iter()
                .try_fold(zero, |sum, (_, loss)| sum.add(loss.clone().cast(E::DTYPE)?)),
        ))
    }

    /// [`values`](Self::values) as tensors in `f32`, which a plan can compute.
    pub(crate) fn tensors(&self) -> crate::Result<BTreeMap<String, RawTensor>> {
        let mut all = BTreeMap::<String, RawTensor>::new();
        for (name, value, count) in self.terms() {
            let term = value.clone().detach().cast(crate::DType::F32)?.scale(1.0 / count as f64)?;
            let sum = all.remove(name).into_iter().try_fold(term, RawTensor::add)?;
            all.insert(name.clone(), sum);
        }
        Ok(all)
    }

    /// Each term of a value, with what it is divided by.
    fn terms(&self) -> impl Iterator<Item = (&String, &RawTensor, usize)> {
        let count =
            |name: &String| self.monitored.iter().filter(|(other, _)| other == name).count();
        let losses = self.losses.iter().map(|(name, loss)| (name, loss, 1));
        losses.chain(self.monitored.iter().map(move |(name, value)| (name, value, count(name))))
    }

    /// By name, the sum of those losses, or the mean of those monitored values.
    pub fn values(&self) -> BTreeMap<String, f64> {
        let mut values = BTreeMap::new();
        for (name, value, count) in self.terms() {
            *values.entry(name.clone()).or_default() +=
                value.read("ForwardContext::values").scalar(&[]).as_f64() / count as f64;
        }
        values
    }
}
