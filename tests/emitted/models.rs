//! The functions that `build.rs` emits, and that the tests run eagerly.
#![allow(clippy::type_complexity, reason = "a list of layers is a long type")]

use shapewise::prelude::*;

#[derive(Module)]
pub struct Net {
    stem: (Conv2d<3, 8, 3, 2, 1>, BatchNorm2d<8>, Relu),
    depthwise: Conv2d<8, 8, 3, 1, 1, 1, 8>,
    grouped: Conv2d<8, 8, 3, 1, 2, 2, 2>,
    norm: BatchNorm2d<8>,
    query: Linear<8, 8>,
    head: Linear<64, 5>,
}

impl Net {
    pub fn new() -> Self {
        let mut net = Self::init(&mut StdRng::seed_from_u64(0));
        // Gives the batch norms statistics of their own.
        let _ = net.scores(Tensor::randn(&mut StdRng::seed_from_u64(1)));
        net.eval();
        net
    }

    pub fn scores(&self, image: Tensor<s![1, 3, 8, 8]>) -> Tensor<s![1, 5]> {
        let x = self.stem.forward(image);
        let x = (self.grouped.forward(self.depthwise.forward(x.clone())) + x).relu();
        let x = self.norm.forward(x);
        let (high, mean) =
            (MaxPool2d::<2>::default().forward(x.clone()), AvgPool2d::<2>::default().forward(x));
        let tokens = (&high, &mean).concat::<2>().flatten_from::<2>().transpose::<1, 2>();
        let weights =
            self.query.forward(tokens.clone()).matmul(&tokens.transpose::<1, 2>()).softmax::<-1>();
        let mixed = weights.matmul(&tokens).tanh();
        self.head.forward((&mixed - mixed.mean()).flatten_from::<1>())
    }
}

/// The steps that resize images, or that pool them in other ways.
#[derive(Module, Sequential)]
pub struct Resizer {
    #[module(mode = PadMode::Reflect)]
    pad: Pad2d<1, -1, 2, 0>,
    up: (ConvTranspose2d<3, 4, 3, 2, 1, 1>, Relu, ConvTranspose2d<4, 4, 2, 2, 0, 0, 1, 4>),
    #[module(divisor = Divisor::Fixed(3))]
    mean: Ceil<AvgPool2d<3, 2>>,
    peaks: (WithIndices<MaxPool2d<2>>, MaxUnpool2d<2>),
    #[module(mode = Interpolation::CUBIC)]
    resize: Upsample<[Scale<3, 4>; 2]>,
    #[module(samples = Tensor::scalar(0.5))]
    fractional: FractionalMaxPool2d<2, 9, 7>,
    adaptive: AdaptiveMaxPool2d<4, 3>,
    unfold: Unfold<[Window<2>; 2]>,
    fold: Fold<s![4, 3], [Window<2>; 2]>,
    shuffle: PixelShuffle<2>,
}

impl Resizer {
    pub fn warped(&self, image: Tensor<s![1, 3, 8, 8]>) -> Tensor<s![1, 1, 3, 5]> {
        let turn = Tensor::from([[[0.8, -0.6, 0.1], [0.6, 0.8, 0.0]]]);
        let grid = turn.affine_grid((Const::<3>, Const::<5>), false);
        self.forward(image).grid_sample(&grid, Interpolation::LINEAR, GridPadding::Reflection)
    }
}

pub type Question = (Tensor<s![2, 3]>, Tensor<s![2], i64>, Tensor<s![], bool>, Tensor<s![4]>);
pub type Answer = (Tensor<s![2, 2]>, Tensor<s![3], bool>, Tensor<s![2], i64>);

/// Integers, truth values, a scalar, an offset into an input, and an input that is not used.
pub fn look_up((x, rows, flag, _): Question) -> Answer {
    let table = Tensor::<s![4, 2]>::from_fn(|position| position as f32).exp();
    let picked = table.index_select::<0>(&(rows + 1)) * flag.cast::<f32>();
    (picked, x.select::<0>(1).gt(0.5), x.argmax_axis::<1>())
}

/// The steps that sort, scan, scatter and measure, and complex numbers.
pub fn rank(x: Tensor<s![3, 4]>) -> Tensor<s![3, 3]> {
    let (sorted, order) = x.sort::<1>(SortOrder::Descending);
    let spread =
        x.scatter::<1>(&order, sorted.cumsum::<1>()).scatter_add::<1>(&order.flip::<0>(), &x);
    let z = spread.complex(x.gt(0.0).choose(&x, order.cumsum::<0>().cast::<f32>()));
    (&z * z.conj().roll::<1>(1)).imag().cdist(&x, 3.0)
}

