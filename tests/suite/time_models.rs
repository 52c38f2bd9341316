//! Random models of `[batch, 4, time]`, for the tests of streams and of run-time lengths.

use std::rc::Rc;

use shapewise::Result;
use shapewise::prelude::*;
use shapewise::signal::WindowFunction;

pub type Signal = Tensor<s![Dyn, 4, Dyn]>;

#[derive(Clone)]
pub struct Model {
    /// What it is made of, for a test that fails.
    pub text: String,
    /// Its chunks must be a multiple of the first, and it gives the second for so many.
    pub rates: [usize; 2],
    function: Rc<dyn Fn(DynTensor) -> Result<DynTensor>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ops {
    /// Those that have steps in integers.
    Integer,
    Streamed,
    /// Also those that read the whole clip.
    Bounded,
}

impl Model {
    fn new(
        text: impl Into<String>,
        rates: [usize; 2],
        function: impl Fn(DynTensor) -> Result<DynTensor> + 'static,
    ) -> Self {
        Self { text: text.into(), rates, function: Rc::new(function) }
    }

    pub fn forward(&self, x: Signal) -> Signal {
        (self.function)(x.into_dyn()).and_then(DynTensor::typed).expect(&self.text)
    }

    fn then(self, next: Self) -> Self {
        let rates = [0, 1].map(|side| self.rates[side] * next.rates[side]);
        Self::new(format!("{}, {}", self.text, next.text), rates, move |x| {
            (next.function)((self.function)(x)?)
        })
    }

    pub fn random(rng: &mut StdRng, ops: Ops) -> Self {
        let mut model = convolution(rng, true);
        for _ in 0..rng.random_range(1..5) {
            let next = if rng.random_bool(0.6) || model.rates.iter().any(|&own| own > 4) {
                same_length(rng, ops)
            } else {
                resampling(rng, ops)
            };
            model = model.then(next);
        }
        model
    }
}

fn weight(rng: &mut StdRng, sizes: &[usize]) -> DynTensor {
    (DynTensor::randn(sizes, rng).unwrap() / (sizes[1..].iter().product::<usize>() as f32).sqrt())
        .unwrap()
}

/// If it `keeps` the length, any of its padding may be after the signal, which a stream waits for.
fn convolution(rng: &mut StdRng, keeps: bool) -> Model {
    let (kernel, dilation, groups) =
        (rng.random_range(1..5), rng.random_range(1..4), [1, 1, 2, 4][rng.random_range(0..4)]);
    let (stride, reach) = (if keeps { 1 } else { rng.random_range(1..4) }, (kernel - 1) * dilation);
    let after = if rng.random_bool(0.6) { 0 } else { rng.random_range(0..=reach) };
    let before = if keeps { reach - after } else { rng.random_range(0..=reach) };
    let mode = [
        None,
        None,
        Some(PadMode::ZEROS),
        Some(PadMode::Constant(0.5)),
        Some(PadMode::Replicate),
        Some(PadMode::Reflect),
    ][rng.random_range(0..6)];
    let (weight, bias, has_relu) =
        (weight(rng, &[4, 4 / groups, kernel]), weight(rng, &[4]), rng.random_bool(0.4));
    let window = WindowSizes::new(kernel).with_stride(stride).with_dilation(dilation);
    Model::new(
        format!("conv {kernel}/{stride}/{dilation}/{groups} {before}+{after} {mode:?}"),
        [stride, 1],
        move |x| {
            let y = match mode {
                Some(mode) => x.pad(&[(before as isize, after as isize)], mode)?.conv(
                    &weight,
                    Some(&bias),
                    &[window],
                    groups,
                ),
                None => x.conv(
                    &weight,
                    Some(&bias),
                    &[window.with_uneven_padding(before, after)],
                    groups,
                ),
            }?;
            if has_relu { y.relu() } else { Ok(y) }
        },
    )
}

type Steps = Tensor<s![Dyn, Dyn, 4]>;

fn on_steps<L: Init + Forward<Steps, Output = Steps> + 'static>(
    name: &str,
    rng: &mut StdRng,
) -> Model {
    let mut layer = L::init(rng);
    layer.eval();
    Model::new(name, [1, 1], move |x| {
        layer.forward(x.transpose(1, 2)?.typed()?).into_dyn().transpose(1, 2)
    })
}

