//! Stopping a run and going on with it.

use std::path::Path;
use std::process::Command;

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_error, fixture, widen};

#[derive(Module, Sequential)]
pub struct Net {
    conv: Conv1d<2, 3, 2>,
    norm: BatchNorm1d<3>,
    rrelu: Rrelu,
    #[module(dropout = 0.3)]
    gru: Gru<3, 2, 2>,
    dropout: Dropout,
    flatten: Flatten,
    head: Linear<6, 2>,
}

pub fn trainer<O: Optimizer>(seed: u64, optimizer: O) -> Trainer<Net, O> {
    let mut rng = ChaCha12Rng::seed_from_u64(seed);
    Trainer::new(Net::init(&mut rng), optimizer, rng).with_curve(Curve::cosine(20, 0.0))
}

fn train<O: Optimizer>(trainer: &mut Trainer<Net, O>, until: u64) {
    while trainer.steps() < until {
        let x = Tensor::<s![5, 2, 4]>::randn(&mut trainer.rng);
        let labels = Tensor::<s![5], i64>::randint(0..2, &mut trainer.rng);
        trainer.step(|net| cross_entropy(&net.forward(x), &labels));
    }
}

fn bytes<O: Optimizer>(trainer: &Trainer<Net, O>) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    trainer.checkpoint().unwrap().save(&file).unwrap();
    std::fs::read(file.path()).unwrap()
}

