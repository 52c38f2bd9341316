//! The `shapewise` command.
#![forbid(unsafe_code)]

mod arrays;
mod bench;
mod dependency;
mod emit;
mod export;
mod import;
mod inspect;
mod model;
mod package;
mod progress;
mod quantize;
mod run;
mod svg;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Inspects, runs, times and quantizes a model, or writes it as Rust or as ONNX.
///
/// MODEL is a `.tflite`, `.onnx` or plan file. A quantized TFLite model gives TFLite Micro's results to the bit.
#[derive(Parser)]
#[command(
    name = "shapewise",
    bin_name = "shapewise",
    version,
    after_help = "\
Examples:
  shapewise inspect model.tflite
  shapewise run model.tflite --inputs in.npz --outputs out.npz
  shapewise bench model.tflite
  shapewise quantize float.tflite --samples samples.npz --to int8.plan
  shapewise emit model.tflite --to firmware --firmware
  shapewise import model.onnx --to model
  shapewise export model.plan --to model.onnx"
)]
enum Command {
    Inspect(inspect::Inspect),
    Run(run::Run),
    Bench(bench::Bench),
    Quantize(quantize::Quantize),
    Emit(emit::Emit),
    Import(import::Import),
    Export(export::Export),
}

/// Names from a file must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|own: char| own.is_control() && own != '\n', "?")
}

fn main() -> ExitCode {
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(message) => {
            return ExitCode::from(u8::from(message.print().is_err() || message.use_stderr()));
        }
    };
    let report = match command {
        Command::Inspect(own) => own.run(),
        Command::Run(own) => own.run(),
        Command::Bench(own) => own.run(),
        Command::Quantize(own) => own.run(),
        Command::Emit(own) => own.run(),
        Command::Import(own) => own.run(),
        Command::Export(own) => own.run(),
    };
    match report.and_then(|text| Ok(writeln!(std::io::stdout(), "{}", printable(&text))?)) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|own| own.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