fn same_length(rng: &mut StdRng, ops: Ops) -> Model {
    match rng.random_range(0..[9, 10, 15][ops as usize]) {
        0 | 1 => convolution(rng, true),
        2 | 3 => {
            let (inner, gates) =
                (same_length(rng, ops).then(convolution(rng, true)), rng.random_bool(0.3));
            Model::new(
                format!("{}({})", if gates { "gate" } else { "residual" }, inner.text),
                [1, 1],
                move |x| {
                    let y = (inner.function)(x.clone())?;
                    if gates { y.sigmoid()? * x } else { y + x }
                },
            )
        }
        4 => on_steps::<Gru<4, 4>>("gru", rng),
        5 => on_steps::<Lstm<4, 4>>("lstm", rng),
        6 => on_steps::<(Linear<4, 7>, Tanh, Linear<7, 4>, LayerNorm<4>)>("mlp", rng),
        7 => Model::new("max of 3", [1, 1], |x| {
            x.max_pool(&[WindowSizes::new(3).with_stride(1).with_padding(1)])
        }),
        8 => Model::new("mean of 4", [1, 1], |x| {
            x.pad(&[(3, 0)], PadMode::ZEROS)?.avg_pool(&[WindowSizes::new(4).with_stride(1)])
        }),
        9 => Model::new("cumsum", [1, 1], |x| x.cumsum(2)? * 0.1),
        10 => {
            Model::new("less the mean", [1, 1], |x| x.mean_axis_keep(2)?.broadcast(x.sizes())? - x)
        }
        11 => Model::new("softmax", [1, 1], |x| {
            x.softmax(2)? * x.max_axis_keep(2)?.broadcast(x.sizes())?
        }),
        12 => on_steps::<TransformerEncoderLayer<4, 2, 6>>("transformer", rng),
        13 => on_steps::<(Lstm<4, 2, 1, 2>,)>("both ways", rng),
        _ => Model::new("positions", [1, 1], |x| {
            DynTensor::from_fn(&x.sizes()[2..], |at| (at as f32).cos())?.broadcast(x.sizes())? + x
        }),
    }
}

fn resampling(rng: &mut StdRng, ops: Ops) -> Model {
    let (kernel, stride) = (rng.random_range(1..6), rng.random_range(1..4));
    let window =
        WindowSizes::new(kernel).with_stride(stride).with_padding(rng.random_range(0..=kernel / 2));
    let text = |name: &str| format!("{name} {kernel}/{stride}/{:?}", window.padding_for(100));
    match rng.random_range(0..[7, 9, 8][ops as usize]) {
        0 | 1 => convolution(rng, false),
        2 => Model::new(text("max_pool"), [stride, 1], move |x| x.max_pool(&[window])),
        3 => Model::new(text("avg_pool"), [stride, 1], move |x| x.avg_pool(&[window])),
        4 | 5 => {
            let (groups, window) =
                ([1, 2, 4][rng.random_range(0..3)], window.with_dilation(rng.random_range(1..3)));
            let (weight, bias) = (weight(rng, &[4, 4 / groups, kernel]), weight(rng, &[4]));
            Model::new(text("conv_transpose"), [1, stride], move |x| {
                x.conv_transpose(&weight, Some(&bias), &[window], groups)
            })
        }
        6 => Model::new("nearest", [1, 2], |x| {
            x.interpolate(&[Extent::Factor(2.0)], Interpolation::NEAREST)
        }),
        kind => {
            let (hann, center) =
                (WindowFunction::Hamming.periodic(Dyn(6)).into_dyn(), rng.random_bool(0.5));
            Model::new(
                format!("stft {kind} {stride} {center}"),
                [stride, if kind == 7 { 1 } else { stride }],
                move |x| {
                    let spectra = x.stft(&hann, stride, center.then_some(PadMode::Reflect))?;
                    match kind {
                        7 => spectra.real()?.square()?.mean_axis(2),
                        _ => spectra.imag()?.complex(spectra.real()?.tanh()?)?.istft(
                            &hann,
                            stride,
                            center,
                            x.sizes()[2] - 6,
                        ),
                    }
                },
            )
        }
    }
}

/// How many models a test tries. `GRAPHS` asks for more.
pub fn count(default: u64) -> u64 {
    std::env::var("GRAPHS").map_or(default, |own| 10 * own.parse::<u64>().unwrap())
}
