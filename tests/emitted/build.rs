//! Emits the models, and one whose weights come from the file that `check` names.

mod models;

use shapewise::plan::WeightFormat;
use shapewise::prelude::*;

fn main() -> shapewise_import::Result<()> {
    let net = models::Net::new();
    Plan::from_fn(|image| net.scores(image), Tensor::zeros())?.emit("net")?;
    let resizer = models::Resizer::init(&mut StdRng::seed_from_u64(0));
    Plan::from_fn(|image| resizer.warped(image), Tensor::zeros())?.emit("resizer")?;
    let example = (Tensor::zeros(), Tensor::zeros(), Tensor::zeros(), Tensor::zeros());
    Plan::from_fn(models::look_up, example)?.emit("look_up")?;
    Plan::from_fn(models::rank, Tensor::zeros())?.emit("rank")?;
    Plan::compile(&models::seeded::<models::Reader>(), Tensor::<s![2, 4], i64>::zeros())?
        .emit("reader")?;
    let (stepper, example) = (
        models::seeded::<models::Stepper>(),
        (Tensor::zeros(), (Tensor::zeros(), Tensor::zeros())),
    );
    Plan::from_fn(|input| stepper.step(input), example)?.emit("stepper")?;
    models::int8_net()?.emit("int8_net")?;
    Plan::compile(&models::seeded::<models::Listener>(), Tensor::<s![1, 5, 4]>::zeros())?
        .quantize_weights()?
        .emit("listener")?;

    let talker = models::seeded::<models::Talker>();
    let plan = Plan::from_fn(|word| talker.next(word), Tensor::zeros())?;
    plan.emit("talker")?;
    plan.quantize_weights()?.emit("small_talker")?;
    let classifier = models::seeded();
    Plan::from_fn(|image| models::classify(&classifier, image), Tensor::zeros())?
        .quantize([&models::image()])?
        .emit("classifier")?;

    models::Wide::plan()?.emit("wide")?;

    models::enhancer()?.streaming(1, 16)?.emit("enhancer")?;
    models::Decoder::plan(WeightFormat::F16)?.emit("decoder")?;
    models::Decoder::plan(WeightFormat::Int4 { group: 4 })?.emit("small_decoder")?;
    let file = models::tflite_case::<u8>("model").to_vec();
    shapewise_import::tflite::from_bytes(&file)?.emit("imported")?;

    let bce = |x: Tensor<s![2]>| loss::Bce::new().of(&x, &Tensor::scalar(1.0)).sum();
    Plan::from_fn(bce, Tensor::zeros())?.emit("checked")?;

    println!("cargo::rerun-if-env-changed=WEIGHTS");
    let loaded = match std::env::var_os("WEIGHTS") {
        Some(path) => Linear::<1, 1>::load(path)?,
        None => Linear::init(&mut StdRng::seed_from_u64(0)),
    };
    Ok(Plan::compile(&loaded, Tensor::<s![1]>::zeros())?.emit("loaded")?)
}
