//! Plans of many tensors, and plans that go by names.

use shapewise::prelude::*;
use shapewise::{DType, Result, f16};

use crate::common::{assert_error, counting, rng};

type Pair = Tensor<s![2]>;

#[test]
fn a_plan_takes_and_returns_arrays_and_long_tuples() -> Result<()> {
    let function = |(all, scale): ([Pair; 20], Tensor<s![]>)| {
        let [a, b, c, d, e, f, g, ..] = all.clone();
        (all.map(|x| x * &scale), (a, b, c, d, e, f, g.argmax()))
    };
    let mut plan =
        Plan::from_fn(function, (std::array::from_fn(|_| Tensor::zeros()), Tensor::zeros()))?;
    let rows: [[f32; 2]; 20] = std::array::from_fn(|row| [row as f32, 100.0]);
    let (scaled, rest) = plan.run((rows.each_ref(), &[2.0]))?;
    assert_eq!(
        (scaled[19].as_slice(), rest.5.as_slice(), rest.6.item()),
        (&[38.0, 200.0][..], &[5.0, 100.0][..], 1)
    );
    assert_eq!(plan.run((&rows.map(Tensor::from), &[-1.0]))?.0[3].as_slice(), [-3.0, -100.0]);
    Ok(())
}

#[test]
fn a_dyn_plan_takes_any_number_of_tensors_by_name() -> Result<()> {
    let parts: Vec<_> =
        (1..=30).map(|len| DynTensor::<f32>::ones(&[len])).collect::<Result<_>>()?;
    let sums =
        |parts: Vec<DynTensor>| parts.iter().map(|part| part.sum().unwrap()).collect::<Vec<_>>();
    let mut plan = DynPlan::from_fn(sums, &parts)?;
    let names: Vec<_> = plan.inputs().map(|input| input.name.to_owned()).collect();
    let backwards: Vec<_> =
        names.iter().zip(&parts).rev().map(|(name, part)| (name.as_str(), part.into())).collect();
    let outputs = plan.run(&backwards)?;
    assert_eq!(outputs.get("output_29")?.to_tensor::<f32>()?.item()?, 30.0);
    assert!(
        outputs.iter().map(|own| own.as_slice::<f32>().unwrap()[0]).eq((1..=30_u8).map(f32::from))
    );
    Ok(())
}

#[test]
fn wrong_names_and_types_are_errors() -> Result<()> {
    type Row = Tensor<s![1], i64>;
    let pick = |(x, row): (Tensor<s![2, 3]>, Row)| x.index_select::<0>(&row);
    let plan = Plan::from_fn(pick, (Tensor::zeros(), Tensor::zeros()))?.into_dyn();
    assert_error(
        plan.clone().with_names(&["x", "x"], &["y"]),
        "the plan has 2 inputs, which each need a name of their own",
    );
    let mut plan = plan.with_names(&["x", "row"], &["picked"])?;
    assert_eq!(
        plan.outputs().map(|own| (own.name, own.dtype, own.sizes)).next(),
        Some(("picked", DType::F32, &[1, 3][..]))
    );

    let (x, flat) = (counting::<s![2, 3]>(), counting::<s![6]>());
    let (x, row) = (("x", (&x).into()), ("row", (&[1_i64]).into()));
    assert_error(plan.run(&[x]), "the input \"row\" is missing");
    assert_error(plan.run(&[x, row, x]), "the input \"x\" is given twice");
    assert_error(plan.run(&[x, ("rows", row.1)]), "no input \"rows\"; it has [\"x\", \"row\"]");
    assert_error(
        plan.run(&[x, ("row", (&[1.0_f64]).into())]),
        "\"row\" is i64[1], and was given 1 elements of f64",
    );
    assert_error(
        plan.run(&[("x", (&flat).into()), row]),
        "\"x\" is f32[2, 3], and was given f32[6]",
    );
    let outputs = plan.run(&[row, x])?;
    assert_eq!(outputs.get("picked")?.as_slice::<f32>()?, [3.0, 4.0, 5.0]);
    assert_error(outputs.get("picked")?.as_slice::<i32>(), "\"picked\" holds f32, not i32");
    assert_error(outputs.get("y"), "no output \"y\"");

    assert_error(plan.clone().typed::<Row, Row>(), "the plan has 2 inputs, and the type has 1");
    assert_error(
        plan.clone().typed::<(Tensor<s![Dyn, 4]>, Row), Row>(),
        "the input \"x\" is f32[2, 3], not f32[Dyn, 4]",
    );
    assert_error(
        plan.clone().typed::<(Tensor<s![2, 3]>, Row), Tensor<s![1, 3], i32>>(),
        "is f32[1, 3], not i32[1, 3]",
    );
    plan.typed::<(Tensor<s![Dyn, 3]>, Row), Tensor<s![1, 3]>>()?;
    assert_error(
        DynPlan::from_fn(|x: Pair| x.cast::<f16>(), Pair::zeros()),
        "cast it inside the model",
    );
    Ok(())
}

#[test]
fn large_f32_weights_outlive_weight_only_quantization_only_with_their_plan() -> Result<()> {
    let x = Tensor::<s![1, 1100]>::randn(&mut rng());
    let plan = Plan::compile(&Linear::<1100, 1000>::init(&mut rng()), x.clone())?
        .with_names(&["x"], &["y"])?;
    let small = plan.quantize_weights()?;
    assert!((1e-4..1e-2).contains(&small.accuracy([&x])?.steps[0].total_error));
    assert_eq!(small.keep_in_f32([0])?.as_dyn().inputs().next().unwrap().name, "x");
    drop(plan);
    assert_error(small.accuracy([&x]), "keep the plan that `quantize_weights` was called on");

    let small =
        Plan::compile(&Linear::<1100, 10>::init(&mut rng()), x.clone())?.quantize_weights()?;
    small.accuracy([&x]).map(drop)
}
