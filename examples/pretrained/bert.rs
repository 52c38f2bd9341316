//! A BERT encoder of MiniLM's sizes, with the parameter names of Hugging Face's `BertModel`.

use shapewise::prelude::*;

pub const REPOSITORY: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const WIDTH: usize = 384;
const HEADS: usize = 12;
const EPS: f64 = 1e-12;

pub type Tokens<B, T> = Tensor<s![B, T], i64>;
type Hidden<B, T> = Tensor<s![B, T, { WIDTH }]>;

#[derive(Module)]
struct Embeddings {
    word_embeddings: Embedding<30522, WIDTH>,
    position_embeddings: Embedding<512, WIDTH>,
    token_type_embeddings: Embedding<2, WIDTH>,
    #[module(rename = "LayerNorm", eps = EPS)]
    norm: LayerNorm<WIDTH>,
}

impl Embeddings {
    fn of<B: Dim, T: Dim>(&self, tokens: Tokens<B, T>) -> Hidden<B, T> {
        let positions = Tensor::from_fn_shaped((tokens.shape().1,), |position| position as i64);
        let words = self.word_embeddings.forward(tokens);
        // Every token is of the first type: there are no pairs of sentences here.
        let kind =
            self.token_type_embeddings.forward(Tensor::scalar(0)).broadcast_to(words.shape());
        let places = self.position_embeddings.forward(positions).broadcast_to(words.shape());
        self.norm.forward(words + kind + places)
    }
}

#[derive(Module)]
struct SelfAttention {
    query: Linear<WIDTH, WIDTH>,
    key: Linear<WIDTH, WIDTH>,
    value: Linear<WIDTH, WIDTH>,
}

impl SelfAttention {
    fn of<B: Dim, T: Dim>(&self, x: &Hidden<B, T>, mask: &AttentionMask) -> Hidden<B, T> {
        let (batch, steps, _) = x.shape();
        let by_head = (batch, steps, Const::<HEADS>, Const::<{ WIDTH / HEADS }>);
        let [queries, keys, values] = [&self.query, &self.key, &self.value]
            .map(|layer| layer.forward(x.clone()).reshape_to(by_head).transpose::<1, 2>());
        queries.attention(&keys, &values, mask, None).transpose::<1, 2>().reshape_to(x.shape())
    }
}

/// What follows each part of a layer: back to the model's width, plus the part's input, and normalised.
#[derive(Module)]
struct Output<const I: usize> {
    dense: Linear<I, WIDTH>,
    #[module(rename = "LayerNorm", eps = EPS)]
    norm: LayerNorm<WIDTH>,
}

impl<const I: usize> Output<I> {
    fn of<B: Dim, T: Dim>(
        &self,
        result: Tensor<s![B, T, { I }]>,
        input: Hidden<B, T>,
    ) -> Hidden<B, T> {
        self.norm.forward(self.dense.forward(result) + input)
    }
}

#[derive(Module)]
struct Layer {
    #[module(rename = "attention.self")]
    attention: SelfAttention,
    #[module(rename = "attention.output")]
    attended: Output<WIDTH>,
    #[module(rename = "intermediate.dense")]
    widen: Linear<WIDTH, 1536>,
    output: Output<1536>,
}

#[derive(Module)]
pub struct Bert {
    embeddings: Embeddings,
    #[module(rename = "encoder.layer")]
    layers: [Layer; 6],
}

impl Bert {
    pub fn from_file(path: &std::path::Path) -> shapewise::Result<Self> {
        let mut model = Self::init(&mut StdRng::seed_from_u64(0));
        // The file also has a head that sentence vectors do not use, and the list 0, 1, 2 and so on.
        let leniency = Leniency::default().with_unused(["pooler.*", "embeddings.position_ids"]);
        model.load_partial(&StateDict::load(path)?, &leniency).map(|_| model)
    }

    /// A vector of length 1 for each sentence: the mean over its first `lengths` tokens.
    pub fn embed<B: Dim, T: Dim>(
        &self,
        tokens: Tokens<B, T>,
        lengths: &Tensor<s![B], i64>,
    ) -> Tensor<s![B, { WIDTH }]> {
        let is_token = lengths.length_to_mask(tokens.shape().1);
        let mask = AttentionMask::default().ignoring_keys(&!&is_token);
        let mut x = self.embeddings.of(tokens);
        for layer in &self.layers {
            x = layer.attended.of(layer.attention.of(&x, &mask), x);
            x = layer.output.of(layer.widen.forward(x.clone()).gelu(), x);
        }
        x.masked_average::<1>(is_token.unsqueeze::<2>().broadcast_to(x.shape()))
            .normalize::<1>(2.0, 1e-12)
    }
}
