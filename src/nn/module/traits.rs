//! The traits of a model.

use std::path::Path;

use rand::Rng;

use super::loading;
use super::state_dict::{self, Leniency};
use super::visit::{Entry, Visitor, VisitorMut, visit};
use crate::io::StateDict;
use crate::nn::Mode;
use crate::{Result, Tensor};

/// A layer or model that can take an input `X`.
///
/// Whatever takes a tensor also takes a reference to it, alone or as the first of a pair. `How` is for that, and is never written.
///
/// ```
/// use shapewise::prelude::*;
///
/// #[derive(Module)]
/// struct Block<const C: usize> {
///     conv: Conv2d<C, C, 3, 1, 1>,
///     bn: BatchNorm2d<C>,
/// }
///
/// impl<B: Dim, const C: usize, H: Dim, W: Dim> Forward<Tensor<s![B, {C}, H, W]>> for Block<C> {
///     type Output = Tensor<s![B, {C}, H, W]>;
///
///     fn forward(&self, x: Tensor<s![B, {C}, H, W]>) -> Self::Output {
///         (self.bn.forward(self.conv.forward(x.clone())) + x).relu()
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take `{X}`",
    label = "this input does not fit",
    note = "the input must have the axes and the element type that the layer takes; `.fit()` gives a tensor other dims of the same sizes"
)]
pub trait Forward<X, How = Owned> {
    /// What it returns for that input, shape included.
    type Output;

    /// Computes the output.
    ///
    /// # Panics
    /// If a `Dyn` size of `x` does not fit.
    fn forward(&self, x: X) -> Self::Output;

    /// [`forward`](Self::forward), with an error where an op would panic, and nothing printed. It is for inputs whose sizes or indices come from outside.
    ///
    /// It unwinds out of `forward`, and so is not there with `panic = "abort"`. Any other panic stays one.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let layer = Linear::<3, 2>::init(&mut StdRng::seed_from_u64(0));
    /// let request = Tensor::<s![Dyn, Dyn]>::zeros_shaped((Dyn(8), Dyn(4)));
    /// assert!(layer.try_forward(&request).unwrap_err().to_string().contains("must have 3 features"));
    /// ```
    ///
    /// # Errors
    /// That of the first op that fails. What ran before it has had its effects, as on a [`State`](crate::nn::State).
    #[cfg(panic = "unwind")]
    fn try_forward(&self, x: X) -> Result<Self::Output> {
        crate::error::catching(|| self.forward(x))
    }
}

/// The `How` of a [`Forward`] that takes its input as it is written to.
#[derive(Debug)]
pub enum Owned {}

/// The `How` of a [`Forward`] that clones a borrowed tensor, which copies no elements.
#[derive(Debug)]
pub enum Borrowed {}

#[diagnostic::do_not_recommend]
impl<M: Forward<Tensor<S, E>> + ?Sized, S, E> Forward<&Tensor<S, E>, Borrowed> for M {
    type Output = M::Output;

    #[track_caller]
    fn forward(&self, x: &Tensor<S, E>) -> M::Output {
        self.forward(x.clone())
    }
}

#[diagnostic::do_not_recommend]
impl<M: Forward<(Tensor<S, E>, T)> + ?Sized, S, E, T> Forward<(&Tensor<S, E>, T), Borrowed> for M {
    type Output = M::Output;

    #[track_caller]
    fn forward(&self, (x, other): (&Tensor<S, E>, T)) -> M::Output {
        self.forward((x.clone(), other))
    }
}

/// Something with named parameters, buffers and modes, or with none. Usually
/// [derived](derive@crate::nn::Module).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a module",
    note = "derive `Module` for it, or wrap a tensor in `Param` or `Buffer`",
    note = "for plain data, which is neither trained nor saved, mark the field `#[module(skip)]`"
)]
pub trait Module {
    /// Calls [`Visitor::child`] with each module that this one holds.
    fn visit(&self, visitor: &mut Visitor<'_>);

    /// Calls [`VisitorMut::child`] with the same modules under the same names.
    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>);

