//! Modules that hold others, besides tuples and lists.

use std::collections::{BTreeMap, HashMap};
use std::ops::Add;

use crate::nn::{Forward, Module, Visitor, VisitorMut};

/// Returns its input, whatever that is.
#[derive(Module, Clone, Copy, Debug, Default)]
pub struct Identity;

impl<X> Forward<X> for Identity {
    type Output = X;

    #[track_caller]
    fn forward(&self, x: X) -> X {
        x
    }
}

/// `body(x) + shortcut(x)`, where the shortcut is by default `x` itself.
///
/// ```
/// use shapewise::prelude::*;
///
/// let block = Residual::<(Linear<4, 16>, Gelu, Linear<16, 4>)>::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![2, 4]> = block.forward(Tensor::<s![2, 4]>::ones());
/// ```
#[derive(Module, Clone, Debug)]
pub struct Residual<M, S = Identity> {
    /// The main path. Its keys get no name in front.
    #[module(flatten)]
    pub body: M,
    /// The path around it.
    pub shortcut: S,
}

impl<X: Clone, M: Forward<X, Output = A>, S: Forward<X, Output = B>, A: Add<B>, B> Forward<X>
    for Residual<M, S>
{
    type Output = A::Output;

    #[track_caller]
    fn forward(&self, x: X) -> A::Output {
        self.body.forward(x.clone()) + self.shortcut.forward(x)
    }
}

/// `None` has no keys, so a file for it must have none either.
impl<M: Module> Module for Option<M> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.iter().for_each(|module| module.visit(visitor));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.iter_mut().for_each(|module| module.visit_mut(visitor));
    }

    fn type_name(&self) -> &'static str {
        self.as_ref().map_or("None", M::type_name)
    }

    fn is_layer(&self) -> bool {
        self.as_ref().is_some_and(M::is_layer)
    }
}

/// `None` returns its input.
impl<X, M: Forward<X, Output = X>> Forward<X> for Option<M> {
    type Output = X;

    #[track_caller]
    fn forward(&self, x: X) -> X {
        match self {
            Some(layer) => layer.forward(x),
            None => x,
        }
    }
}

/// In a fixed order, so that what is drawn for them repeats.
fn by_name<'a, K: AsRef<str> + 'a, M>(
    entries: impl Iterator<Item = (&'a K, M)>,
) -> BTreeMap<&'a str, M> {
    entries.map(|(name, module)| (name.as_ref(), module)).collect()
}

macro_rules! maps {
    ($([$($generics:tt)*] $map:ty),*) => {$(
        /// As PyTorch's `ModuleDict` and `ParameterDict`.
        impl<K: AsRef<str>, M: Module, $($generics)*> Module for $map {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                by_name(self.iter()).into_iter().for_each(|(name, module)| visitor.child(name, module));
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                by_name(self.iter_mut()).into_iter().for_each(|(name, module)| visitor.child(name, module));
            }
        }
    )*};
}
maps!([] BTreeMap<K, M>, [S] HashMap<K, M, S>);

#[diagnostic::do_not_recommend]
impl Module for () {
    fn visit(&self, _: &mut Visitor<'_>) {}

    fn visit_mut(&mut self, _: &mut VisitorMut<'_>) {}

    fn is_layer(&self) -> bool {
        false
    }
}
