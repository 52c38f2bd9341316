//! What layers and losses say about run-time sizes and values that do not fit.

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::{assert_error, assert_panics, counting, rng};

fn ones(sizes: [usize; 3]) -> Tensor<s![Dyn, Dyn, Dyn]> {
    Tensor::ones_shaped(sizes.map(Dyn).into())
}

#[test]
fn recurrent_layers_name_the_fault() {
    let gru = Gru::<2, 3>::init(&mut rng());
    assert_panics(|| gru.forward(ones([1, 0, 2])), "gru of [1, 0, 2]: it needs at least 1 step");
    assert_panics(|| gru.forward(ones([1, 4, 5])), "of 2 features");
    assert_panics(
        || gru.forward((ones([4, 1, 2]), gru.zero_state(Dyn(2)))),
        "the state must be [1, 4, 3]",
    );
    let padded = |lengths: Vec<i64>| {
        gru.forward_padded(
            ones([1, 4, 2]),
            gru.zero_state(Dyn(1)),
            &Tensor::<s![Dyn], i64>::from_vec(lengths).unwrap(),
        )
    };
    assert_panics(|| padded(vec![5]), "each length must be from 0 to 4");
    assert_panics(|| padded(vec![1, 1]), "a length for each sequence");
    assert_eq!(padded(vec![0]).1.to_vec(), [0.0; 3]);
    let none = gru.forward(ones([0, 4, 2]));
    assert_eq!((none.sizes(), none.sum().backward().len()), (&[0, 4, 3][..], 4));
}

#[test]
fn what_the_padding_holds_does_not_matter() {
    let lstm = Lstm::<1, 2, 1, 2>::init(&mut rng());
    let [plain, spoilt] = [0.0, f32::NAN].map(|padding| {
        let (y, (last, _)) = lstm.forward_padded(
            Tensor::from([[[1.0], [padding]]]),
            lstm.zero_state(Const::<1>),
            &Tensor::from([1]),
        );
        ((y.sum() + last.sum()).backward().norm(), y.to_vec())
    });
    assert_eq!(plain, spoilt);
}

#[test]
fn attention_and_norms_name_the_fault() {
    let (heads, mask) = (MultiheadAttention::<4, 2>::init(&mut rng()), AttentionMask::default());
    assert_panics(|| heads.forward(ones([1, 2, 3])), "[batch, queries, 4]");
    assert_panics(
        || heads.attend(&ones([1, 2, 4]), &ones([1, 3, 4]), &ones([1, 2, 4]), &mask),
        "[1, 3, 4] and [1, 2, 4]",
    );
    let wrong = mask.clone().allowing(Tensor::<s![3, 3], bool>::ones());
    assert_panics(
        || heads.forward((ones([1, 2, 4]), &wrong)),
        "a mask of [3, 3] does not fit scores of [1, 2, 2, 2]",
    );
    assert_eq!(heads.forward(ones([0, 2, 4])).sizes(), [0, 2, 4]);
    assert_eq!(
        heads.attend(&ones([1, 1, 4]), &ones([1, 0, 4]), &ones([1, 0, 4]), &mask).to_vec(),
        [0.0; 4]
    );

    assert_panics(
        || LayerNorm::<4>::init(&mut rng()).forward(ones([1, 2, 3])),
        "layer_norm of [1, 2, 3]: the shape must end in [4]",
    );
    assert_panics(
        || GroupNorm::<2, 4>::init(&mut rng()).forward(ones([1, 2, 3])),
        "must have 4 channels",
    );
    assert_panics(
        || InstanceNorm1d::<2>::init(&mut rng()).forward(ones([3, 2, 1])),
        "more than one value",
    );
    assert_panics(
        || ChannelPrelu::<3>::init(&mut rng()).forward(ones([1, 2, 3])),
        "must have 3 channels",
    );
}

#[test]
fn tables_refuse_indices_and_offsets_in_a_plan_too() -> Result<()> {
    let (words, bags) =
        (Embedding::<5, 2>::init(&mut rng()), EmbeddingBag::<5, 2>::init(&mut rng()));
    assert_panics(|| words.forward(Tensor::from([1, 5])), "embedding of [5, 2] and [2]: index 5");
    assert_panics(|| words.clone().with_padding_index(5), "under 5");
    let run = |offsets| bags.bags(&Tensor::from([0, 1, 2]), &offsets);
    let mut plan = Plan::from_fn(run, Tensor::from([0, 0, 0]))?;
    assert_eq!(plan.run(&[0, 1, 3])?.as_slice(), run(Tensor::from([0, 1, 3])).to_vec());
    for offsets in [[1, 1, 2], [0, 2, 1], [0, 1, 4]] {
        assert_panics(|| run(Tensor::from(offsets)), "the offsets must rise from 0 to at most 3");
        assert_error(plan.run(&offsets), "out of range");
    }
    Ok(())
}

#[test]
fn renormalize_shortens_the_table_itself() {
    let mut words = Embedding::<2, 2>::init(&mut rng()).with_max_norm(1.0);
    words.weight.set(Tensor::from([[3.0, 4.0], [0.3, 0.4]]));
    words.renormalize();
    assert!(words.weight.all_close(Tensor::from([[0.6, 0.8], [0.3, 0.4]]), Default::default()));
}

#[test]
fn losses_name_the_fault() {
    let (x, labels) = (counting::<s![2, 3]>(), Tensor::from([0, 1]));
    assert_panics(
        || loss::Mse::new().of(&ones([1, 2, 1]), &ones([1, 2, 3])),
        "mse of [1, 2, 1] and [1, 2, 3]",
    );
    assert_panics(
        || loss::Bce::new().of(&x, &Tensor::scalar(1.0)),
        "each input must be from 0 to 1",
    );
    assert_panics(|| loss::GaussianNll::new().of(&x, &x, &-&x), "a variance is negative");
    let weighted = loss::Nll::new().with_class_weights(Tensor::<s![2]>::ones());
    assert_panics(|| weighted.of(&x, &labels), "the weights are [2], but there are 3 classes");
    assert_panics(
        || loss::MultiMargin::new().of(&x, &Tensor::from([0, 3])),
        "sample 1 has label 3",
    );
    assert_panics(
        || loss::Huber::new().with_delta(0.0),
        "the delta must be a finite number over 0, not 0",
    );
    let ctc = |targets, steps| {
        loss::Ctc::new().of(
            &ones([1, 2, 3]),
            &Tensor::from([targets]),
            &Tensor::from([steps]),
            &Tensor::from([2]),
        )
    };
    assert_panics(|| ctc([1, 3], 2), "index 3");
    assert_panics(|| ctc([1, 2], 3), "each length must be from 0 to 2");
    assert_eq!(ctc([1, 1], 2).sum().item(), f32::INFINITY);
}