#[test]
fn a_resumed_run_has_the_bits_of_one_never_stopped() -> Result<()> {
    let optimizers: [fn(f64) -> Box<dyn Optimizer>; 4] = [
        |rate| Box::new(Sgd::new(rate).with_momentum(0.9).with_dampening(0.1)),
        |rate| Box::new(Adam::new(rate).with_amsgrad(true)),
        |rate| Box::new(AdamW::new(rate).with_group(Group::new("gru.*").with_learning_rate(0.003))),
        |rate| Box::new(RmsProp::new(rate).with_momentum(0.5).with_centered(true)),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for optimizer in optimizers {
        let mut whole = trainer(0, optimizer(0.01));
        train(&mut whole, 7);
        let checkpoint = whole.checkpoint()?;
        train(&mut whole, 15);
        // Later steps do not reach into it.
        checkpoint.save(&file)?;

        let mut resumed = trainer(1, optimizer(0.5));
        resumed.resume(&file)?;
        assert!(resumed.steps() == 7 && bytes(&resumed) != bytes(&whole));
        train(&mut resumed, 15);
        assert!(bytes(&resumed) == bytes(&whole));
    }
    Ok(())
}

#[test]
fn a_plateau_and_plain_numbers_resume() -> Result<()> {
    let (mut weight, mut sgd) = (Param::new(Tensor::scalar(0.0_f32)), Sgd::new(1.0));
    let fresh = || ReduceOnPlateau::new().with_patience(2);
    let mut plateau = fresh();
    (0..3).for_each(|_| plateau.step(&mut sgd, 1.0));
    let checkpoint = Checkpoint::new(
        &weight,
        &sgd,
        &[("plateau", &plateau), ("best", &0.25), ("epoch", &u64::MAX)],
    )?;

    let (mut plateau, mut best, mut epoch) = (fresh(), 0.0, 0_u64);
    checkpoint.restore(
        &mut weight,
        &mut sgd,
        &mut [("epoch", &mut epoch), ("plateau", &mut plateau), ("best", &mut best)],
    )?;
    plateau.step(&mut sgd, 1.0);
    assert_eq!((sgd.learning_rate(), best, epoch), (0.1, 0.25, u64::MAX));
    Ok(())
}

#[test]
fn what_does_not_fit_is_named_and_changes_nothing() -> Result<()> {
    let (file, mut source) = (tempfile::NamedTempFile::new().unwrap(), trainer(0, Adam::new(0.01)));
    train(&mut source, 2);
    source.checkpoint()?.save(&file)?;
    let whole = StateDict::load(&file)?;

    let mut other = trainer(1, Sgd::new(0.1));
    train(&mut other, 1);
    let before = bytes(&other);
    assert_error(
        other.resume(&file),
        "the optimiser does not fit\n  unused: \"exp_avg/conv.bias\"",
    );
    assert!(bytes(&other) == before);
    assert_error(other.model.load_weights(&file), "this is a checkpoint");
    other.model.load_state_dict(&Checkpoint::load(&file)?.weights())?;

    let mut target = trainer(1, Adam::new(0.1));
    let before = bytes(&target);
    type Change = fn(&mut StateDict);
    let changes: [(Change, &str); 7] = [
        (
            |state| assert!(state.remove("model/head.bias")),
            "the model does not fit\n  missing: \"head.bias\"",
        ),
        (|state| assert!(state.remove("random/stream2")), "layers that draw"),
        (|state| assert!(state.remove("other/schedule/steps")), "\"schedule\" does not fit"),
        (|state| state.insert("optimizer/learning_rate", Tensor::scalar(f64::NAN)), "not NaN"),
        (
            |state| state.insert("other/scaler/value", Tensor::scalar(1.0)),
            "nothing was given to take \"other/scaler/value\"",
        ),
        (|state| state.insert("shapewise_checkpoint", Tensor::scalar(2_i64)), "has format 2"),
        (|state| assert!(state.remove("shapewise_checkpoint")), "not a checkpoint"),
    ];
    for (change, message) in changes {
        let mut state = whole.clone();
        change(&mut state);
        state.save(&file)?;
        assert_error(target.resume(&file), message);
        assert!(bytes(&target) == before, "{message}");
    }
    assert_error(Checkpoint::new(&source.model.head, &source.optimizer, &[]), "not in this model");
    assert_error(
        Checkpoint::new(&source.model, &source.optimizer, &[("a", &0.0), ("a", &1.0)]),
        "twice",
    );
    Ok(())
}

/// The file was written by format 1, and is never written again.
#[test]
fn a_checkpoint_of_format_1_opens_whole() -> Result<()> {
    let (path, mut resumed) = (fixture("checkpoint_1.safetensors"), trainer(1, Adam::new(0.5)));
    resumed.resume(&path)?;
    assert_eq!((resumed.steps(), resumed.optimizer.learning_rate()), (10, 0.005));

    let (file, old) = (tempfile::NamedTempFile::new().unwrap(), StateDict::load(path)?);
    resumed.checkpoint()?.save(&file)?;
    let values = |state: &StateDict, key| {
        state
            .get::<f64>(key)
            .map_or_else(|_| widen(&state.get::<i64>(key).unwrap()), |x| x.to_vec())
    };
    let new = StateDict::load(&file)?;
    assert!(
        new.keys().eq(old.keys()) && old.keys().all(|key| values(&old, key) == values(&new, key))
    );
    Ok(())
}

const PATH_VARIABLE: &str = "SHAPEWISE_TEST_CHECKPOINT";

fn save_large(path: &Path, value: f32) -> Result<()> {
    Checkpoint::new(&Param::new(Tensor::<s![2048, 1024]>::full(value)), &Sgd::new(0.1), &[])?
        .save(path)
}

#[test]
#[ignore = "started and killed by `a_process_killed_during_a_save_leaves_a_whole_file`"]
fn save_over_and_over() -> Result<()> {
    let Some(path) = std::env::var_os(PATH_VARIABLE) else { return Ok(()) };
    (2..1000).try_for_each(|value| save_large(path.as_ref(), value as f32))
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it starts a process")]
fn a_process_killed_during_a_save_leaves_a_whole_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    save_large(&path, 1.0)?;
    let is_saving = || std::fs::read_dir(&folder).unwrap().count() > 1;
    // A kill may fall between two saves. One that leaves a temporary file did not.
    while !is_saving() {
        let mut program = Command::new(std::env::current_exe().unwrap());
        program.args(["checkpoints::save_over_and_over", "--ignored"]).env(PATH_VARIABLE, &path);
        let mut child = program.stdout(std::process::Stdio::null()).spawn().unwrap();
        while !is_saving() {
            assert!(child.try_wait().unwrap().is_none(), "it never saved");
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    let weights = Checkpoint::load(&path)?.weights().get::<f32>("")?;
    assert!(weights.len() == 2048 * 1024 && weights.min()?.item()? == weights.max()?.item()?);
    Ok(())
}
