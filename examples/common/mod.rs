//! What the training examples share: a score and a way to exit.

use std::process::ExitCode;

use shapewise::prelude::*;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Prints an error as a sentence, where `main` would print its `Debug` form.
pub fn exit(outcome: Result<()>) -> ExitCode {
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// The percentage of `guesses` that are right.
pub fn accuracy<B: Dim>(guesses: &Tensor<s![B], i64>, labels: &Tensor<s![B], i64>) -> f32 {
    100.0 * guesses.eq(labels).cast::<f32>().mean().item()
}
