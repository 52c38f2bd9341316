//! Plans in files. The library's own tests have random graphs, and graphs that were changed under a right checksum.

use shapewise::prelude::*;
use shapewise::{CustomOp, Result};

use crate::common::{assert_close, assert_error, fixture, rng, widen};

/// Numbers from 0.1 to 0.9 that depend on no generator.
fn numbers(sizes: &[usize]) -> DynTensor {
    DynTensor::from_fn(sizes, |at| ((at * 37 + sizes.len() * 11) % 101) as f32 / 126.0 + 0.1)
        .unwrap()
}

fn with_numbers<M: Init>() -> M {
    let mut weights = StateDict::new();
    let all = M::init(&mut rng()).state_dict();
    for key in all.keys() {
        match all.get::<f32>(key) {
            Ok(old) if key.ends_with("var") => weights.insert(key, numbers(old.sizes())),
            Ok(old) => weights.insert(key, (numbers(old.sizes()) - 0.5).unwrap()),
            Err(_) => weights.insert(key, all.get::<i64>(key).unwrap()),
        }
    }
    M::from_state_dict(weights).unwrap()
}

type Sequences = (Gru<4, 3>, Lstm<3, 3>, Rnn<3, 4>, TransformerEncoderLayer<4, 2, 6>, RmsNorm<4>);
type Layers = (Sequences, BatchNorm2d<4>);

/// What `every_op_1.plan` was compiled from, for images of `[1, 4, 4, 4]`. It must not change.
fn every_op(x: DynTensor, (sequences, norm): &Layers) -> Result<Vec<DynTensor>> {
    let (window, extents) =
        ([WindowSizes::new(3).with_stride(2).with_padding(1); 2], [Extent::Size(3); 2]);
    let (matrix, other) = (x.reshape(&[8, 8])?, x.flip(-1)?);
    let (order, pooled) =
        (matrix.argsort(1, SortOrder::Descending)?, x.max_pool_with_indices(&window)?);
    let mut outputs = vec![
        x.conv(&numbers(&[6, 2, 3, 3]), Some(&numbers(&[6])), &window, 2)?,
        x.conv_transpose(
            &numbers(&[4, 3, 3, 3]),
            None,
            &window.map(|own| own.with_output_padding(1)),
            1,
        )?,
        x.unfold(&window)?.fold(&[4, 4], &window)?,
        x.max_pool(&[WindowSizes::new(3).with_stride(2).with_ceil_mode(true); 2])?,
        x.avg_pool(&window)?,
        pooled.0.max_unpool(&pooled.1, &[Extent::Size(4); 2])?,
        x.adaptive_max_pool(&extents)?,
        x.fractional_max_pool(&[2, 2], &extents, &x.select(3, 0)?.narrow(2, 0, 2)?)?,
        x.adaptive_avg_pool(&extents)?,
        x.pixel_shuffle(2)?.pixel_unshuffle(4)?.channel_shuffle(2)?,
        matrix
            .gather(1, &order)?
            .scatter_add(0, &order, &matrix)?
            .index_select(0, &order.select(0, 0)?)?,
        matrix.step_by(0, 3)?.transpose(0, 1)?.cumsum(0)?.cumprod(1)?.log_softmax(1)?,
        DynTensor::concat(
            [
                &matrix.max_axis(0)?,
                &matrix.min_axis(1)?,
                &matrix.prod_axis(1)?,
                &matrix.argmin_axis(0)?.cast()?,
            ],
            0,
        )?,
        ((matrix.complex(matrix.matmul(&matrix)?)? * matrix.complex(&matrix)?)?.imag()?
            - matrix.mean()?)?,
        x.gt(0.5)?.choose(&x, x.cast::<f64>()?.exp()?.cast::<f32>()?)?,
    ];
    for mode in [PadMode::Constant(-1.5), PadMode::Reflect, PadMode::Replicate, PadMode::Circular] {
        outputs.push(matrix.pad(&[(1, 0), (-1, 2)], mode)?);
    }
    for (mode, padding) in [
        (Interpolation::NEAREST, GridPadding::Zeros),
        (Interpolation::LINEAR, GridPadding::Border),
        (Interpolation::CUBIC, GridPadding::Reflection),
    ] {
        outputs.push(x.interpolate(&[Extent::Factor(1.5); 2], mode)?);
        outputs.push(x.grid_sample(&(numbers(&[1, 2, 2, 2]) * 1.3)?, mode, padding)?);
    }
    for power in [0.0, 1.0, 2.0, 3.0, f64::INFINITY] {
        outputs.push(matrix.cdist(&numbers(&[2, 8]), power)?);
    }
    macro_rules! functions {
        ($($unary:ident)*; $($binary:ident)*; $($comparison:ident)*) => {
            outputs.extend([$(x.clone().$unary()?,)* $(x.clone().$binary(&other)?,)* $(x.$comparison(&other)?.cast()?,)*])
        };
    }
    functions!(abs sign recip sqrt rsqrt ln tanh sigmoid floor ceil round cbrt exp_m1 ln_1p log2 log10 erf sin cos tan asin acos atan
        sinh cosh asinh atanh sinc logit log_sigmoid relu relu6 gelu gelu_tanh silu hardsigmoid hardswish square;
        maximum minimum pow atan2 hypot log_add_exp; eq ne lt le ge);
    outputs.extend([(&x + 1.0)?.acosh()?, (-&x)?.ln_1m_exp()?]);

    let (sequence, images) =
        (x.reshape(&[1, 16, 4])?.typed::<s![1, 16, 4]>()?, x.typed::<s![1, 4, 4, 4]>()?);
    outputs
        .extend([sequences.forward(sequence).into_dyn(), norm.forward(images.clone()).into_dyn()]);
    outputs.push(loss::Bce::new().of(&images, &images.flip::<1>()).sum().into_dyn());
    Ok(outputs)
}

