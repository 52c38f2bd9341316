//! Attention, transformers and recurrent layers.

pub(crate) mod attention;
pub(crate) mod cell_kind;
pub(crate) mod gated;
pub(crate) mod grouped_attention;
pub(crate) mod kv_cache;
pub(crate) mod recurrent;
pub(crate) mod recurrent_cell;
pub(crate) mod rotary;
pub(crate) mod transformer;