/// Every layer of sequences, and every normalisation.
#[derive(Module, Sequential)]
pub struct Reader {
    #[module(max_norm = 2.0, padding_index = 0)]
    words: Embedding<9, 8>,
    recurrent: (Lstm<8, 5, 2, 2>, Gru<10, 18>, Rnn<18, 6>, ProjectedLstm<6, 9, 8>),
    encoder: TransformerEncoderLayer<8, 2, 12>,
    attention: Residual<WithBiasKv<MultiheadAttention<8, 4>>>,
    norms: (
        RmsNorm<8>,
        GroupNorm<2, 4>,
        WithAffine<InstanceNorm1d<4>>,
        LocalResponseNorm<3>,
        NoRunningStats<BatchNorm1d<4>>,
    ),
    leaky:
        (Prelu, ChannelPrelu<4>, Rrelu, LeakyRelu, Elu, Celu, Selu, Brelu, AlphaDropout, Dropout1d),
    // These squash everything to one value, so the input also goes round them.
    smooth: Residual<(
        Gelu,
        GeluTanh,
        Silu,
        Mish,
        Softplus,
        LogSigmoid,
        Softsign,
        Gaussian,
        Tanhshrink,
        RmsNorm<8>,
    )>,
    hard: (
        Residual<(Hardswish, Hardshrink, Softshrink, Relu6, Hardtanh, Hardsigmoid)>,
        LayerNorm<8>,
        Glu,
        LogSoftmax,
    ),
}

/// The layers that take more than one tensor.
#[derive(Module)]
pub struct Stepper {
    bags: EmbeddingBag<9, 4>,
    #[module(mode = BagMode::Max)]
    peaks: EmbeddingBag<9, 4>,
    bilinear: Bilinear<4, 4, 4>,
    decoder: TransformerDecoderLayer<4, 2, 6>,
    cell: GruCell<4, 4>,
    lstm: Lstm<4, 3>,
}

pub type Memory = (Tensor<s![1, 2, 3]>, Tensor<s![1, 2, 3]>);

impl Stepper {
    pub fn step(&self, (words, state): (Tensor<s![2, 4], i64>, Memory)) -> Memory {
        let (mean, peak) = (self.bags.forward(words.clone()), self.peaks.forward(words.clone()));
        let x = self.bilinear.forward((mean.clone(), peak)).unsqueeze::<1>();
        let memory = self.bags.weight.detach().narrow::<0, 4>(0).broadcast::<s![2, 4, 4]>();
        let known = AttentionMask::default().ignoring_keys(&words.eq(0));
        let x = self.decoder.decode(x, &memory, &AttentionMask::causal(), &known).squeeze::<1>();
        self.lstm.step(self.cell.forward((x, mean)), state).1
    }
}

pub fn seeded<M: Init>() -> M {
    let mut model = M::init(&mut StdRng::seed_from_u64(0));
    model.eval();
    model
}

pub fn image() -> Tensor<s![1, 3, 8, 8]> {
    Tensor::randn(&mut StdRng::seed_from_u64(2))
}

/// [`Net`] in int8, apart from its attention.
pub fn int8_net() -> shapewise::Result<Plan<Tensor<s![1, 3, 8, 8]>, Tensor<s![1, 5]>>> {
    let net = Net::new();
    Plan::from_fn(|image| net.scores(image), image())?.quantize([&image()])
}

pub type Listener = (Conv1d<5, 5, 3, 1, 1>, Gru<4, 18>, Lstm<18, 5>, Flatten, Linear<25, 3>);

/// An embedding that is also the head, a gate on a chunk, and states: one in place, one shifted, and one of integers.
#[derive(Module)]
pub struct Talker {
    words: Embedding<200, 90>,
    gate: Linear<90, 180>,
    #[module(init = State::new(Tensor::ones()).with_name("Level \"1\" */"))]
    level: State<s![1, 90]>,
    #[module(name = "history")]
    history: State<s![3, 90]>,
    count: State<s![], i64>,
}