type Image = Tensor<s![1, 4, 4, 4]>;

/// What `int8_1.plan` was quantized from. It must not change.
fn smoothed_scores() -> impl Fn(Image) -> Tensor<s![1, 3]> {
    type Net = (
        Conv2d<4, 6, 3, 1, 1>,
        Relu,
        Residual<Conv2d<6, 6, 3, 1, 1, 1, 6>>,
        Hardswish,
        MaxPool2d<2>,
        Flatten,
        Linear<24, 3>,
    );
    let (net, average) = (with_numbers::<Net>(), State::new(Tensor::ones()).with_name("average"));
    move |image| {
        average.set((average.get() + net.forward(image)) * 0.5);
        average.get()
    }
}

#[test]
fn the_files_of_format_1_still_run() -> Result<()> {
    let x = numbers(&[1, 4, 4, 4]).flip(1)?;
    let (mut plan, expected) =
        (DynPlan::load(fixture("written/every_op_1.plan"))?, every_op(x.clone(), &with_numbers())?);
    let outputs = plan.run(&[("input", (&x).into())])?;
    assert_eq!(outputs.iter().len(), expected.len());
    for (found, expected) in outputs.iter().zip(expected) {
        assert_eq!(found.info().sizes, expected.sizes());
        assert_close(
            found.info().name,
            &widen(&found.to_tensor::<f32>()?),
            &widen(&expected),
            1e-4,
        );
    }

    let mut int8 = Plan::<Image, Tensor<s![1, 3]>>::load(fixture("written/int8_1.plan"))?;
    assert_eq!(
        int8.summary()
            .steps
            .iter()
            .filter(|step| step.has_int8_weights && step.dtype == shapewise::DType::I8)
            .count(),
        3
    );
    let (x, model): (Image, _) = (numbers(&[1, 4, 4, 4]).typed()?, smoothed_scores());
    for _ in 0..3 {
        assert_close(
            "scores",
            &widen(int8.run(&x)?.to_tensor().as_dyn()),
            &widen(model(x.clone()).as_dyn()),
            0.03,
        );
    }
    assert_error(int8.accuracy([&x]), "has no `f32` weights");
    Ok(())
}

type Samples = Tensor<s![1, 96], i16>;

type Features = Tensor<s![1, Dyn, 3], i16>;

