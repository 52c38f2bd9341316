//! Ranks sentences by how near their meaning is to the first one's, by `all-MiniLM-L6-v2`.
//!
//! `cargo run --release -p pretrained --example sentence_embeddings -- [--model FOLDER] [--save FILE] [QUERY SENTENCE..]`
//!
//! The folder holds `model.safetensors` and `tokenizer.json`. `--save` writes the sentences' vectors.

mod bert;
#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "it does not train")]
mod common;
mod hub;

use std::process::ExitCode;

use bert::{Bert, REPOSITORY, Tokens, WIDTH};
use common::Result;
use shapewise::prelude::*;
use tokenizers::{Tokenizer, TruncationParams};

/// Longer sentences are cut, as the model's own configuration says.
const MOST_TOKENS: usize = 256;
const EXAMPLE: [&str; 5] = [
    "How do I keep bread from going stale?",
    "The train to Lyon leaves from platform four.",
    "Store the loaf in a paper bag at room temperature, or freeze it in slices.",
    "Rust checks lifetimes when it compiles.",
    "This bakery sells out of croissants by nine.",
];

fn tokenize(
    options: &hub::Options,
    sentences: &[&str],
) -> std::result::Result<Vec<Vec<u32>>, tokenizers::Error> {
    let path = options.file(REPOSITORY, "tokenizer.json").map_err(|error| error.to_string())?;
    let mut tokenizer =
        Tokenizer::from_file(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    tokenizer.with_padding(None).with_truncation(Some(TruncationParams {
        max_length: MOST_TOKENS,
        ..Default::default()
    }))?;
    sentences
        .iter()
        .map(|&sentence| Ok(tokenizer.encode(sentence, true)?.get_ids().to_vec()))
        .collect()
}

/// The sentences' tokens in rows of `steps`, and how many each has.
fn padded<B: Dim, T: Dim>(
    sentences: &[Vec<u32>],
    (batch, steps): (B, T),
) -> (Tokens<B, T>, Tensor<s![B], i64>) {
    let token =
        |at: usize| sentences[at / steps.size()].get(at % steps.size()).map_or(0, |&id| id.into());
    (
        Tensor::from_fn_shaped((batch, steps), token),
        Tensor::from_fn_shaped((batch,), |row| sentences[row].len() as i64),
    )
}

/// Eagerly, a batch is only as long as its longest sentence.
fn embed_eagerly(model: &Bert, sentences: &[Vec<u32>]) -> Tensor<s![Dyn, { WIDTH }]> {
    let longest = sentences.iter().map(Vec::len).max().unwrap_or(0);
    let (tokens, lengths) = padded(sentences, (Dyn(sentences.len()), Dyn(longest)));
    no_grad(|| model.embed(tokens, &lengths))
}

/// One plan takes a sentence of any length.
fn embed_by_plan(model: &Bert, sentences: &[Vec<u32>]) -> Result<Tensor<s![Dyn, { WIDTH }]>> {
    let examples = [5, MOST_TOKENS].map(|len| padded(&[vec![0]], (Const::<1>, Dyn(len))));
    let mut plan = Plan::bounded(|(tokens, lengths)| model.embed(tokens, &lengths), examples)?;
    let mut vectors = Vec::new();
    for sentence in sentences.chunks(1) {
        let (tokens, lengths) = padded(sentence, (Const, Dyn(sentence[0].len())));
        vectors.extend(plan.run((&tokens, &lengths))?.as_slice());
    }
    Ok(Tensor::from_vec(vectors)?)
}

fn run() -> Result<()> {
    let options = hub::Options::parse("[QUERY SENTENCE..]")?;
    let sentences: Vec<_> = match options.words.len() {
        0 => EXAMPLE.to_vec(),
        1 => return Err("give a query and at least one sentence, each in quotes".into()),
        _ => options.words.iter().map(String::as_str).collect(),
    };
    let (tokens, model) = (
        tokenize(&options, &sentences).map_err(|error| error.to_string())?,
        Bert::from_file(&options.file(REPOSITORY, "model.safetensors")?)?,
    );
    let vectors = embed_eagerly(&model, &tokens);

    println!("{}", sentences[0]);
    let (cosines, order) =
        vectors.slice::<0>(1..).matmul(&vectors.select::<0>(0)).sort::<0>(SortOrder::Descending);
    for (cosine, index) in cosines.to_vec().into_iter().zip(order.to_vec()) {
        println!("{cosine:7.3}  {}", sentences[index as usize + 1]);
    }

    let planned = embed_by_plan(&model, &tokens)?;
    eprintln!(
        "as a plan, the vectors differ by at most {:.0e}",
        (&planned - &vectors).abs().max().item()
    );
    if let Some(path) = options.save {
        let mut results = StateDict::new();
        results.insert("eager", vectors);
        results.insert("planned", planned);
        results.save(path)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run())
}
