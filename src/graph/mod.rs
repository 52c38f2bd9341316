//! A model as a graph of ops on whole tensors, which knows no CPU.
//!
//! Tracing, importing and plan files make one, passes turn it into another, and [`plan`](crate::plan) lowers it to steps.

pub mod file;
pub mod ir;
pub mod layers;
pub mod passes;
pub mod quantize;
pub mod time;
pub mod trace;
pub mod train;

pub use ir::{
    Builder, Graph, Node, NodeId, Op, Origin, Port, Quantization, Source, TensorType, ValueId,
};