/// What `stream_1.plan` streams, 96 samples at a time. It must not change.
fn listened(x: Tensor<s![1, Dyn], i16>) -> (Tensor<s![1, Dyn]>, Features) {
    let (stft, mels) = (
        Stft::<12, 4>::default(),
        LogMelSpectrogram::<8000, 12, 4, 7>::default().forward(x.clone()),
    );
    let spectra = stft.forward(x.clone());
    let samples =
        stft.inverse(&spectra.real().complex(spectra.imag() * mels.sigmoid()), x.shape().1);
    (samples, shapewise::signal::MicroFrontend::<40, 8, 3>::default().forward(x))
}

type Steps = Tensor<s![1, Dyn, 4]>;

/// What `bounded_f16_1.plan` and `bounded_i4_1.plan` run, for up to 8 steps, with weights of that type. It must not change.
fn decoded() -> impl Fn(Steps) -> Steps {
    let layers = with_numbers::<(Conv1d<4, 4, 3, 1, 1>, TransformerEncoderLayer<4, 2, 40>)>();
    let cache = KvCache::<s![1, 2, 12, 2]>::default();
    move |x| {
        let x = layers.0.forward(x.transpose::<1, 2>()).transpose::<1, 2>()
            + x.mean_axis_keep::<1>().broadcast_to(x.shape());
        let places = numbers(&[x.size::<1>()])
            .unsqueeze(0)
            .and_then(|own| own.typed::<s![1, Dyn]>())
            .unwrap();
        layers.1.forward_cached(x, &AttentionMask::causal(), &cache)
            + places.unsqueeze::<2>().broadcast_to((Const, places.shape().1, Const))
    }
}

#[test]
fn so_do_its_streams_and_its_plans_of_any_length() -> Result<()> {
    let x: Tensor<s![1, Dyn], i16> = (numbers(&[1, 192]) * 9000.0)?.cast()?.typed()?;
    let mut stream = Plan::<Samples, (Tensor<s![1, 96]>, Tensor<s![1, 12, 3], i16>)>::load(
        fixture("written/stream_1.plan"),
    )?;
    let (delays, expected) = (stream.summary().delays, listened(x.clone()));
    stream.run(&x.narrow::<1, 96>(0))?;
    let found = stream.run(&x.narrow::<1, 96>(96))?;
    shapewise::assert_close!(found.0.to_tensor(), expected.0.narrow::<1, 96>(96 - delays[0].1));
    assert_eq!(found.1.to_vec(), expected.1.narrow::<1, 12>(12 - delays[1].1).to_vec());

    for (format, tolerance) in [("f16", 2e-3), ("i4", 0.05)] {
        let (mut plan, model) = (
            Plan::<Steps, Steps>::load(fixture(&format!("written/bounded_{format}_1.plan")))?,
            decoded(),
        );
        for len in [8, 1, 3] {
            let x: Steps = numbers(&[1, len, 4]).typed()?;
            assert_close(
                format,
                &widen(plan.run(&x)?.to_tensor().as_dyn()),
                &widen(model(x).as_dyn()),
                tolerance,
            );
        }
    }
    Ok(())
}

#[test]
fn a_loaded_plan_gives_the_same_bits_and_the_same_code() -> Result<()> {
    let (folder, x) = (tempfile::tempdir().unwrap(), Image::randn(&mut rng()));
    let (path, plan) =
        (folder.path().join("net.plan"), Plan::from_fn(smoothed_scores(), x.clone())?);
    for mut plan in [plan.quantize([&x])?, plan.quantize_weights()?, plan] {
        plan.save(&path)?;
        let mut loaded = Plan::<Image, Tensor<s![1, 3]>>::load(&path)?;
        assert_eq!(loaded.run(&x)?.as_slice(), plan.run(&x)?.as_slice());
        let [ours, theirs] = [plan, loaded].map(|plan| {
            plan.emit_to(&folder, "net").unwrap();
            ["net.rs", "net.weights", "net.state"]
                .map(|name| std::fs::read(folder.path().join(name)).unwrap())
        });
        assert!(ours == theirs);
    }
    assert_error(
        Plan::<Image, Image>::load(&path),
        "net.plan: the output \"output\" is f32[1, 3], not f32[1, 4, 4, 4]",
    );
    Ok(())
}

