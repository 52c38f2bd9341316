//! Carrying a model's plain data, such as its layers' settings, over to the same model with another element.
//!
//! The derive cannot know what a skipped field's type can do. So it calls `offer` on a [`Probe`] behind
//! three references, and method look-up takes the first of three impls whose bounds the type meets.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;

use super::visit::{Entry, EntryMut, visit, visit_mut};
use crate::nn::{Module, Visitor, VisitorMut};
use crate::tensor::{RawTensor, Scalar};
use crate::{DynTensor, Element, Error, Result, Shape, Tensor};

/// A field's value, to be copied to a field of the same type.
pub(crate) trait Carried {
    fn copy(&self) -> Box<dyn Any>;

    /// Returns false if `value` is of another type.
    fn replace(&mut self, value: Box<dyn Any>) -> bool;
}

impl<T: Clone + 'static> Carried for T {
    fn copy(&self) -> Box<dyn Any> {
        Box::new(self.clone())
    }

    fn replace(&mut self, value: Box<dyn Any>) -> bool {
        value.downcast().map(|value| *self = *value).is_ok()
    }
}

/// Gives `to` the plain data of `from`.
pub(crate) fn carry(from: &(impl Module + ?Sized), to: &mut dyn Module) -> Result<()> {
    // Flattened layers share a key, and so may share a name.
    let (mut values, mut lost) = (BTreeMap::<_, VecDeque<_>>::new(), None);
    let path = |key: &str, name| [key, if key.is_empty() { "" } else { "." }, name].concat();
    visit(from, |key, entry| {
        if let Entry::Setting(name, value) = entry {
            values.entry(path(key, name)).or_default().push_back(value.map(Carried::copy));
        }
    });
    visit_mut(to, |key, entry| {
        if let EntryMut::Setting(name, field) = entry {
            let value = values.get_mut(&path(key, name)).and_then(VecDeque::pop_front).flatten();
            if !field.zip(value).is_some_and(|(field, value)| field.replace(value)) {
                lost.get_or_insert(path(key, name));
            }
        }
    });
    let left_over = || values.into_iter().find(|(_, rest)| !rest.is_empty()).map(|(path, _)| path);
    lost.or_else(left_over).map_or(Ok(()), |path| {
        let reason = format!(
            "the field {path:?} cannot be carried over: it must be `Clone` and of one type in both models, or a number or tensor of their element"
        );
        Err(Error::op("cast_to", &[], reason))
    })
}

/// What has a model's element in its type, and is converted with it.
pub trait OfElement: Sized {
    /// The same for any element.
    type Erased: Clone + 'static;

    fn erase(&self) -> Self::Erased;

    fn restore(erased: Self::Erased) -> Option<Self>;
}

impl<E: Element> OfElement for E {
    type Erased = Scalar;

    fn erase(&self) -> Scalar {
        self.to_scalar()
    }

    fn restore(erased: Scalar) -> Option<Self> {
        Some(E::from_scalar(erased))
    }
}

impl<E: Element> OfElement for DynTensor<E> {
    type Erased = RawTensor;

    fn erase(&self) -> RawTensor {
        self.raw.clone()
    }

    fn restore(erased: RawTensor) -> Option<Self> {
        erased.cast(E::DTYPE).ok().map(Self::from_raw)
    }
}

impl<S: Shape, E: Element> OfElement for Tensor<S, E> {
    type Erased = RawTensor;

    fn erase(&self) -> RawTensor {
        self.raw().clone()
    }

    fn restore(erased: RawTensor) -> Option<Self> {
        DynTensor::restore(erased)?.typed().ok()
    }
}

impl<T: OfElement> OfElement for Option<T> {
    type Erased = Option<T::Erased>;

    fn erase(&self) -> Self::Erased {
        self.as_ref().map(T::erase)
    }

    fn restore(erased: Self::Erased) -> Option<Self> {
        erased.map_or(Some(None), |erased| T::restore(erased).map(Some))
    }
}

impl<T: OfElement> OfElement for Vec<T> {
    type Erased = Vec<T::Erased>;

    fn erase(&self) -> Self::Erased {
        self.iter().map(T::erase).collect()
    }

    fn restore(erased: Self::Erased) -> Option<Self> {
        erased.into_iter().map(T::restore).collect()
    }
}

impl<T: OfElement, const N: usize> OfElement for [T; N] {
    type Erased = Vec<T::Erased>;

    fn erase(&self) -> Self::Erased {
        self.iter().map(T::erase).collect()
    }

    fn restore(erased: Self::Erased) -> Option<Self> {
        Vec::restore(erased)?.try_into().ok()
    }
}

/// Stands for a field of type `T`. `STATIC` says whether the derive can see that `T` borrows nothing:
/// a bound of `'static` does not steer method look-up, but fails the build.
#[derive(Debug)]
pub struct Probe<T, const STATIC: bool>(pub PhantomData<fn(T)>);

macro_rules! ways {
    ($(
        $way:ident [$($generics:tt)*] $probe:ty:
        |$name:ident, $value:ident, $visitor:ident| $read:expr, $write:expr;
    )*) => {$(
        #[allow(missing_docs, reason = "only the derive calls it")]
        pub trait $way<T> {
            fn offer(&self, name: &'static str, value: &T, visitor: &mut Visitor<'_>);

            fn offer_mut(&self, name: &'static str, value: &mut T, visitor: &mut VisitorMut<'_>);
        }

        impl<$($generics)*> $way<T> for $probe {
            fn offer(&self, $name: &'static str, $value: &T, $visitor: &mut Visitor<'_>) {
                $read
            }

            fn offer_mut(&self, $name: &'static str, $value: &mut T, $visitor: &mut VisitorMut<'_>) {
                $write
            }
        }
    )*};
}

ways! {
    ByClone [T: Clone + 'static] &&Probe<T, true>: |name, value, visitor|
        visitor.setting(name, value), visitor.setting(name, value);

    ByConversion [T: OfElement, const STATIC: bool] &Probe<T, STATIC>: |name, value, visitor|
        visitor.setting(name, &value.erase()),
        visitor.entry(EntryMut::Setting(name, Some(&mut Converted(value))));

    // A value of no size has nothing to lose.
    ByNothing [T, const STATIC: bool] Probe<T, STATIC>: |name, _value, visitor|
        if size_of::<T>() > 0 { visitor.entry(Entry::Setting(name, None)) },
        if size_of::<T>() > 0 { visitor.entry(EntryMut::Setting(name, None)) };
}

struct Converted<'a, T>(&'a mut T);

impl<T: OfElement> Carried for Converted<'_, T> {
    fn copy(&self) -> Box<dyn Any> {
        Box::new(self.0.erase())
    }

    fn replace(&mut self, value: Box<dyn Any>) -> bool {
        value
            .downcast()
            .ok()
            .and_then(|erased| T::restore(*erased))
            .map(|new| *self.0 = new)
            .is_some()
    }
}
