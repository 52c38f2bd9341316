//! Continues texts with `distilgpt2`. One plan reads a prompt of any length, and then each new token.
//!
//! `cargo run --release -p pretrained --example generate -- [--model FOLDER] [--save FILE] [f16 | bf16 | int8 | int4] [PROMPT..]`
//!
//! The folder holds `model.safetensors` and `tokenizer.json`. `--save` writes each continuation's tokens, and the bytes of memory.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "it does not train")]
mod common;
#[path = "../common/counting.rs"]
#[expect(dead_code, reason = "it counts only bytes")]
mod counting;
#[path = "../common/gpt2.rs"]
mod gpt2;
mod hub;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use common::Result;
use gpt2::{CONTEXT, END_OF_TEXT, Gpt2, REPOSITORY, Scores, Tokens};
use shapewise::plan::WeightFormat;
use shapewise::prelude::*;
use tokenizers::Tokenizer;

#[global_allocator]
static ALLOCATOR: counting::Counting = counting::Counting::new(true);

const NEW_TOKENS: usize = 40;

fn compile(options: &hub::Options, format: Option<WeightFormat>) -> Result<Plan<Tokens, Scores>> {
    let model = Gpt2::from_file(&options.file(REPOSITORY, "model.safetensors")?)?;
    let examples = [3, CONTEXT].map(|len| Tokens::zeros_shaped((Dyn(len),)));
    // The closure owns the model, so that only the plan's copy of the weights is left.
    let plan = Plan::bounded(move |tokens| model.next(tokens), examples)?;
    Ok(format.map(|own| plan.quantize_weights_to(own)).transpose()?.unwrap_or(plan))
}

/// Takes the likeliest token each time, and prints its text.
fn continued(
    plan: &mut Plan<Tokens, Scores>,
    tokenizer: &Tokenizer,
    prompt: &str,
) -> Result<Vec<i64>> {
    let encoded = tokenizer.encode(prompt, false).map_err(|error| error.to_string())?;
    let (mut unread, mut new) =
        (Vec::from_iter(encoded.get_ids().iter().map(|&id| i64::from(id))), Vec::new());
    if !(1..=CONTEXT).contains(&unread.len()) {
        return Err(
            format!("a prompt must have from 1 to {CONTEXT} tokens, not {}", unread.len()).into()
        );
    }
    let (mut text, mut times, room) =
        (tokenizer.decode_stream(false), Vec::new(), CONTEXT + 1 - unread.len());
    print!("{prompt}");
    plan.reset();
    while new.len() < NEW_TOKENS.min(room) && new.last() != Some(&END_OF_TEXT) {
        let start = Instant::now();
        let token = plan.run(&unread)?.to_tensor().argmax().item();
        times.push(start.elapsed());
        print!(
            "{}",
            text.step(token as u32).map_err(|error| error.to_string())?.unwrap_or_default()
        );
        std::io::stdout().flush()?;
        new.push(token);
        unread = vec![token];
    }
    println!();
    eprintln!(
        "{} tokens read in {:.1?}, and the last one in {:.1?}",
        encoded.len(),
        times[0],
        times[times.len() - 1]
    );
    Ok(new)
}

fn run() -> Result<()> {
    let mut options = hub::Options::parse("[f16 | bf16 | int8 | int4] [PROMPT..]")?;
    let format = match options.words.first().map(String::as_str) {
        Some("f16") => Some(WeightFormat::F16),
        Some("bf16") => Some(WeightFormat::BF16),
        Some("int8") => Some(WeightFormat::Int8),
        Some("int4") => Some(WeightFormat::Int4 { group: 32 }),
        _ => None,
    };
    let mut prompts = options.words.split_off(format.iter().len());
    prompts.extend(prompts.is_empty().then(|| "The shape of a tensor is".to_owned()));
    let path = options.file(REPOSITORY, "tokenizer.json")?;
    let tokenizer =
        Tokenizer::from_file(&path).map_err(|error| format!("{}: {error}", path.display()))?;

    let (mut plan, mut results) = (compile(&options, format)?, StateDict::new());
    let compiling = ALLOCATOR.take_peak();
    for (index, prompt) in prompts.iter().enumerate() {
        results.insert(
            format!("tokens_{index}"),
            Tokens::from_vec(continued(&mut plan, &tokenizer, prompt)?)?,
        );
    }
    let (held, summary) = (ALLOCATOR.take_peak(), plan.summary());
    let [compiling, all, weights, cache] =
        [compiling as usize, held as usize, summary.weight_bytes, summary.state_bytes]
            .map(|own| own / 1_000_000);
    eprintln!(
        "it holds {all} MB, with {weights} MB of weights and {cache} MB of cache; compiling took {compiling} MB"
    );
    results.insert("held", Tensor::scalar(held as i64));
    Ok(options.save.map_or(Ok(()), |path| results.save(path))?)
}

fn main() -> ExitCode {
    common::exit(run())
}
