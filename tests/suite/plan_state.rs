//! State that lives in a plan.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_close, assert_error, assert_panics, rng, widen};

/// A causal filter with its history, and then a recurrent layer.
#[derive(Clone, Module)]
struct Listener {
    conv: Conv1d<1, 4, 3>,
    gru: Gru<4, 5>,
    #[module(name = "history")]
    history: State<s![1, 1, 2]>,
    #[module(name = "hidden")]
    hidden: State<s![1, 1, 5]>,
}

type Sample = Tensor<s![1, 1, 1]>;

impl Forward<Sample> for Listener {
    type Output = Tensor<s![1, 5]>;

    fn forward(&self, sample: Sample) -> Self::Output {
        let window = (&self.history.get(), &sample).concat::<2>();
        self.history.set(window.narrow::<2, 2>(1));
        let (output, hidden) =
            self.gru.step(self.conv.forward(window).squeeze::<2>(), self.hidden.get());
        self.hidden.set(hidden);
        output
    }
}

const SIGNAL: [f32; 6] = [0.5, -1.0, 2.0, 0.25, -0.75, 1.5];

fn stream(plan: &mut Plan<Sample, Tensor<s![1, 5]>>, signal: &[f32]) -> Vec<f64> {
    signal.iter().flat_map(|&sample| plan.run(&[sample]).unwrap().to_vec()).map(f64::from).collect()
}

#[test]
fn a_stream_gives_what_the_whole_signal_does() -> Result<()> {
    let model = Listener::init(&mut rng());
    let padded = Tensor::<s![1, 1, 8]>::from_vec([&[0.0; 2][..], &SIGNAL].concat())?;
    let expected =
        widen(model.gru.forward(model.conv.forward(padded).transpose::<1, 2>()).as_dyn());
    let eager =
        SIGNAL.iter().flat_map(|&sample| widen(model.forward(Tensor::from([[[sample]]])).as_dyn()));
    assert_close("eager", &eager.collect::<Vec<_>>(), &expected, 1e-5);

    // It starts from the initial state, and leaves the model's alone.
    let before = model.hidden.get().to_vec();
    let mut plan = Plan::compile(&model, Tensor::ones())?;
    assert_eq!(model.hidden.get().to_vec(), before);
    assert_close("plan", &stream(&mut plan, &SIGNAL), &expected, 1e-5);
    assert_close(
        "state",
        &widen(plan.state(&model.hidden)?.to_tensor().as_dyn()),
        &expected[25..],
        1e-5,
    );
    plan.reset();
    plan.profile(&[9.0], 2)?;
    assert_close("after a reset", &stream(&mut plan, &SIGNAL), &expected, 1e-5);
    assert_close("portable", &stream(&mut plan.portable()?, &SIGNAL), &expected, 1e-5);
    let samples = SIGNAL.map(|sample| [sample]);
    assert_close("int8", &stream(&mut plan.quantize(&samples)?, &SIGNAL), &expected, 0.05);
    Ok(())
}

#[test]
fn state_moves_between_clones_and_files() -> Result<()> {
    let (model, file) = (Listener::init(&mut rng()), tempfile::NamedTempFile::new().unwrap());
    let mut plan = Plan::compile(&model, Tensor::zeros())?;
    stream(&mut plan, &SIGNAL[..3]);
    plan.save(&file)?;
    let mut loaded = DynPlan::load(&file)?;
    assert!(
        loaded
            .states()
            .map(|state| state.to_string())
            .eq(["history: f32[1, 1, 2]", "hidden: f32[1, 1, 5]"])
    );
    assert_eq!(loaded.state("history")?.as_slice::<f32>()?, [0.0; 2]);
    loaded.set_state("history", plan.state(&model.history)?.as_slice())?;
    assert_error(
        loaded.set_state("hidden", &[0.0_f32; 4]),
        "\"hidden\" is f32[1, 1, 5], and was given 4 elements of f32",
    );
    assert_error(loaded.state("cell"), "no state \"cell\"; it has [\"history\", \"hidden\"]");
    let mut loaded = loaded.typed()?;
    loaded.set_state(&model.hidden, &plan.state(&model.hidden)?.to_tensor())?;

    let mut clone = plan.clone().with_threads(2);
    let expected = stream(&mut plan, &SIGNAL[3..]);
    assert_eq!(
        [stream(&mut clone, &SIGNAL[3..]), stream(&mut loaded, &SIGNAL[3..])],
        [expected.clone(), expected]
    );
    assert_error(plan.state(&model.clone().hidden), "not compiled with this state");
    Ok(())
}

