//! A model's parameters by name: choosing, freezing, drawing and loading them.

use std::collections::{BTreeMap, HashMap};

use shapewise::prelude::*;
use shapewise::{Result, bf16, f16};

use crate::common::{assert_error, assert_panics, counting, fixture, rng};

#[derive(Module, Sequential, Clone)]
struct Net<E: Float = f32> {
    body: (Linear<2, 3, E>, BatchNorm1d<3, E>, Dropout),
    head: Linear<3, 2, E>,
}

fn net(seed: u64) -> Net {
    Net::init(&mut StdRng::seed_from_u64(seed))
}

fn gradients(net: &Net) -> Gradients {
    net.forward(counting::<s![4, 2]>()).square().sum().backward()
}

#[test]
fn patterns_choose_keys_and_a_typing_error_is_refused() -> Result<()> {
    let (mut net, pattern) = (net(0), Pattern::from(["body.?.*", "*.bias"]).except("body.1.*"));
    let found = net.find_parameters::<f32>(pattern.clone())?;
    assert!(found.iter().map(|(key, _)| key).eq(["body.0.weight", "body.0.bias", "head.bias"]));
    assert!(found[2].1.sum()?.backward()?.get(&net.head.bias).is_some());
    assert!(net.state_dict().filter(pattern)?.keys().eq([
        "body.0.bias",
        "body.0.weight",
        "head.bias"
    ]));
    assert_error(net.freeze(["head.*", "bdoy.*"]), r#"the pattern "bdoy.*" matches no key"#);
    assert_error(net.freeze("head_bais"), r#"the nearest are ["head.bias", "head.weight""#);
    assert_eq!(gradients(&net).len(), 6);
    Ok(())
}

#[test]
fn what_is_frozen_gets_no_gradient_and_no_step() -> Result<()> {
    let mut net = net(0);
    let early = gradients(&net);
    net.freeze("body.*")?;
    assert_eq!((gradients(&net).len(), gradients(&net.clone()).len()), (2, 2));
    let before = net.body.0.weight.to_vec();
    Sgd::new(1.0).step(&mut net, &early);
    assert_eq!(net.body.0.weight.to_vec(), before);

    net.unfreeze("body.0.*")?;
    let within = net.while_frozen(["head.*", "body.1.*"], gradients)?;
    assert!(within.len() == 2 && within.get(&net.body.0.weight).is_some());
    assert_panics(|| net.while_frozen("*", |_| panic!("oh")), "oh");
    assert_eq!(gradients(&net).len(), 4);
    assert_eq!(
        net.summary().layers.iter().map(|layer| layer.trainable).collect::<Vec<_>>(),
        [0, 9, 0, 0, 8]
    );
    Ok(())
}

#[test]
fn a_walk_meets_each_layer_and_can_change_it() -> Result<()> {
    let (mut net, mut met) = (net(0), Vec::new());
    net.walk(|path, layer| met.push(format!("{path} {}", layer.type_name())));
    assert_eq!(
        met,
        ["body tuple", "body.0 Linear", "body.1 BatchNorm", "body.2 Dropout", "head Linear"]
    );
    net.walk_mut(|_, layer| {
        if layer.type_name() == "Linear" {
            layer.initialize("bias", Initializer::Constant(7.0), &mut rng()).unwrap();
        }
    });
    assert_eq!([net.body.0.bias[[0]], net.body.1.bias[[0]], net.head.bias[[1]]], [7.0, 0.0, 7.0]);

    let before = net.body.0.weight.to_vec();
    assert_error(
        net.initialize("*", Initializer::XavierNormal(1.0), &mut rng()),
        r#""body.0.bias": XavierNormal(1.0) needs"#,
    );
    assert_error(net.update_parameters::<f32>("*", |_, old| (old * 2.0)?.flatten()), "misshapen");
    assert_eq!(net.body.0.weight.to_vec(), before);
    Ok(())
}

#[test]
fn a_cast_model_goes_on_as_the_original_does() -> Result<()> {
    let mut net = net(3);
    gradients(&net);
    net.body.1.eval();
    net.freeze("head.bias")?;
    let (wide, x) = (net.cast_to::<Net<f64>>()?, counting::<s![4, 2]>());
    assert!(
        (wide.forward(x.cast::<f64>()).cast::<f32>() - net.forward(x)).abs().max().item() < 1e-5
    );
    assert!(wide.head.weight.is_tracked() && !wide.head.bias.is_tracked());
    assert_error(net.cast_to::<Linear<2, 3>>(), "do not fit");
    Ok(())
}

#[test]
fn options_and_maps_hold_modules() {
    #[derive(Module)]
    struct Parts {
        #[module(init = |rng| Some(Init::init(rng)))]
        some: Option<Prelu>,
        #[module(init = None)]
        none: Option<Prelu>,
        #[module(init = |rng| ["b", "a"].map(|name| (name, Init::init(rng))).into())]
        layers: HashMap<&'static str, Prelu>,
        #[module(init = [("c".to_owned(), Param::new(Tensor::ones()))].into())]
        numbers: BTreeMap<String, Param<s![]>>,
        around: Residual<Box<Prelu>, Prelu>,
    }
    let (parts, x) = (Parts::init(&mut rng()), Tensor::scalar(-8.0_f32));
    let keys = [
        "around.shortcut.weight",
        "around.weight",
        "layers.a.weight",
        "layers.b.weight",
        "numbers.c",
        "some.weight",
    ];
    assert!(parts.state_dict().keys().eq(keys));
    let outputs =
        [parts.some.forward(x.clone()), parts.none.forward(x.clone()), parts.around.forward(x)];
    assert_eq!(outputs.map(|y| y.item()), [-2.0, -8.0, -4.0]);
}

#[test]
fn an_added_loss_is_never_dropped_in_silence() -> Result<()> {
    let layer = Linear::<2, 2>::init(&mut rng());
    let run = |x: Tensor<s![2]>| {
        ForwardContext::add_loss("balance", layer.bias.sum());
        layer.forward(x)
    };
    assert_panics(|| run(Tensor::ones()), r#"nothing collects the loss "balance""#);
    let _ = no_grad(|| run(Tensor::ones()));
    Plan::from_fn(run, Tensor::ones())?;
    let ((_, inner), outer) = ForwardContext::collect(|| {
        (run(Tensor::ones()), ForwardContext::collect(|| [(); 2].map(|()| run(Tensor::ones()))).1)
    });
    let slopes = [inner, outer].map(|context| context.loss::<f32>().grad(&layer.bias)[[0]]);
    assert_eq!(slopes, [2.0, 1.0]);
    Ok(())
}

#[test]
fn weights_load_under_a_prefix_in_any_precision() -> Result<()> {
    let mut source = net(1);
    source.initialize("*", Initializer::Constant(0.5), &mut rng())?;
    let (own, mut theirs) = (source.state_dict(), StateDict::new());
    for (index, key) in own.keys().enumerate() {
        let (name, values) = (
            format!("module.{key}"),
            own.get::<f32>(key).or_else(|_| own.get::<i64>(key)?.cast())?,
        );
        match index % 3 {
            0 => theirs.insert(name, values.cast::<f16>()?),
            1 => theirs.insert(name, values.cast::<bf16>()?),
            _ => theirs.insert(name, values.cast::<f64>()?),
        }
    }
    let mut model = net(0);
    assert_error(
        model.load_state_dict(&theirs),
        r#"all keys match after `strip_prefix("module.")`"#,
    );
    model.load_state_dict(&theirs.strip_prefix("module.")?)?;
    assert_eq!(model.head.weight.to_vec(), [0.5; 6]);
    model.load_state_dict(&own.filter(Pattern::from("*").except("*.num_batches_tracked"))?)?;

    theirs.insert("head.bias", counting::<s![2]>());
    assert_error(theirs.strip_prefix("module."), r#"two tensors would have the key "head.bias""#);
    assert_error(theirs.strip_prefix("model."), "no key starts with");
    Ok(())
}

#[test]
fn a_partial_load_allows_only_what_it_is_told_to_and_reports_that() -> Result<()> {
    let (mut model, mut state) = (net(0), net(1).state_dict());
    state.insert("position_ids", Tensor::from([0_i64, 1]));
    state.insert("head.weight", counting::<s![9, 3]>());
    state.remove("head.bias");
    let leniency = Leniency::default().with_unused("position_ids").with_missing("head.*");
    let refused = model.load_partial(&state, &leniency).unwrap_err().to_string();
    assert!(refused.contains("misshapen: \"head.weight\"") && !refused.contains("position_ids"));
    assert!(refused.contains("`Leniency::with_misshapen` passes over them"), "{refused}");
    assert_eq!(model.body.0.weight.to_vec(), net(0).body.0.weight.to_vec());

    let report = model.load_partial(&state, &leniency.with_misshapen("head.*"))?;
    assert!(
        report.unused == ["position_ids"]
            && report.missing == ["head.bias"]
            && report.misshapen.len() == 1
    );
    assert_eq!(model.body.0.weight.to_vec(), net(1).body.0.weight.to_vec());
    assert_eq!(model.head.weight.to_vec(), net(0).head.weight.to_vec());
    Ok(())
}

#[test]
fn tied_weights_load_under_either_key_or_both() -> Result<()> {
    #[derive(Module)]
    struct Words {
        words: Embedding<5, 3>,
    }
    #[derive(Module)]
    struct Head {
        head: NoBias<Linear<3, 5>>,
    }
    #[derive(Module)]
    struct Both(#[module(flatten)] Words, #[module(flatten)] Head);

    let path = fixture("tied.safetensors");
    let (words, head, both) = (Words::load(&path)?, Head::load(&path)?, Both::load(&path)?);
    for weight in
        [&words.words.weight, &head.head.weight, &both.0.words.weight, &both.1.head.weight]
    {
        assert_eq!(weight.to_vec(), counting::<s![15]>().to_vec());
    }
    assert_error(Relu::load(&path), "unused");

    // A file that has the same values twice, and does not say so.
    let (mut state, mut words) = (both.state_dict(), words);
    assert_error(words.load_state_dict(&state), "unused");
    state.tie("head.weight", "words.weight")?;
    words.load_state_dict(&state)?;
    assert_error(Both::init(&mut rng()).state_dict().tie("head.weight", "words.weight"), "differ");
    Ok(())
}

#[test]
fn a_cast_keeps_every_setting_or_names_the_one_that_it_cannot() -> Result<()> {
    #[derive(Module)]
    struct Own<E: Float> {
        layer: TransformerEncoderLayer<4, 2, 8, E>,
        #[module(skip)]
        name: String,
        #[module(skip, init = E::zero())]
        gain: E,
        #[module(skip)]
        table: Option<Tensor<(Const<1>,), E>>,
    }
    let layer = TransformerEncoderLayer::init(&mut rng()).with_eps(1.0).with_dropout(0.4);
    let layer = layer.with_activation(Activation::Gelu).with_norm_first(true);
    let own = Own::<f32> { layer, name: "mine".into(), gain: 2.5, table: Some(Tensor::ones()) };
    let (wide, x) = (own.cast_to::<Own<f64>>()?, counting::<s![1, 3, 4]>());
    assert!(
        (wide.layer.forward(x.cast::<f64>()).cast::<f32>() - own.layer.forward(x))
            .abs()
            .max()
            .item()
            < 1e-5
    );
    assert_eq!((&*wide.name, wide.gain, wide.table.unwrap().item()), ("mine", 2.5, 1.0));

    #[derive(Module)]
    struct Locked<'a, T> {
        #[module(skip)]
        count: std::sync::Mutex<u32>,
        #[module(skip)]
        borrowed: Option<(&'a str, T)>,
    }
    assert_error(
        Locked::<u8>::init(&mut rng()).cast_to::<Locked<u8>>(),
        r#"the field "count" cannot"#,
    );
    Ok(())
}

#[test]
fn a_padding_index_zeroes_only_a_row_that_was_just_drawn() -> Result<()> {
    let row = |table: Embedding<3, 2>| table.with_padding_index(0).weight.get([0, 0]);
    let new = || Embedding::<3, 2>::init(&mut rng());
    let (drawn, mut trained, mut set, mut redrawn) =
        (new().weight.get([0, 0]), new(), new(), new());
    let gradients = trained.weight.sum().backward();
    Sgd::new(1.0).step(&mut trained, &gradients);
    set.weight.set(Tensor::ones());
    redrawn.initialize("*", Initializer::Constant(5.0), &mut rng())?;
    let loaded = Embedding::from_state_dict(new().state_dict())?;
    assert_eq!(
        [new(), redrawn, loaded, trained, set].map(row),
        [0.0, 0.0, drawn, drawn - 1.0, 1.0]
    );
    Ok(())
}