impl Talker {
    pub fn next(&self, word: Tensor<s![1], i64>) -> (Tensor<s![1, 200]>, Tensor<s![], i64>) {
        let both = self.gate.forward(self.words.forward(word));
        let gated = both.narrow::<1, 90>(0).softplus(1.0, 1.0) * both.narrow::<1, 90>(90).sigmoid();
        self.level.set(self.level.get() * 0.5 + gated.clamp(f32::NEG_INFINITY, 2.0));
        self.history.set((&self.history.get().narrow::<0, 2>(1), &self.level.get()).concat::<0>());
        self.count.set(self.count.get() + 1);
        let mean = self.history.get().mean_axis_keep::<0>();
        (mean.matmul(&self.words.weight.transpose::<0, 1>()), self.count.get())
    }
}

/// The int8 steps that [`Net`] lacks.
pub type Classifier = (Conv2d<3, 4, 3>, (GlobalAvgPool2d, Linear<4, 4>, Softmax));

pub fn classify((conv, head): &Classifier, image: Tensor<s![1, 3, 8, 8]>) -> Tensor<s![1, 4]> {
    let x = conv.forward(image);
    head.forward(
        MaxPool2d::<2>::default().forward(x.clone().sigmoid())
            - AvgPool2d::<2>::default().forward(x),
    )
}

/// The steps on `i16`, the other integer steps that work in 64 bits, and a state in integers.
#[derive(Module)]
pub struct Wide {
    convolutions: (Conv2d<3, 4, 3, 1, 1>, Relu, MaxPool2d<2>, Conv2d<4, 4, 3, 1, 1, 1, 4>),
    gru: Gru<4, 4>,
    encoder: TransformerEncoderLayer<4, 2, 8>,
    #[module(name = "hidden")]
    hidden: State<s![1, 1, 4]>,
}

impl Wide {
    pub fn next(&self, image: Tensor<s![1, 3, 8, 8]>) -> Tensor<s![1, 4, 4]> {
        let x = self.convolutions.forward(image);
        let x = (x.clone().tanh() * x.transpose::<2, 3>() - x).mean_axis::<3>();
        let (x, hidden) = self.gru.forward((x * 4.0, self.hidden.get()));
        self.hidden.set(hidden);
        let x = self.encoder.forward(x);
        x.matmul(&x.transpose::<1, 2>()).softmax::<2>()
    }

    pub fn plan() -> shapewise::Result<Plan<Tensor<s![1, 3, 8, 8]>, Tensor<s![1, 4, 4]>>> {
        let options = shapewise::plan::QuantizeOptions::default()
            .with_activations(shapewise::DType::I16)
            .with_integers_only(true);
        let model = seeded::<Self>();
        Plan::from_fn(|image| model.next(image), image())?
            .quantize_with([&image(), &-image(), &image()], &options)
    }
}

pub const EVERY_STEP: &str = "every_step i8";
pub const WIDE: &str = "wide_images i8";

/// An array of one of the importer's tests: its file, or its inputs or outputs for several runs.
pub fn tflite_case<E: shapewise::Element>(case: &str, key: &str) -> DynTensor<E> {
    let cases = shapewise::io::StateDict::load_npz("../../crates/import/tests/fixtures/tflite.npz");
    cases.unwrap().get(&format!("{case} by micro/{key}")).unwrap()
}

/// The same layers with other weights and scales for each seed.
pub fn updated(seed: u64) -> shapewise::Result<Plan<Tensor<s![1, 3, 8, 8]>, Tensor<s![1, 4]>>> {
    let (model, samples) =
        (Classifier::init(&mut StdRng::seed_from_u64(seed)), image() * (1 + seed) as f32);
    let options = shapewise::plan::QuantizeOptions::default().with_tolerance(f64::INFINITY);
    Plan::from_fn(|image| classify(&model, image), Tensor::zeros())?
        .quantize_with([&samples], &options)
}

pub type Samples = Tensor<s![1, Dyn], i16>;

pub fn samples(len: usize) -> Samples {
    Tensor::from_fn_shaped((Const, Dyn(len)), |at| (((at * at) as f32).sin() * 9000.0) as i16)
}

/// A mask on a spectrogram, from a mel spectrogram that it looks ahead in, and TFLite Micro's features of the same samples.
pub fn enhancer() -> shapewise::Result<DynPlan> {
    let (stft, layers) = (
        Stft::<22, 8>::default(),
        seeded::<(LogMelSpectrogram<8000, 22, 8, 3>, Conv1d<3, 12, 3, 1, 1>, Sigmoid)>(),
    );
    let enhance = |x: Samples| {
        let (spectra, mask) = (stft.forward(x.clone()), layers.forward(x.clone()));
        let masked = (spectra.real() * &mask).complex(spectra.imag() * mask);
        (
            stft.inverse(&masked, Dyn(160)),
            shapewise::signal::MicroFrontend::<40, 8, 3>::default().forward(x),
        )
    };
    DynPlan::from_fn(enhance, samples(160))
}

