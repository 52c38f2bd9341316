//! The public API, as a user calls it. One program, so that it is linked once.

mod autograd;
mod batches;
mod common;
mod edge_cases;
mod errors;
mod idx;
mod modules;
mod printing;
mod reference;
mod shapes;
mod threads;
mod training;
mod weights;
