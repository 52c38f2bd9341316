//! A field that lets a layer be built only if its sizes divide.

use std::marker::PhantomData;

use rand::Rng;

use crate::nn::{Init, Module, Visitor, VisitorMut};
use crate::shape::symbolic::Exact;

/// It has an `Init` if the formula `D` leaves no remainder. `derive(Module)` passes that bound on to the models around it.
#[derive(Clone, Copy, Debug)]
pub struct Whole<D>(PhantomData<D>);

impl<D> Module for Whole<D> {
    fn visit(&self, _: &mut Visitor<'_>) {}

    fn visit_mut(&mut self, _: &mut VisitorMut<'_>) {}

    fn is_layer(&self) -> bool {
        false
    }
}

impl<D: Exact> Init for Whole<D> {
    fn init<R: Rng + ?Sized>(_: &mut R) -> Self {
        Self(PhantomData)
    }
}
