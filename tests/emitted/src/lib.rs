//! The emitted code, with no `std` and no `unsafe`.
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs, clippy::pedantic)]

/// The steps that resize images.
pub mod resizer {
    shapewise::include_plan!("resizer");
}

/// Every other step on floats.
pub mod net {
    shapewise::include_plan!("net");
}

/// Every step on integers and truth values.
pub mod look_up {
    shapewise::include_plan!("look_up");
}

/// The steps that sort, scan, scatter and measure.
pub mod rank {
    shapewise::include_plan!("rank");
}

/// Recurrent layers, attention, norms and activations.
pub mod reader {
    shapewise::include_plan!("reader");
}

/// One step of a model with a state.
pub mod stepper {
    shapewise::include_plan!("stepper");
}

/// The steps in int8.
pub mod int8_net {
    shapewise::include_plan!("int8_net");
}

/// The steps with int8 weights.
pub mod listener {
    shapewise::include_plan!("listener");
}

/// State, a tied embedding and fused elementwise ops.
pub mod talker {
    shapewise::include_plan!("talker");
}

/// The same with int8 weights.
pub mod small_talker {
    shapewise::include_plan!("small_talker");
}

/// More steps in int8.
pub mod classifier {
    shapewise::include_plan!("classifier");
}

/// The steps on `i16`.
pub mod wide {
    shapewise::include_plan!("wide");
}

/// The steps of TensorFlow Lite's integer ops, from a file whose names look like code.
pub mod imported {
    shapewise::include_plan!("imported");
}

/// The steps on signals, as a stream.
pub mod enhancer {
    shapewise::include_plan!("enhancer");
}

/// A length for each run, a cache, and weights in halves.
pub mod decoder {
    shapewise::include_plan!("decoder");
}

/// The same with weights of four bits.
pub mod small_decoder {
    shapewise::include_plan!("small_decoder");
}

/// A loss that checks its input.
pub mod checked {
    shapewise::include_plan!("checked");
}

/// A layer from a weights file.
pub mod loaded {
    shapewise::include_plan!("loaded");
}

/// An input in the arena, and weights in a section.
pub mod camera {
    shapewise::include_plan!("camera");
}

/// The same model in patches, with a self-test.
pub mod small_camera {
    shapewise::include_plan!("small_camera");
}

/// Weights that can be replaced.
pub mod updated {
    shapewise::include_plan!("updated");
}

/// Those with state, and every other option.
pub mod updated_talker {
    shapewise::include_plan!("updated_talker");
}

/// The steps of training, on a frozen int8 backbone.
pub mod learner {
    shapewise::include_plan!("learner");
}
