//! Random ops draw from the distributions that they name. Each bound is about five standard errors.

use shapewise::prelude::*;

use crate::common::{assert_close, assert_panics, rng, widen};

type Draws = Const<{ 1 << 15 }>;

fn assert_shares<S: Shape>(what: &str, draws: &Tensor<S, i64>, expected: &[f64]) {
    let shares = draws
        .as_dyn()
        .flatten()
        .and_then(|all| all.one_hot(1, expected.len())?.cast::<f64>()?.mean_axis(0));
    assert_close(what, &shares.unwrap().to_vec(), expected, 0.01);
}

#[test]
fn classes_come_as_often_as_their_weights_say() {
    let (weights, rng) = (Tensor::from([1.0_f32, 0.0, 3.0, 4.0]), &mut rng());
    let shares = [0.125, 0.0, 0.375, 0.5];
    assert_shares(
        "replaced",
        &weights.multinomial_with_replacement(Draws::default(), rng),
        &shares,
    );

    let pairs = weights.broadcast::<(Draws, Const<4>)>().multinomial(Const::<2>, rng);
    let [first, second] = [0, 1].map(|place| pairs.select::<1>(place));
    let after_another = |class: usize| {
        let others = (0..4).filter(|&other| other != class);
        others.map(|other| shares[other] * shares[class] / (1.0 - shares[other])).sum()
    };
    assert_shares("first", &first, &shares);
    assert_shares("second", &second, &[0, 1, 2, 3].map(after_another));
    assert!(first.ne(second).all().item());

    assert_shares("bernoulli", &Tensor::<(Draws,)>::full(0.2).bernoulli(rng).cast(), &[0.8, 0.2]);
    assert_shares("randint", &(Tensor::<(Draws,), i64>::randint(-1..3, rng) + 1), &[0.25; 4]);
    let last = Tensor::<(Draws,), i64>::from_fn(|_| Tensor::<s![3], i64>::randperm(rng)[[2]]);
    assert_shares("randperm", &last, &[1.0 / 3.0; 3]);
}

#[test]
fn normal_has_each_elements_mean_and_deviation() {
    let [mean, std] =
        [[-2.0_f32, 5.0], [0.5, 0.0]].map(|row| Tensor::from(row).broadcast::<(Draws, Const<2>)>());
    let draws = mean.normal(std, &mut rng());
    let found = (&draws.mean_axis::<0>(), &draws.std_axis::<0>(Correction::SAMPLE)).concat::<0>();
    assert_close("moments", &widen(found.as_dyn()), &[-2.0, 5.0, 0.5, 0.0], 0.007);
}

#[test]
fn impossible_draws_are_refused() {
    let x = Tensor::from([0.0_f32, 1.5]);
    assert_panics(|| x.bernoulli(&mut rng()), "from 0 to 1, not 1.5");
    assert_panics(|| x.normal(-1.0, &mut rng()), "0 or more, not -1");
    assert_panics(|| x.multinomial(Const::<2>, &mut rng()), "at least 2 weights over 0");
    assert_panics(|| (-&x).multinomial(Const::<1>, &mut rng()), "not -1.5");
    assert_panics(|| Tensor::<s![1], i64>::randint(3..3, &mut rng()), "is empty");
}

#[test]
fn kmeans_finds_clusters_that_lie_apart() {
    let (rng, centres) = (&mut rng(), Tensor::from([[-9.0_f32, 0.0], [0.0, 9.0], [9.0, 0.0]]));
    let points = centres.repeat_interleave::<0, 100>().normal(0.5, rng);
    let (found, members) = points.kmeans(Const::<3>, 20, rng);
    let own = found.index_select::<0>(&members);
    assert!((own - centres.repeat_interleave::<0, 100>()).abs().max().item() < 0.25);
}
