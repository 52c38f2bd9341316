//! `rearrange!`, `reduce!`, `repeat!` and `einsum!`, against einops and PyTorch.

use shapewise::prelude::*;
use shapewise::shape::StaticShape;

use crate::common::{assert_close, assert_panics, counting, fixture, widen};

fn wave(sizes: &[usize], phase: usize) -> DynTensor {
    DynTensor::from_fn(sizes, |at| (at as f64 * 1.7 + phase as f64).sin() as f32).unwrap()
}

type Run = fn(&[DynTensor]) -> DynTensor;

/// The type of each result is that of PyTorch's sizes.
macro_rules! cases {
    ($($number:literal: |$($x:ident: [$($size:literal),*]),*| $call:expr => [$($out:literal),*];)*) => {
        const CASES: &[(usize, &str, &[&[usize]], Run)] = &[$(($number, stringify!($call), &[$(&[$($size),*]),*], |inputs| {
            let mut inputs = inputs.iter().cloned();
            $(let $x: Tensor<($(Const<$size>,)*)> = inputs.next().unwrap().typed().unwrap();)*
            let y: Tensor<($(Const<$out>,)*)> = $call;
            y.into_dyn()
        })),*];
    };
}
include!("../fixtures/patterns.rs.in");

#[test]
fn values_gradients_and_plans_match_einops_and_pytorch() -> shapewise::Result<()> {
    let recorded = StateDict::load(fixture("patterns.safetensors"))?;
    assert_eq!(CASES.len(), 150);
    for &(number, call, shapes, run) in CASES {
        let inputs =
            Vec::from_iter(shapes.iter().zip(1..).map(|(sizes, phase)| wave(sizes, phase)));
        let tracked = Vec::from_iter(inputs.iter().map(|own| own.clone().tracked()));
        let y = run(&tracked);
        let gradients = (&y * wave(y.sizes(), 0))?.sum()?.backward()?;
        let found = tracked.iter().flat_map(|own| widen(&gradients.get_dyn(own).unwrap()));
        let expected = widen(&recorded.get::<f32>(&number.to_string())?);
        assert_close(call, &Vec::from_iter(widen(&y).into_iter().chain(found)), &expected, 1e-5);

        let others = &inputs[1..];
        let mut plan = DynPlan::from_fn(
            |first: DynTensor| run(&[&[first], others].concat()),
            inputs[0].zeros_like()?,
        )?;
        let (name, first) = (plan.inputs().next().unwrap().name.to_owned(), inputs[0].to_vec());
        let output = plan.outputs().next().unwrap().name.to_owned();
        let planned =
            plan.run(&[(&name, first[..].into())])?.get(&output)?.as_slice::<f32>()?.to_vec();
        assert_close(
            call,
            &Vec::from_iter(planned.into_iter().map(f64::from)),
            &expected[..y.len()],
            1e-5,
        );
    }
    Ok(())
}

dims!(Batch, Time, Heads = 2);

#[test]
fn dims_keep_their_names_and_formulas_cancel() {
    fn generic<B: Dim, const D: usize, const H: usize>(
        x: Tensor<s![B, Time, { D }]>,
    ) -> Tensor<s![B, Time, { D }]> {
        let heads: Tensor<s![B, { H }, Time, { D } / { H }]> =
            rearrange!(x, "b t (h d) -> b h t d", h = H);
        let rows: Tensor<s![B * Time, { D }]> = rearrange!(heads, "b h t d -> (b t) (h d)");
        rearrange!(rows, "(b t) d -> b t d", b = x.shape().0)
    }
    let x: Tensor<s![Batch, Time, 6]> = counting::<s![2, 3, 6]>().fit();
    assert!(generic::<_, 6, 3>(x.clone()).equal(&x));

    let heads: Tensor<s![Batch, Heads, Time, 6 / Heads]> =
        rearrange!(&x, "b t (h d) -> b h t d", h = Heads);
    let _: Tensor<s![Batch, Heads, Time, Time]> =
        einsum!("b h q d, b h k d -> b h q k", heads, heads);
    let count = 3;
    let _: Tensor<s![Batch, Time, Dyn, Dyn]> = rearrange!(x, "... (h d) -> ... h d", h = count);
    let _: Tensor<s![Batch, Time]> =
        repeat!(reduce!(x, "b ... -> b", "mean"), "b -> b t", t = Time(4));
    let _: Tensor<s![Time], bool> = reduce!(x.gt(0.0), "b t d -> t", all);
    let _: Tensor<s![3, 2]> = rearrange!(Param::new(Tensor::<s![2, 3]>::ones()), "a b -> b a");
}

#[test]
fn a_pattern_that_needs_no_copy_makes_none() {
    let x = counting::<s![2, 3, 8]>();
    let start = |tensor: &DynTensor| std::ptr::from_ref(&tensor[[0; 4]]);
    let views = [
        rearrange!(x, "b t (h d) -> b h t d", h = 2).into_dyn(),
        repeat!(x, "b t d -> b n t d", n = 5).into_dyn(),
    ];
    assert!(views.iter().all(|view| start(view) == &raw const x[[0; 3]]));
}

#[test]
fn run_time_sizes_are_checked_and_may_be_empty() {
    fn any<S: StaticShape>() -> Tensor<s![Dyn, Dyn]> {
        counting::<S>().into_dyn().typed().unwrap()
    }
    let x = any::<s![2, 6]>();
    assert_panics(
        || rearrange!(x, "a (b c) -> a b c", b = 4),
        "rearrange of [2, 6]: \"a (b c) -> a b c\": the 6 items on axis 1 do not split into 4",
    );
    assert_panics(|| rearrange!(x, "a (b c) -> a b c", b = x.len() - 12), "into 0 equal parts");
    assert_panics(|| rearrange!(x, "1 b -> b"), "axis 0 must have size 1");
    assert_panics(
        || einsum!("ij,jk", x, x),
        "einsum of [2, 6] and [2, 6]: \"ij,jk\": one axis has both the sizes 6 and 2",
    );
    assert_eq!(rearrange!(any::<s![0, 6]>(), "a (b c) -> (c a) b", b = 2).sizes(), [0, 2]);
    assert_eq!(einsum!("ji,jk", any::<s![0, 2]>(), any::<s![0, 1]>()).to_vec(), [0.0; 2]);
}