/// A file of this graph and no data, with a right checksum.
fn file_of(text: &str) -> tempfile::NamedTempFile {
    let lengths = [text.len(), text.len() + 32].map(|len| (len as u64).to_le_bytes());
    let mut bytes = [b"\x89SWPLAN\n\x01\0\0\0", lengths.as_flattened(), text.as_bytes()].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&bytes);
    bytes.extend(checksum.sum().to_le_bytes());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

#[test]
fn each_kind_of_bad_file_is_named() {
    let (good, file) = (
        std::fs::read(fixture("written/int8_1.plan")).unwrap(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let load = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| DynPlan::load(&file)).unwrap();
    let with = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    assert_error(load(b""), "it is not a plan file");
    assert_error(
        DynPlan::load(fixture("small_net.safetensors")),
        "small_net.safetensors: it is not a plan file",
    );
    assert_error(load(&good[..20]), "it is truncated");
    assert_error(load(&good[..good.len() - 1]), "it is truncated");
    assert_error(load(&[&good[..], b"\n"].concat()), "it is damaged");
    assert_error(
        load(&with(8, 2)),
        "it has format 2, and this version of shapewise reads format 1",
    );
    assert_error(load(&with(good.len() / 2, !good[good.len() / 2])), "its checksum does not match");
    let mut rng = rng();
    for at in (0..40).chain((0..300).map(|_| rng.random_range(0..good.len())).collect::<Vec<_>>()) {
        assert!(
            load(&with(at, good[at] ^ 1 << rng.random_range(0..8))).is_err()
                && load(&good[..at]).is_err(),
            "{at}"
        );
    }
}

#[test]
fn a_small_file_cannot_ask_for_much_memory() {
    let huge = "%0: f32[] = input \"x\"\n%1: f32[100000, 100000] = broadcast(%0) sizes=[100000, 100000]\noutput \"y\" = %1";
    assert_error(DynPlan::load(file_of(huge)), "it needs more memory than the limit of 42949");
    assert_error(
        DynPlan::load(file_of("data #0: f32[100000000000]")),
        "the file has less data than that",
    );
    let modest = file_of(&huge.replace("100000", "100"));
    assert_error(DynPlan::load_with_limit(&modest, 40_000), "the limit of 40000 bytes");
    DynPlan::load_with_limit(&modest, 41_000).unwrap();
}

#[test]
fn names_from_a_file_stay_text_in_emitted_code() -> Result<()> {
    let graph = r#"%0: f32[2] = input "a"
        %1: f32[2] = unary(%0) function=exp origin=["x\ncompile_error!(\"@BODY@\"); \u202e"]
        output "b" = %1"#;
    let folder = tempfile::tempdir().unwrap();
    DynPlan::load(file_of(graph))?.emit_to(&folder, "net")?;
    let code = std::fs::read_to_string(folder.path().join("net.rs")).unwrap();
    let named: Vec<_> = code.lines().filter(|line| line.contains("@BODY@")).collect();
    assert!(
        named.len() == 2
            && named.iter().all(|line| line.trim().starts_with("// x?compile") && line.is_ascii()),
        "{code}"
    );
    Ok(())
}

#[test]
fn an_op_of_the_users_own_cannot_be_saved() -> Result<()> {
    struct Double;
    impl CustomOp<Tensor<s![2]>> for Double {
        type Output = Tensor<s![2]>;
        const NAME: &'static str = "double";

        fn forward(&self, x: Tensor<s![2]>) -> Tensor<s![2]> {
            x * 2.0
        }

        fn backward(
            &self,
            upstream: Self::Output,
            _: Tensor<s![2]>,
            _: Self::Output,
        ) -> Tensor<s![2]> {
            upstream * 2.0
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "old").unwrap();
    assert_error(
        Plan::from_fn(|x| Double.apply(x), Tensor::zeros())?.save(&file),
        "`double` is computed by code",
    );
    assert_eq!(std::fs::read(&file).unwrap(), b"old");
    Ok(())
}
