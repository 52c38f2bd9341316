//! The backward pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Gradients;
use crate::error::or_panic;
use crate::shape::{OneElement, Shape};
use crate::tensor::{Backward, Node, NodeId, RawTensor, with_recording};
use crate::{DynTensor, Element, Float, Result, Tensor};

impl RawTensor {
    fn backward(&self, record: bool) -> Result<Gradients> {
        if self.array.len() != 1 {
            return self
                .refuse("backward", "the tensor must have one element; take its `sum` or `mean`");
        }
        self.backward_with(self.constant_like(1.0)?, record)
    }

    fn backward_with(&self, upstream: Self, record: bool) -> Result<Gradients> {
        if upstream.sizes() != self.sizes() {
            return self.refuse_with(&upstream, "backward_with", "the shapes must be equal");
        }
        let Some(root) = self.node.clone().filter(|node| node.tracked) else {
            let reason = "it depends on no parameter or `tracked` tensor; was it computed under `no_grad`, or detached?";
            return self.refuse("backward", reason);
        };
        // An op is newer than its inputs. So the newest node that waits has all of its gradient,
        // and a loop can visit a graph of any depth.
        let mut waiting = BTreeMap::from([(root.id, (root, upstream))]);
        let mut watched = BTreeMap::new();
        with_recording(record, || {
            while let Some((id, (node, gradient))) = waiting.pop_last() {
                if node.is_watched() {
                    watched.insert(id, gradient.clone());
                }
                let deliver =
                    &mut |source: &Arc<Node>, gradient| accumulate(&mut waiting, source, gradient);
                node.op.backward(gradient, &mut Backward { node: &node, deliver })?;
            }
            Ok(Gradients::new(watched))
        })
    }
}

fn accumulate(
    waiting: &mut BTreeMap<NodeId, (Arc<Node>, RawTensor)>,
    node: &Arc<Node>,
    gradient: RawTensor,
) -> Result<()> {
    let total = match waiting.remove(&node.id) {
        // Half precision has no arithmetic of its own.
        Some((_, earlier)) if earlier.dtype().size() == 2 => {
            let (dtype, wide) = (earlier.dtype(), crate::DType::F32);
            earlier.cast(wide)?.add(gradient.cast(wide)?)?.cast(dtype)?
        }
        Some((_, earlier)) => earlier.add(gradient)?,
        None => gradient,
    };
    waiting.insert(node.id, (Arc::clone(node), total));
    Ok(())
}

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::is_tracked`].
    pub fn is_tracked(&self) -> bool {
        self.raw.is_tracked()
    }

    /// As [`Tensor::detach`].
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::from_raw(self.raw.clone().detach())
    }
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::tracked`].
    #[must_use]
    pub fn tracked(self) -> Self {
        Self::from_raw(self.raw.watched())
    }

    /// As [`Tensor::backward`].
    ///
    /// # Errors
    /// If it has not exactly one element, or depends on nothing that is tracked.
    pub fn backward(&self) -> Result<Gradients> {
        self.raw.backward(false)
    }

    /// [`backward`](Self::backward) from a tensor of any shape, whose own gradient is `upstream`.
    ///
    /// # Errors
    /// If the shapes differ, or the tensor is not tracked.
    pub fn backward_with(&self, upstream: &Self) -> Result<Gradients> {
        self.raw.backward_with(upstream.raw.clone().detach(), false)
    }

    /// As [`Tensor::backward_tracked`].
    ///
    /// # Errors
    /// As for [`backward`](Self::backward).
    pub fn backward_tracked(&self) -> Result<Gradients> {
        self.raw.backward(true)
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Whether it was computed from a parameter or a [`tracked`](Self::tracked) tensor, in a way
    /// that a gradient can flow back through.
    pub fn is_tracked(&self) -> bool {
        self.raw().is_tracked()
    }

    /// The same values, through which no gradient flows.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::from_raw(self.raw().clone().detach())
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The same tensor, marked so that [`backward`](Self::backward) returns its gradient.
    ///
    /// Parameters are marked already. The gradient also flows on to whatever the tensor was
    /// computed from.
    #[must_use]
    #[doc(alias = "requires_grad", alias = "retain_grad")]
    pub fn tracked(self) -> Self {
        Self::from_raw(self.into_raw().watched())
    }

    /// The gradient of this one number for each parameter and tracked tensor that it depends on.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([1.0_f32, 2.0]).tracked();
    /// let gradients = (&x * &x).sum().backward();
    /// assert_eq!(gradients.get(&x).unwrap().to_vec(), [2.0, 4.0]);
    /// ```
    ///
    /// # Panics
    /// If it depends on nothing that is tracked, as after [`no_grad`](crate::no_grad), or if `Dyn`
    /// sizes give it several elements.
    #[track_caller]
    #[must_use = "the gradients are returned, not stored in the parameters"]
    pub fn backward(&self) -> Gradients
    where
        S: OneElement,
    {
        or_panic(self.raw().backward(false))
    }

    /// [`backward`](Self::backward) from a tensor of any shape, whose own gradient is `upstream`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([1.0_f32, 2.0]).tracked();
    /// let gradients = x.clone().square().backward_with(&Tensor::from([1.0, 10.0]));
    /// assert_eq!(gradients.get(&x).unwrap().to_vec(), [2.0, 40.0]);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes differ, or the tensor is not tracked.
    #[track_caller]
    #[must_use = "the gradients are returned, not stored in the parameters"]
    #[doc(alias = "vjp")]
    pub fn backward_with(&self, upstream: &Self) -> Gradients {
        or_panic(self.as_dyn().backward_with(upstream.as_dyn()))
    }

    /// [`backward`](Self::backward), with gradients that can be differentiated in turn.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::scalar(3.0_f32).tracked();
    /// let slope = (&x * &x * &x).backward_tracked().get(&x).unwrap();
    /// assert_eq!((slope.item(), slope.backward().get(&x).unwrap().item()), (27.0, 18.0));
    /// ```
    ///
    /// # Panics
    /// As for [`backward`](Self::backward).
    #[track_caller]
    #[must_use = "the gradients are returned, not stored in the parameters"]
    #[doc(alias = "create_graph")]
    pub fn backward_tracked(&self) -> Gradients
    where
        S: OneElement,
    {
        or_panic(self.raw().backward(true))
    }
}
