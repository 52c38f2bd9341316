//! Files: safetensors and PyTorch's for weights, NumPy's `.npy` and `.npz`, and IDX for data sets such as MNIST.
//!
//! A reader trusts nothing in a file, and allocates no more than the file really holds.

mod archive;
pub(crate) mod atomic;
pub(crate) mod build_inputs;
pub(crate) mod bytes;
mod fault;
pub(crate) mod formats;
mod idx;
mod keys;
mod npy;
mod npy_header;
mod npz;
mod pattern;
mod pickle;
mod safetensors;
mod shards;
mod state_dict;
mod stored;
mod ties;
mod torch;
mod torch_files;

pub use archive::NPZ_MAX_EXPANSION;
pub use idx::{IDX_MAX_BYTES, load_idx};
pub use npy::{load_npy, save_npy};
pub use pattern::Pattern;
pub use state_dict::StateDict;
