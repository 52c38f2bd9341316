//! What every model has: parameters, buffers, modes and files.

pub(crate) mod buffer;
pub(crate) mod carried;
pub(crate) mod context;
pub(crate) mod cures;
pub(crate) mod ext;
pub(crate) mod initializer;
pub(crate) mod loading;
pub(crate) mod mode;
pub(crate) mod outline;
pub(crate) mod param;
pub(crate) mod provenance;
pub(crate) mod settings;
pub(crate) mod state;
pub(crate) mod state_dict;
pub(crate) mod stream;
pub(crate) mod streams;
mod traits;
pub(crate) mod visit;
pub(crate) mod weight_norm;

pub use traits::*;
