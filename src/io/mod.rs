//! Files: safetensors for weights, NumPy's `.npy` and `.npz`, and IDX for data sets such as MNIST.
//!
//! A reader trusts nothing in a file, and allocates no more than the file really holds.

pub(crate) mod atomic;
pub(crate) mod build_inputs;
pub(crate) mod bytes;
mod idx;
mod keys;
mod npy;
mod npy_header;
mod npz;
mod pattern;
mod safetensors;
mod state_dict;

pub use idx::{IDX_MAX_BYTES, load_idx};
pub use npy::{load_npy, save_npy};
pub use npz::NPZ_MAX_EXPANSION;
pub use pattern::Pattern;
pub use state_dict::StateDict;
