//! The public API, as a user calls it. One program, so that it is linked once.

mod allocations;
mod attention_masks;
mod autograd;
mod batches;
mod checkpoints;
mod class_axes;
mod common;
mod dynamic;
mod edge_cases;
mod emitted;
mod errors;
mod extreme_values;
mod formats;
mod idx;
mod initialization;
mod layer_errors;
#[path = "../../benches/models/mod.rs"]
#[expect(dead_code, reason = "some are only benchmarked")]
mod models;
mod modules;
mod mutations;
mod numpy;
mod output_shapes;
mod parameters;
mod plan_files;
mod plan_interfaces;
mod plan_state;
mod plans;
mod printing;
mod pytorch_table;
mod quantized;
mod reference;
mod sampling;
mod shapes;
mod threads;
mod trainer;
mod training;
mod trajectories;
mod unplannable;
mod weight_files;
mod weights;
mod window_errors;
mod window_layers;
mod window_models;
