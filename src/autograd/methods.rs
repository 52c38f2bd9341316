//! The methods that ask for gradients.

use std::collections::BTreeSet;

use super::{Bundle, Gradients};
use crate::error::or_panic;
use crate::shape::{OneElement, Shape};
use crate::tensor::RawTensor;
use crate::{DynTensor, Element, Float, Inexact, Result, Tensor};

impl RawTensor {
    /// The gradient of a loss for itself.
    fn seed(&self, op: &'static str) -> Result<Self> {
        match self.array.len() {
            1 => self.constant_like(1.0),
            _ => self.refuse(op, "the tensor must have one element; take its `sum` or `mean`"),
        }
    }

    fn backward(self, record: bool) -> Result<Gradients> {
        let seed = self.seed("backward")?;
        self.pull_back("backward", seed, None, record).map(Gradients::new)
    }

    fn backward_with(&self, upstream: Self) -> Result<Gradients> {
        if upstream.sizes() != self.sizes() {
            return self.refuse_with(&upstream, "backward_with", "the shapes must be equal");
        }
        self.clone().pull_back("backward", upstream, None, false).map(Gradients::new)
    }

    fn grad(&self, inputs: &[Self], record: bool) -> Result<Vec<Self>> {
        let id = |(index, input): (usize, &Self)| match &input.node {
            Some(node) if node.tracked => Ok(node.id),
            _ => self.refuse("grad", format!("input {index} is not `tracked`")),
        };
        let ids = inputs.iter().enumerate().map(id).collect::<Result<Vec<_>>>()?;
        let found = self.clone().pull_back(
            "grad",
            self.seed("grad")?,
            Some(&BTreeSet::from_iter(ids.clone())),
            record,
        )?;
        let gradient = |(index, id)| match found.get(id) {
            Some(gradient) => Ok(Self::clone(gradient)),
            None => self.refuse(
                "grad",
                format!("it does not depend on input {index}; `backward` allows that"),
            ),
        };
        ids.iter().enumerate().map(gradient).collect()
    }
}

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::is_tracked`].
    pub fn is_tracked(&self) -> bool {
        self.raw.is_tracked()
    }

    /// As [`Tensor::detach`].
    pub fn detach(&self) -> Self {
        Self::from_raw(self.raw.clone().detach())
    }
}

impl<E: Inexact> DynTensor<E> {
    /// As [`Tensor::tracked`].
    pub fn tracked(self) -> Self {
        Self::from_raw(self.raw.into_leaf())
    }

    /// As [`Tensor::backward_with`].
    ///
    /// # Errors
    /// If the shapes differ, or the tensor is not tracked.
    pub fn backward_with(&self, upstream: &Self) -> Result<Gradients> {
        self.raw.backward_with(upstream.raw.clone().detach())
    }
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::grad`].
    ///
    /// # Errors
    /// If it has not exactly one element, or does not depend on each input, or one is not tracked.
    pub fn grad<X: Bundle>(&self, inputs: X) -> Result<X::Owned> {
        Ok(inputs.refill(&mut self.raw.grad(&inputs.leaves(), false)?.into_iter()))
    }

    /// As [`Tensor::grad_tracked`].
    ///
    /// # Errors
    /// As for [`grad`](Self::grad).
    pub fn grad_tracked<X: Bundle>(&self, inputs: X) -> Result<X::Owned> {
        Ok(inputs.refill(&mut self.raw.grad(&inputs.leaves(), true)?.into_iter()))
    }

    /// As [`Tensor::backward`].
    ///
    /// # Errors
    /// If it has not exactly one element, or depends on nothing that is tracked.
    pub fn backward(&self) -> Result<Gradients> {
        self.raw.clone().backward(false)
    }

    /// As [`Tensor::into_gradients`].
    ///
    /// # Errors
    /// As for [`backward`](Self::backward).
    pub fn into_gradients(self) -> Result<Gradients> {
        self.raw.backward(false)
    }

    /// As [`Tensor::backward_tracked`].
    ///
    /// # Errors
    /// As for [`backward`](Self::backward).
    pub fn backward_tracked(&self) -> Result<Gradients> {
        self.raw.clone().backward(true)
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Whether it was computed from a parameter or a [`tracked`](Self::tracked) tensor, in a way
    /// that a gradient can flow back through.
    pub fn is_tracked(&self) -> bool {
        self.raw().is_tracked()
    }

    /// The same values, through which no gradient flows.
    ///
    /// ```
    /// let x = shapewise::Tensor::scalar(3.0_f32).tracked();
    /// assert_eq!((x.detach() * &x).grad(&x).item(), 3.0);
    /// ```
    pub fn detach(&self) -> Self {
        Self::from_raw(self.raw().clone().detach())
    }
}

impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// The same tensor, marked so that [`backward`](Self::backward) returns its gradient.
    ///
    /// Parameters are marked already. The gradient also flows on to whatever the tensor was
    /// computed from.
    #[doc(alias = "requires_grad", alias = "requires_grad_", alias = "retain_grad")]
    pub fn tracked(self) -> Self {
        Self::from_raw(self.into_raw().into_leaf())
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
}

impl<S: Shape, E: Float> Tensor<S, E> {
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
        or_panic(self.raw().clone().backward(false))
    }

    /// [`backward`](Self::backward) that frees each op's saved values once it has passed that op, unless another
    /// tensor still leads to them. A training step then needs less memory, and updates the weights in place.
    ///
    /// ```
    /// let x = shapewise::Tensor::scalar(3.0_f32).tracked();
    /// assert_eq!((&x * &x).into_gradients().get(&x).unwrap().item(), 6.0);
    /// ```
    ///
    /// # Panics
    /// As for [`backward`](Self::backward).
    #[track_caller]
    #[must_use = "the gradients are returned, not stored in the parameters"]
    pub fn into_gradients(self) -> Gradients
    where
        S: OneElement,
    {
        or_panic(self.into_raw().backward(false))
    }

    /// The gradient of this one number for `inputs`: a tensor, or a tuple or list of them.
    ///
    /// It computes nothing else. An input may also be something in between, such as an activation.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (a, b) = (Tensor::scalar(2.0_f32).tracked(), Tensor::scalar(5.0).tracked());
    /// let (for_a, for_b) = (&a * &b).grad((&a, &b));
    /// assert_eq!((for_a.item(), for_b.item()), (5.0, 2.0));
    /// ```
    ///
    /// # Panics
    /// If an input is not tracked, or this does not depend on it.
    #[track_caller]
    pub fn grad<X: Bundle>(&self, inputs: X) -> X::Owned
    where
        S: OneElement,
    {
        or_panic(self.as_dyn().grad(inputs))
    }

    /// [`grad`](Self::grad), with gradients that can be differentiated in turn.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([1.0_f32, 2.0]).tracked();
    /// let slopes = x.clone().pow(3.0).sum().grad_tracked(&x);
    /// assert_eq!(slopes.sum().grad(&x).to_vec(), [6.0, 12.0]);
    /// ```
    ///
    /// # Panics
    /// As for [`grad`](Self::grad).
    #[track_caller]
    #[doc(alias = "create_graph")]
    pub fn grad_tracked<X: Bundle>(&self, inputs: X) -> X::Owned
    where
        S: OneElement,
    {
        or_panic(self.as_dyn().grad_tracked(inputs))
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
        or_panic(self.raw().clone().backward(true))
    }
}