    /// The name of its type, with no path and no parameters: `Linear`, `Conv`, or `tuple`.
    fn type_name(&self) -> &'static str {
        match std::any::type_name::<Self>() {
            name if name.starts_with('(') => "tuple",
            name if name.starts_with('[') => "array",
            name => {
                name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(name)
            }
        }
    }

    /// False for what layers are made of, such as a [`Param`](crate::nn::Param), which a walk over them leaves out. A
    /// wrapper that adds no name of its own should give the answer of what it wraps.
    fn is_layer(&self) -> bool {
        true
    }

    /// Puts every layer in `mode`.
    fn set_mode(&mut self, mode: Mode) {
        super::mode::choose(self, std::iter::repeat(Some(mode)));
    }

    /// Puts every layer in training mode: dropout drops, and batch norm learns its statistics.
    fn train(&mut self) {
        self.set_mode(Mode::Train);
    }

    /// Puts every layer in eval mode, for predictions.
    fn eval(&mut self) {
        self.set_mode(Mode::Eval);
    }

    /// How many numbers its parameters hold, frozen or not.
    fn parameter_count(&self) -> usize {
        let mut count = 0;
        visit(self, |_, entry| {
            if let Entry::Param(param, _) = entry {
                count += param.array.len();
            }
        });
        count
    }

    /// The current parameters by name. Later training does not change them.
    #[doc(alias = "named_parameters")]
    fn parameters(&self) -> StateDict {
        state_dict::collect(self, false)
    }

    /// The current parameters and buffers by name. Later training does not change them.
    ///
    /// # Panics
    /// If `rename` or `flatten` gave two of them the same key.
    fn state_dict(&self) -> StateDict {
        state_dict::collect(self, true)
    }

    /// Replaces every parameter and buffer, or none. Floats of any precision are converted.
    ///
    /// # Errors
    /// [`Error::Mismatch`](crate::Error::Mismatch), with every missing, unused and misshapen key.
    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        state_dict::replace(self, state.clone(), &Leniency::default(), None).map(drop)
    }

    /// Writes the parameters and buffers to a safetensors file, under PyTorch's names. A file
    /// already there is replaced all at once or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    fn save(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        self.state_dict().save(path)
    }

    /// [`load_state_dict`](Self::load_state_dict) from any file that [`StateDict::load`] reads. The mode is kept.
    ///
    /// # Errors
    /// If the file cannot be read or does not fit. The model is then unchanged.
    fn load_weights(&mut self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        state_dict::replace(
            self,
            StateDict::load(&path)?,
            &Leniency::default(),
            Some(path.as_ref()),
        )
        .map(drop)
    }
}

/// A module that its type alone describes. [`derive(Module)`](derive@crate::nn::Module) implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no default way to be initialised",
    note = "say how on its field: `#[module(init = |rng| ..)]`"
)]
pub trait Init: Module + Sized {
    /// A new one in training mode, with weights drawn as PyTorch draws them.
    fn init<R: Rng + ?Sized>(rng: &mut R) -> Self;

    /// A new one with the weights of any file that [`StateDict::load`] reads. It draws no weights, and holds
    /// the file's once.
    ///
    /// It predicts, as in eval mode, until a [`Trainer`](crate::train::Trainer) trains it. For a loop of your
    /// own, call [`train`](Module::train).
    ///
    /// # Errors
    /// If the file cannot be read, or [does not fit](crate::Mismatch).
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        loading::build(&mut || StateDict::load(&path), Some(path.as_ref()))
    }

    /// [`load`](Self::load) from a [`StateDict`], or a reference to one. They share their memory where they can.
    ///
    /// # Errors
    /// If it [does not fit](crate::Mismatch).
    fn from_state_dict(state: impl Into<StateDict>) -> Result<Self> {
        let mut state = state.into();
        loading::build(&mut || Ok(std::mem::take(&mut state)), None)
    }
}

/// What `derive(Module)` asks in place of `Layer: Init`, where the layer's sizes are generic.
///
/// For `Block::<64, 5>::init`, rustc shows a trait's own message only if that trait is on the block itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be built, as one of its sizes does not divide evenly",
    label = "in its layer `{Layer}`",
    note = "where the sizes are generic, add that as a bound: `Init` on this type",
    note = "a layer that has no `Init` at all needs `#[module(init = ..)]` on its field"
)]
#[doc(hidden)]
pub trait Builds<Layer> {
    fn layer<R: Rng + ?Sized>(rng: &mut R) -> Layer;
}

#[diagnostic::do_not_recommend]
impl<M, Layer: Init> Builds<Layer> for M {
    fn layer<R: Rng + ?Sized>(rng: &mut R) -> Layer {
        Layer::init(rng)
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<M: Module + ?Sized> Module for $pointer {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                (**self).visit(visitor);
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                (**self).visit_mut(visitor);
            }

            fn type_name(&self) -> &'static str {
                (**self).type_name()
            }

            fn is_layer(&self) -> bool {
                (**self).is_layer()
            }
        }
    )*};
}
pointers!(&mut M, Box<M>);

#[diagnostic::do_not_recommend]
impl<M: Init> Init for Box<M> {
    fn init<R: Rng + ?Sized>(rng: &mut R) -> Self {
        Self::new(M::init(rng))
    }
}

#[diagnostic::do_not_recommend]
impl<X, M: Forward<X> + ?Sized> Forward<X> for Box<M> {
    type Output = M::Output;

    #[track_caller]
    fn forward(&self, x: X) -> M::Output {
        (**self).forward(x)
    }
}
