use shapewise::prelude::*;

use crate::common::{assert_panics, counting, rng};

#[derive(Module, Sequential, Clone, Debug)]
#[input(s![Dyn, 2, 4, 4])]
struct Net {
    norm: BatchNorm2d<2>,
    #[module(rate = 0.25)]
    dropout: Dropout,
    #[module(skip, init = "net".to_owned())]
    name: String,
    #[module(flatten)]
    rest: (Flatten, Linear<32, 3>),
    r#final: Relu,
}

#[test]
fn models_can_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Net, Tensor<s![2]>, DynTensor, Gradients, Adam, shapewise::Error)>();
    assert_eq!(Net::init(&mut rng()).name, "net");
}

#[test]
fn keys_are_paths_of_fields() {
    let net = Net::init(&mut rng());
    assert!(net.parameters().keys().eq(["1.bias", "1.weight", "norm.bias", "norm.weight"]));
    let buffers = ["norm.num_batches_tracked", "norm.running_mean", "norm.running_var"];
    assert!(
        net.state_dict().keys().filter(|key| net.parameters().dtype(key).is_none()).eq(buffers)
    );
    assert_eq!(net.parameter_count(), 2 + 2 + 32 * 3 + 3);
}

#[test]
fn a_key_used_twice_is_refused() {
    #[derive(Module)]
    struct Clash(#[module(flatten)] Linear<1, 1>, #[module(flatten)] Linear<1, 1>);
    assert_panics(|| Clash::init(&mut rng()).state_dict(), "the key \"weight\"");
}

#[test]
fn init_is_uniform_within_pytorchs_bound_and_repeats_with_its_seed() {
    let conv = Conv2d::<32, 200, 5, 1, 0, 1, 2>::init(&mut rng());
    let linear = Linear::<400, 200>::init(&mut rng());
    // Both have 400 inputs per output, so the bound is 1/20.
    for values in
        [conv.weight.as_dyn(), conv.bias.as_dyn(), linear.weight.as_dyn(), linear.bias.as_dyn()]
    {
        let x = values.flatten().unwrap().typed::<s![Dyn]>().unwrap() * 20.0;
        assert!((-1.0..-0.9).contains(&x.min().item()) && (0.9..=1.0).contains(&x.max().item()));
        assert!((x.square().mean().item() - 1.0 / 3.0).abs() < 0.06);
    }
    assert_eq!(Linear::<400, 200>::init(&mut rng()).weight.to_vec(), linear.weight.to_vec());
}

#[test]
fn random_tensors_have_their_distributions() {
    let (uniform, normal) =
        (Tensor::<s![20000]>::rand(&mut rng()), Tensor::<s![20000]>::randn(&mut rng()));
    assert!(uniform.min().item() >= 0.0 && uniform.max().item() < 1.0);
    assert!((uniform.mean().item() - 0.5).abs() < 0.01 && normal.mean().item().abs() < 0.03);
    assert!((normal.square().mean().item() - 1.0).abs() < 0.04);
}

#[test]
fn eval_mode_changes_and_draws_nothing() {
    let (mut net, x) = (Net::init(&mut rng()), counting::<s![2, 2, 4, 4]>());
    assert_ne!(net.forward(x.clone()).to_vec(), net.forward(x.clone()).to_vec());
    net.eval();
    assert_eq!(net.forward(x.clone()).to_vec(), net.forward(x.clone()).to_vec());
    assert_eq!(net.norm.num_batches_tracked.get().item(), 2);
    net.train();
    let _ = net.forward(x);
    assert_eq!(net.norm.num_batches_tracked.get().item(), 3);
}

#[test]
fn a_clone_has_its_own_statistics_and_gradients() {
    let (net, x) = (Net::init(&mut rng()), counting::<s![2, 2, 4, 4]>());
    let copy = net.clone();
    let scores = net.forward(x.clone());
    assert_eq!(copy.norm.running_mean.get().to_vec(), [0.0; 2]);
    assert!(scores.sum().backward().get(&copy.norm.weight).is_none());
    assert_eq!(copy.norm.forward(x.clone()).to_vec(), net.norm.forward(x).to_vec());
}

#[test]
fn dropout_drops_at_its_rate_and_its_gradient_has_the_same_mask() {
    let dropout = Dropout::init(&mut rng()).with_rate(0.2);
    let x = Tensor::<s![100, 200]>::ones().transpose::<0, 1>().tracked();
    let y = dropout.forward(x.clone());
    assert!(y.to_vec().iter().all(|&value| value == 0.0 || value == 1.25));
    assert!((y.eq(0.0).cast::<f32>().mean().item() - 0.2).abs() < 0.01);
    let gradient = (&y * Tensor::<s![200, 100]>::ones()).sum().backward().get(&x).unwrap();
    assert_eq!(gradient.to_vec(), y.to_vec());
    // Two masks agree as often as independent ones do.
    assert!((dropout.forward(x.clone()).eq(&y).cast::<f32>().mean().item() - 0.68).abs() < 0.015);
    assert_eq!(dropout.with_rate(1.0).forward(x).max().item(), 0.0);
}

#[test]
fn a_parameter_keeps_its_gradient_when_it_is_set() {
    let mut weight = Param::new(Tensor::<s![2]>::zeros());
    let gradients = (Tensor::from([3.0_f32, 4.0]) * &weight).sum().backward();
    weight.set(Tensor::ones());
    Sgd::new(1.0).step(&mut weight, &gradients);
    assert_eq!(weight.to_vec(), [-2.0, -3.0]);
}

#[test]
fn a_parameter_trains_however_forward_uses_it() {
    let weight = Param::new(Tensor::from([1.0_f32, 2.0]));
    let mut gradients = (weight.clone().square() + &weight * 3.0).sum().backward();
    let separate: Param<_> = Clone::clone(&weight);
    assert!(gradients.get(&separate).is_none());
    assert_eq!(gradients.remove(&weight).unwrap().to_vec(), [5.0, 7.0]);
    assert!(gradients.is_empty());
}

#[test]
fn lists_of_layers_are_named_and_chained() {
    #[derive(Module, Sequential)]
    struct Stack {
        fixed: [NoBias<Linear<1, 1>>; 2],
        #[module(init = |rng| vec![Init::init(rng)])]
        chosen: Vec<NoBias<Linear<1, 1>>>,
    }
    let mut stack = Stack::init(&mut rng());
    let mut state = stack.state_dict();
    for (key, value) in
        [("fixed.0.weight", 2.0_f32), ("fixed.1.weight", 3.0), ("chosen.0.weight", 5.0)]
    {
        state.insert(key, Tensor::from([[value]]));
    }
    stack.load_state_dict(&state).unwrap();
    assert_eq!(stack.forward(Tensor::<s![1]>::ones()).item(), 30.0);
}

#[test]
fn a_wrong_size_is_reported_at_the_line_of_the_users_own_forward() {
    struct Mine;
    impl Forward<()> for Mine {
        type Output = u32;
        fn forward(&self, (): ()) -> u32 {
            std::panic::Location::caller().line() - line!()
        }
    }
    assert_eq!(Mine.forward(()), 0);
}
