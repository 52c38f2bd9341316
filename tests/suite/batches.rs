use shapewise::prelude::*;

use crate::common::{assert_error, assert_panics, counting, rng};

type Pairs = (Tensor<s![10, 2]>, Tensor<s![10], i64>);

fn ten() -> Dataset<Pairs> {
    Dataset::new((counting(), counting::<s![10]>().cast())).unwrap()
}

#[test]
fn shuffling_keeps_pairs_together_and_loses_no_sample() {
    let (data, mut rng) = (ten(), rng());
    let mut epoch = || {
        let batches = data.batches(Const::<4>).shuffled(&mut rng);
        let rest = batches.remainder().unwrap();
        assert_eq!((batches.len(), rest.1.len()), (2, 2));
        let mut order = Vec::new();
        for (inputs, labels) in batches.map(|(x, y)| (x.fit(), y.fit())).chain([rest]) {
            assert_eq!(inputs.select::<1>(0).cast::<i64>().to_vec(), (&labels * 2).to_vec());
            order.extend(labels.to_vec());
        }
        order
    };
    let (mut first, second) = (epoch(), epoch());
    assert_ne!(first, second);
    first.sort();
    assert!(first.into_iter().eq(0..10));
}

#[test]
fn a_run_time_size_keeps_the_short_batch() {
    let batches: Vec<_> = ten().batches(Dyn(4)).map(|(_, labels)| labels.to_vec()).collect();
    assert_eq!(batches, [vec![0, 1, 2, 3], vec![4, 5, 6, 7], vec![8, 9]]);
    assert!(
        ten().batches(Dyn(4)).remainder().is_none()
            && ten().batches(Const::<5>).remainder().is_none()
    );
}

#[test]
fn bad_sizes_are_refused() {
    assert_error(Dataset::new((counting::<s![10, 2]>(), counting::<s![9]>())), "[10, 2] and [9]");
    assert_panics(|| ten().batches(Dyn(0)).count(), "at least 1");
    assert_panics(|| ten().batches(Const::<11>).count(), "10 samples do not fill one batch of 11");
}

#[test]
fn a_pass_in_order_leaves_out_no_sample_unless_told_to() {
    let data = ten();
    assert_panics(|| data.batches(Const::<4>).count(), "left out the last 2 samples");
    assert_eq!(data.batches(Const::<4>).drop_remainder().count(), 2);
    assert_eq!(data.batches(Const::<5>).count() + data.batches(Const::<4>).take(1).count(), 3);
    let mut batches = data.batches(Const::<4>);
    assert_eq!(batches.clone().count() + batches.by_ref().count(), 4);
    assert_eq!(batches.remainder().unwrap().1.to_vec(), [8, 9]);
}
