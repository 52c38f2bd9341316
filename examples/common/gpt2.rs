//! GPT-2 of distilgpt2's sizes, with the parameter names of Hugging Face's `GPT2LMHeadModel`.

use shapewise::prelude::*;

pub const REPOSITORY: &str = "distilbert/distilgpt2";
/// The most tokens of a prompt and its continuation.
pub const CONTEXT: usize = 1024;
pub const END_OF_TEXT: i64 = 50_256;
const VOCABULARY: usize = 50_257;
const WIDTH: usize = 768;
const HEADS: usize = 12;
const LAYERS: usize = 6;

pub type Tokens = Tensor<s![Dyn], i64>;
pub type Scores = Tensor<s![{ VOCABULARY }]>;
type Hidden = Tensor<s![1, Dyn, { WIDTH }]>;

#[derive(Module)]
struct Attention {
    #[module(transposed)]
    c_attn: Linear<WIDTH, { 3 * WIDTH }>,
    #[module(transposed)]
    c_proj: Linear<WIDTH, WIDTH>,
    cache: KvCache<s![1, { HEADS }, { CONTEXT }, { WIDTH / HEADS }]>,
}

impl Attention {
    fn of(&self, x: Hidden) -> Hidden {
        let [queries, keys, values] =
            self.c_attn.forward(x).chunk::<2, 3>().map(|own| own.split_heads::<HEADS>());
        self.c_proj.forward(
            self.cache
                .attend(&queries, &keys, &values, &AttentionMask::causal(), None)
                .merge_heads(),
        )
    }
}

#[derive(Module, Sequential)]
struct Mlp {
    #[module(transposed)]
    c_fc: Linear<WIDTH, { 4 * WIDTH }>,
    gelu: GeluTanh,
    #[module(transposed)]
    c_proj: Linear<{ 4 * WIDTH }, WIDTH>,
}

#[derive(Module)]
struct Block {
    ln_1: LayerNorm<WIDTH>,
    attn: Attention,
    ln_2: LayerNorm<WIDTH>,
    mlp: Mlp,
}

#[derive(Module)]
pub struct Gpt2 {
    #[module(rename = "transformer.wte")]
    words: Embedding<VOCABULARY, WIDTH>,
    #[module(rename = "transformer.wpe")]
    positions: Embedding<CONTEXT, WIDTH>,
    #[module(rename = "transformer.h")]
    blocks: [Block; LAYERS],
    #[module(rename = "transformer.ln_f")]
    norm: LayerNorm<WIDTH>,
}

impl Gpt2 {
    pub fn from_file(path: &std::path::Path) -> shapewise::Result<Self> {
        let mut weights = StateDict::load(path)?;
        // The file also has each layer's causal mask.
        for layer in 0..LAYERS {
            weights.remove(&format!("transformer.h.{layer}.attn.bias"));
        }
        Self::from_state_dict(weights)
    }

    /// Reads these `tokens` after those that it has read.
    pub fn read(&self, tokens: Tokens) -> Tensor<s![Dyn, { WIDTH }]> {
        let positions = self.blocks[0].attn.cache.positions(tokens.shape().0);
        let mut x =
            (self.words.forward(tokens) + self.positions.forward(positions)).unsqueeze::<0>();
        for block in &self.blocks {
            x = block.attn.of(block.ln_1.forward(&x)) + x;
            x = block.mlp.forward(block.ln_2.forward(&x)) + x;
        }
        x.squeeze::<0>()
    }

    /// Scores each token that could come after each of those that were [read](Self::read).
    pub fn score<D: Dim>(&self, x: Tensor<s![D, { WIDTH }]>) -> Tensor<s![D, { VOCABULARY }]> {
        self.norm.forward(x).matmul(&self.words.weight.transpose::<0, 1>())
    }

    /// The same for only the last of these `tokens`.
    pub fn next(&self, tokens: Tokens) -> Scores {
        let x = self.read(tokens);
        self.score(x.select::<0>(x.size::<0>() - 1).unsqueeze::<0>()).squeeze::<0>()
    }
}