/// A cache, after a convolution that reads past the run's length.
#[derive(Module)]
pub struct Decoder {
    words: Embedding<40, 8>,
    conv: Conv1d<8, 8, 3, 1, 1>,
    layer: TransformerEncoderLayer<8, 2, 12>,
    cache: KvCache<s![1, 2, 20, 4]>,
}

impl Decoder {
    pub fn plan(
        format: shapewise::plan::WeightFormat,
    ) -> shapewise::Result<Plan<Tensor<s![1, Dyn], i64>, Tensor<s![1, Dyn, 40]>>> {
        let own = seeded::<Self>();
        let next = |words: Tensor<s![1, Dyn], i64>| {
            let x =
                own.conv.forward(own.words.forward(words).transpose::<1, 2>()).transpose::<1, 2>();
            own.layer
                .forward_cached(x, &AttentionMask::causal(), &own.cache)
                .matmul(&own.words.weight.transpose::<0, 1>())
        };
        Plan::bounded(next, [3, 10].map(|len| Tensor::zeros_shaped((Const, Dyn(len)))))?
            .quantize_weights_to(format)
    }
}

/// A layer for each step of training.
#[derive(Module)]
pub struct Learner {
    stem: (
        Conv2d<4, 6, 3, 1, 1>,
        BatchNorm2d<6>,
        Relu,
        Conv2d<6, 6, 3, 1, 1, 1, 6>,
        MaxPool2d<2>,
        Dropout,
    ),
    #[module(mode = PadMode::Reflect)]
    pad: Pad2d<1, 1, 1, 1>,
    narrow: (Conv2d<6, 8, 3, 2, 2>, AvgPool2d<2>),
    words: Embedding<5, 8>,
    #[module(dropout = 0.0)]
    attention: TransformerEncoderLayer<8, 2, 12>,
    gru: Gru<8, 5>,
}

pub type Lesson = (Tensor<s![2, 3, 8, 8]>, Tensor<s![2], i64>);
pub type Learning<'a> = shapewise::plan::TrainingPlan<'a, Learner, Adam, Lesson>;

pub fn lesson(seed: u64) -> Lesson {
    (Tensor::randn(&mut StdRng::seed_from_u64(seed)), Tensor::from([seed as i64 % 5, 2]))
}

type Backbone = Plan<Tensor<s![2, 3, 8, 8]>, Tensor<s![2, 4, 8, 8]>>;

pub fn backbone() -> shapewise::Result<Backbone> {
    Plan::compile(&seeded::<(Conv2d<3, 4, 3, 1, 1>, Relu)>(), lesson(0).0)?.quantize([&lesson(0).0])
}

impl Learner {
    fn scores(&self, features: Tensor<s![2, 4, 8, 8]>) -> Tensor<s![2, 5]> {
        let x = self.narrow.forward(self.pad.forward(self.stem.forward(features)));
        let words = self.words.forward(Tensor::from([[0_i64, 1, 1, 4], [3, 2, 1, 0]]));
        self.gru
            .forward(self.attention.forward(x.flatten_from::<2>().transpose::<1, 2>() + words))
            .mean_axis::<1>()
    }

    pub fn predict(&self, backbone: &Backbone, images: Tensor<s![2, 3, 8, 8]>) -> Tensor<s![2, 5]> {
        self.scores(backbone.forward(images))
    }
}

/// Runs `code` on the plan that trains a [`Learner`].
pub fn learning<R>(
    code: impl FnOnce(&mut Learning<'_>) -> shapewise::Result<R>,
) -> shapewise::Result<R> {
    let (backbone, mut rng) = (backbone()?, ChaCha12Rng::seed_from_u64(0));
    let mut trainer = Trainer::new(Learner::init(&mut rng), Adam::new(0.01).with_eps(0.01), rng)
        .with_max_norm(1.0)
        .with_average(0.5);
    let plan = trainer.compile(
        |own, (x, labels): Lesson| cross_entropy(&own.predict(&backbone, x), &labels),
        lesson(0),
    )?;
    code(&mut plan.with_prediction(|own, x| own.predict(&backbone, x), lesson(0).0)?)
}
