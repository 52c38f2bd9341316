//! What the training examples share: a progress bar, a score and a way to exit.

use std::io::{IsTerminal, stderr};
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

/// A bar that is redrawn in place on a terminal, and printed ten times anywhere else.
pub struct Progress {
    total: usize,
    done: usize,
    loss: Option<f32>,
}

impl Progress {
    const WIDTH: usize = 40;

    pub fn new(total: usize) -> Self {
        Self { total, done: 0, loss: None }
    }

    /// How much is done, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        self.done as f64 / self.total as f64
    }

    pub fn step(&mut self, loss: f32) {
        let loss = self.loss.map_or(loss, |mean| 0.95 * mean + 0.05 * loss);
        (self.done, self.loss) = (self.done + 1, Some(loss));
        let on_terminal = stderr().is_terminal();
        let redraws = if on_terminal { 200 } else { 10 };
        if self.done * redraws / self.total > (self.done - 1) * redraws / self.total {
            let bar = "█".repeat(self.done * Self::WIDTH / self.total);
            let end = if on_terminal && self.done < self.total { '\r' } else { '\n' };
            let (done, total, width) = (self.done, self.total, Self::WIDTH);
            eprint!("training {bar:░<width$} {done:>5}/{total}  loss {loss:.4}{end}");
        }
    }
}
