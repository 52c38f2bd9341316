//! Attention and recurrent layers.

pub(crate) mod attention;
pub(crate) mod attention_mask;
pub(crate) mod attention_methods;
pub(crate) mod cache;
pub(crate) mod heads;
pub(crate) mod rnn;
