//! What a loop of training has around its steps: data that is read on demand, an average, and a log.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use shapewise::prelude::*;
use shapewise::train::{LossLog, WeightAverage};
use shapewise::{Error, Result};

use crate::common::{assert_error, assert_panics, rng};

type Sample = (Tensor<s![1, 2]>, Tensor<s![1], i64>);

fn sample(index: usize) -> Result<Sample> {
    Ok((Tensor::from([[index as f32, 0.5]]), Tensor::from([index as i64])))
}

#[test]
fn batches_on_demand_are_those_of_the_samples_in_memory() -> Result<()> {
    let in_memory = Dataset::new(Tensor::<s![10], i64>::from_fn(|at| at as i64))?;
    let expected =
        Vec::from_iter(in_memory.batches(Dyn(4)).shuffled(&mut rng()).map(|own| own.to_vec()));
    let (data, main) = (Dataset::from_fn(10, sample), std::thread::current().id());
    let elsewhere = Dataset::from_fn(10, move |index| {
        sample(index).inspect(|_| assert_ne!(std::thread::current().id(), main))
    });
    let here = Vec::from_iter(data.batches(Dyn(4)).shuffled(&mut rng()));
    for batches in [here, elsewhere.batches(Dyn(4)).shuffled(&mut rng()).prefetched(2).collect()] {
        let batches = batches.into_iter().collect::<Result<Vec<_>>>()?;
        assert_eq!(Vec::from_iter(batches.iter().map(|own| own.1.to_vec())), expected);
        assert!(
            batches
                .iter()
                .all(|(x, labels)| x.select::<1>(0).cast::<i64>().to_vec() == labels.to_vec())
        );
    }
    assert!(
        in_memory
            .batches(Dyn(4))
            .shuffled(&mut rng())
            .prefetched(0)
            .map(|own| own.to_vec())
            .eq(expected)
    );
    Ok(())
}

#[test]
fn prefetching_stays_only_so_far_ahead_and_stops_when_it_is_dropped() {
    let (reads, (sender, receiver)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
    let counted = Arc::clone(&reads);
    let data = Dataset::from_fn(1000, move |index| {
        sample(index).inspect(|_| sender.send(counted.fetch_add(1, SeqCst)).unwrap())
    });
    let batches = data.batches(Dyn(2)).prefetched(3);
    assert_eq!((batches.len(), receiver.iter().nth(5)), (500, Some(5)));
    drop(batches);
    assert_eq!(reads.load(SeqCst), 6);
}

#[test]
fn a_readers_errors_and_panics_and_a_forgotten_remainder_reach_the_loop() {
    let failing = Dataset::from_fn(4, |index| {
        if index == 3 { Err(StateDict::load("missing").unwrap_err()) } else { sample(index) }
    });
    let mut batches = failing.batches(Dyn(2)).prefetched(1);
    assert!(batches.next().unwrap().is_ok());
    assert_error(batches.next().unwrap(), "missing");
    let long = Dataset::from_fn(4, |_| Ok::<_, Error>(Tensor::<s![2, 3]>::zeros()));
    assert_error(long.batches(Dyn(2)).next().unwrap(), "sample 0 must have a first axis of size 1");

    let panicking =
        Dataset::from_fn(4, |index| sample(index).inspect(|_| assert!(index < 3, "a bad file")));
    assert_panics(|| panicking.batches(Dyn(2)).prefetched(1).count(), "a bad file");
    assert_panics(
        || Dataset::from_fn(5, sample).batches(Const::<2>).prefetched(1).count(),
        "left out the last 1",
    );
}

#[test]
fn an_average_is_a_plain_mean_and_then_an_exponential_one() -> Result<()> {
    let mut weight = Param::new(Tensor::scalar(100.0_f64));
    let mut average = WeightAverage::new(&weight, 0.75);
    for (value, expected) in
        [(4.0, 4.0), (8.0, 6.0), (0.0, 4.0), (8.0, 5.0), (9.0, 6.0), (2.0, 5.0)]
    {
        weight.set(Tensor::scalar(value));
        average.update(&weight);
        average.swap_with(&mut weight)?;
        assert_eq!(weight.item(), expected);
        average.swap_with(&mut weight)?;
        assert_eq!(weight.item(), value);
    }
    assert_error(average.swap_with(&mut Linear::<1, 1>::init(&mut rng())), "another model");
    Ok(())
}

#[test]
fn a_log_goes_on_at_its_end_and_spares_other_files() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("losses.csv");
    LossLog::open(&path)?.record_value(1, "a \"b\", c", 0.5)?;
    LossLog::open(&path)?.record_value(2, "loss", f64::NAN)?;
    assert_eq!(
        std::fs::read_to_string(&path).unwrap(),
        "step,name,value\n1,\"a \"\"b\"\", c\",0.5\n2,loss,NaN\n"
    );

    std::fs::write(&path, "\u{feff}step,name,value\r\n1,loss,2").unwrap();
    LossLog::open(&path)?.record_value(2, "loss", 1.0)?;
    assert!(std::fs::read_to_string(&path).unwrap().ends_with("1,loss,2\n2,loss,1\n"));
    std::fs::write(&path, "notes").unwrap();
    assert_error(LossLog::open(&path), "not a log of losses");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "notes");
    Ok(())
}
