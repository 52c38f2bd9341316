//! Ops that users supply.

use std::sync::Arc;

use shapewise::plan::import::{Tensors, Value, op_error};
use shapewise::{DynTensor, Element, Result};

use super::node::Node;
use crate::error::Outcome;

pub type CustomOp = Arc<dyn Fn(&Call<'_>) -> Result<Tensors> + Send + Sync>;

/// A node, as [an op of your own](super::Model::with_op) sees it. An attribute or an input that the op does not ask for is an error.
pub struct Call<'n> {
    inputs: &'n Tensors,
    /// The place among those of each of the node's inputs.
    places: &'n [Option<usize>],
    node: &'n dyn Attributes,
}

/// A node, without its lifetimes.
trait Attributes {
    fn mark_read(&self, input: usize);
    fn int(&self, name: &str) -> Outcome<Option<i64>>;
    fn ints(&self, name: &str) -> Outcome<Option<Vec<i64>>>;
    fn float(&self, name: &str) -> Outcome<Option<f64>>;
    fn floats(&self, name: &str) -> Outcome<Option<Vec<f32>>>;
    fn text(&self, name: &str) -> Outcome<Option<String>>;
}

macro_rules! attributes {
    ($($(#[$doc:meta])* $name:ident $method:ident $type:ty;)*) => {
        impl Attributes for Node<'_, '_> {
            fn mark_read(&self, input: usize) {
                self.tensor(input);
            }

            $(fn $name(&self, name: &str) -> Outcome<Option<$type>> {
                Node::$method(self, name)
            })*
        }

        impl Call<'_> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If it has another type.
            pub fn $name(&self, name: &str) -> Result<Option<$type>> {
                self.node.$name(name).map_err(|_| op_error(format!("the attribute {name:?} has another type")))
            }
        )*}
    };
}

attributes! {
    /// An attribute that is an integer.
    int int i64;
    /// An attribute that is a list of integers.
    ints ints Vec<i64>;
    /// An attribute that is a float.
    float optional_float f64;
    /// An attribute that is a list of floats.
    floats floats Vec<f32>;
    /// An attribute that is a string.
    text text String;
}

impl Call<'_> {
    /// Whether the node has this input.
    pub fn has_input(&self, index: usize) -> bool {
        matches!(self.places.get(index), Some(Some(_)))
    }

    /// An input. If it is a constant, such as a weight or a shape, its elements can be read.
    ///
    /// # Errors
    /// If the node lacks it, or its elements are not `E`.
    pub fn input<E: Element>(&self, index: usize) -> Result<DynTensor<E>> {
        self.node.mark_read(index);
        let place = self.places.get(index).copied().flatten();
        self.inputs.get(place.ok_or_else(|| op_error(format!("it lacks its input {index}")))?)
    }
}

impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

pub fn convert(op: &CustomOp, node: &Node<'_, '_>) -> Outcome<Vec<Value>> {
    let given = Vec::from_iter((0..node.arity()).map(|index| node.peek(index)));
    let mut next = 0..;
    let places = Vec::from_iter(given.iter().map(|own| own.and_then(|_| next.next())));
    let operands = Vec::from_iter(given.into_iter().flatten());
    Ok(node.graph().trace(&operands, &|inputs| op(&Call { inputs, places: &places, node }))?)
}
