//! Emits the models, and one whose weights come from the file that `check` names.

mod models;

use shapewise::plan::{EmitOptions, Favor, WeightFormat};
use shapewise::prelude::*;

trait Keep {
    /// Emits it, and saves it too for `examples/firmware/run`.
    fn keep(&self, name: &str) -> shapewise::Result<()>;
}

impl Keep for DynPlan {
    fn keep(&self, name: &str) -> shapewise::Result<()> {
        self.emit(name)?;
        std::env::var("SAVE_PLANS")
            .map_or(Ok(()), |folder| self.save(format!("{folder}/{name}.plan")))
    }
}

/// Those with options.
fn products() -> shapewise_import::Result<()> {
    let options = EmitOptions::default;
    let image = models::tflite_case::<i8>(models::WIDE, "input_0").select(0, 0)?;
    let wide = shapewise_import::tflite::from_bytes(
        &models::tflite_case::<u8>(models::WIDE, "model").to_vec(),
    )?;
    wide.emit_with("camera", &options().with_inputs_in_arena(true).with_section(".rodata.camera"))?;
    let small = options().with_ram_limit(3600).with_favor(Favor::Flash).with_self_test(&image);
    assert!(wide.emit_with("small_camera", &small)?.patches > 1);

    let replaceable = options().with_replaceable_weights(true).with_self_test(models::image());
    for (seed, folder) in [(0, ""), (1, "/retrained")] {
        let folder = std::env::var("OUT_DIR").expect("cargo sets it") + folder;
        std::fs::create_dir_all(&folder).expect("it can be written");
        models::updated(seed)?.emit_with("updated", &replaceable.clone().with_folder(folder))?;
    }
    let talker = models::seeded::<models::Talker>();
    let all = options()
        .with_replaceable_weights(true)
        .with_inputs_in_arena(true)
        .with_self_test(Tensor::from([3_i64]));
    Plan::from_fn(|word| talker.next(word), Tensor::zeros())?.emit_with("updated_talker", &all)?;
    Ok(())
}

fn main() -> shapewise_import::Result<()> {
    println!("cargo::rerun-if-env-changed=SAVE_PLANS");
    products()?;
    let net = models::Net::new();
    Plan::from_fn(|image| net.scores(image), Tensor::zeros())?.as_dyn().keep("net")?;
    let resizer = models::Resizer::init(&mut StdRng::seed_from_u64(0));
    Plan::from_fn(|image| resizer.warped(image), Tensor::zeros())?.as_dyn().keep("resizer")?;
    let example = (Tensor::zeros(), Tensor::zeros(), Tensor::zeros(), Tensor::zeros());
    Plan::from_fn(models::look_up, example)?.emit("look_up")?;
    Plan::from_fn(models::rank, Tensor::zeros())?.as_dyn().keep("rank")?;
    Plan::compile(&models::seeded::<models::Reader>(), Tensor::<s![2, 4], i64>::zeros())?
        .as_dyn()
        .keep("reader")?;
    let (stepper, example) = (
        models::seeded::<models::Stepper>(),
        (Tensor::zeros(), (Tensor::zeros(), Tensor::zeros())),
    );
    Plan::from_fn(|input| stepper.step(input), example)?.as_dyn().keep("stepper")?;
    models::int8_net()?.as_dyn().keep("int8_net")?;
    Plan::compile(&models::seeded::<models::Listener>(), Tensor::<s![1, 5, 4]>::zeros())?
        .quantize_weights()?
        .as_dyn()
        .keep("listener")?;

    let talker = models::seeded::<models::Talker>();
    let plan = Plan::from_fn(|word| talker.next(word), Tensor::zeros())?;
    plan.as_dyn().keep("talker")?;
    plan.quantize_weights()?.as_dyn().keep("small_talker")?;
    let classifier = models::seeded();
    Plan::from_fn(|image| models::classify(&classifier, image), Tensor::zeros())?
        .quantize([&models::image()])?
        .as_dyn()
        .keep("classifier")?;

    models::Wide::plan()?.as_dyn().keep("wide")?;

    models::enhancer()?.streaming(1, 16)?.keep("enhancer")?;
    models::Decoder::plan(WeightFormat::F16)?.as_dyn().keep("decoder")?;
    models::Decoder::plan(WeightFormat::Int4 { group: 4 })?.as_dyn().keep("small_decoder")?;
    let file = models::tflite_case::<u8>(models::EVERY_STEP, "model").to_vec();
    shapewise_import::tflite::from_bytes(&file)?.keep("imported")?;

    models::learning(|plan| plan.emit("learner"))?;

    let bce = |x: Tensor<s![2]>| loss::Bce::new().of(&x, &Tensor::scalar(1.0)).sum();
    Plan::from_fn(bce, Tensor::zeros())?.emit("checked")?;

    println!("cargo::rerun-if-env-changed=WEIGHTS");
    let loaded = match std::env::var_os("WEIGHTS") {
        Some(path) => Linear::<1, 1>::load(path)?,
        None => Linear::init(&mut StdRng::seed_from_u64(0)),
    };
    Ok(Plan::compile(&loaded, Tensor::<s![1]>::zeros())?.emit("loaded")?)
}
