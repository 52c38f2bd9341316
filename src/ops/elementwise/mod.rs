//! Functions of single elements.

pub(crate) mod activations;
pub(crate) mod assert_close;
pub(crate) mod binary;
pub(crate) mod binary_methods;
pub(crate) mod broadcasting;
pub(crate) mod cast;
pub(crate) mod check;
pub(crate) mod clamp;
pub(crate) mod closeness;
pub(crate) mod compare;
pub(crate) mod complex;
pub(crate) mod derivatives;
pub(crate) mod dropout;
pub(crate) mod logic;
pub(crate) mod operators;
pub(crate) mod unary;