#[test]
fn states_can_trade_places_and_be_returned() -> Result<()> {
    let [a, b, fixed] = [1_i64, 2, 10].map(|first| State::new(Tensor::from([first, 0])));
    let step = |x: Tensor<s![2], i64>| {
        let (old_a, old_b) = (a.get(), b.get());
        a.set(old_b);
        b.set(old_a.flip::<0>() + x);
        (old_a, b.get() + fixed.get())
    };
    let mut plan = Plan::from_fn(step, Tensor::zeros())?;
    assert!(plan.as_dyn().states().map(|state| state.name).eq(["state_0", "state_1", "state_2"]));
    for x in [[1, 2], [30, 40], [500, 600], [0, 0]] {
        let (found, expected) = (plan.run(&x)?, step(x.into()));
        assert_eq!(
            (found.0.to_vec(), found.1.to_vec()),
            (expected.0.to_vec(), expected.1.to_vec())
        );
    }
    Ok(())
}

#[test]
fn a_state_is_updated_in_place_unless_a_later_step_can_fail() -> Result<()> {
    let (level, table) = (State::new(Tensor::<s![1000]>::ones()), Tensor::from([1.0, 2.0]));
    let smooth = |x: Tensor<s![1000]>| {
        level.set(level.get() * 0.5 + x);
        level.get().sum()
    };
    let mut plan = Plan::from_fn(smooth, Tensor::zeros())?;
    let summary = plan.summary();
    assert!(
        summary.steps.len() == 2 && summary.arena_bytes <= 32 && summary.state_bytes == 4000,
        "{summary}"
    );
    assert_eq!([(); 2].map(|()| plan.run(&[1.0; 1000]).unwrap().item()), [1500.0, 1750.0]);

    let look_up = |(x, index): (Tensor<s![1000]>, Tensor<s![1], i64>)| {
        smooth(x) * table.index_select::<0>(&index).sum()
    };
    let mut plan = Plan::from_fn(look_up, (Tensor::zeros(), Tensor::zeros()))?;
    assert_error(plan.run((&[1.0; 1000], &[2])), "index 2");
    assert_eq!(plan.run((&[1.0; 1000], &[1]))?.item(), 3000.0);
    Ok(())
}

#[test]
fn a_state_that_a_plan_could_not_follow_is_refused() {
    let total = State::new(Tensor::<s![2]>::zeros());
    let reads = |x: Tensor<s![2]>| {
        total.set(std::thread::scope(|scope| scope.spawn(|| total.get()).join().unwrap()) + &x);
        x
    };
    let writes = |x: Tensor<s![2]>| {
        std::thread::scope(|scope| drop(scope.spawn(|| total.set(x.clone()))));
        x
    };
    assert_error(Plan::from_fn(reads, Tensor::ones()), "another thread");
    assert_error(Plan::from_fn(writes, Tensor::ones()), "another thread");
    assert_eq!(total.get().to_vec(), [0.0; 2]);
    let growing = State::new(Tensor::<s![Dyn]>::zeros_shaped((Dyn(1),)));
    assert_panics(|| growing.set(Tensor::zeros_shaped((Dyn(2),))), "must stay [1]");
}

#[test]
fn a_gradient_through_a_state_is_refused_and_never_cut_short() {
    let model = Listener::init(&mut rng());
    let loss = || model.forward(Tensor::ones()).sum();
    assert!(loss().backward().get(&model.conv.weight).is_some());
    assert_panics(|| loss().backward(), "call its `detach` or `reset`");
    model.hidden.detach();
    assert!(loss().backward().get(&model.conv.weight).is_some());
}

#[test]
fn a_state_is_in_no_file_and_keeps_its_values_in_another_element() -> Result<()> {
    let narrow = (Linear::<1, 1>::init(&mut rng()), State::new(Tensor::from([1.5_f32])));
    narrow.1.set(Tensor::from([2.5]));
    assert!(narrow.state_dict().keys().eq(["0.bias", "0.weight"]));
    let (_, wide): (Linear<1, 1, f64>, State<s![1], f64>) = narrow.cast_to()?;
    assert_eq!(wide.get().to_vec(), [2.5]);
    wide.reset();
    assert_eq!(wide.get().to_vec(), [1.5]);
    Ok(())
}
