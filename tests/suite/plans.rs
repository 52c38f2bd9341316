//! Plans, each run on other inputs than it was compiled with.

use shapewise::Result;
use shapewise::io::StateDict;
use shapewise::prelude::*;

use crate::common::{assert_close, assert_error, counting, fixture, rng, widen};
use crate::training::{SmallNet, noise};

type WithIndices<S, T> = (Tensor<S>, Tensor<T, i64>);

#[test]
fn a_model_from_pytorchs_file_gives_pytorchs_scores() -> Result<()> {
    let (file, mut state) = (StateDict::load(fixture("small_net.safetensors"))?, StateDict::new());
    let mut model = SmallNet::<f32>::init(&mut rng());
    for key in model.state_dict().keys() {
        match file.get::<f32>(&format!("adam/{key}")) {
            Ok(floats) => state.insert(key, floats),
            Err(_) => state.insert(key, file.get::<i64>(&format!("adam/{key}"))?),
        }
    }
    model.load_state_dict(&state)?;
    model.eval();
    let mut plan = Plan::compile(&model, Tensor::<s![1, 2, 7, 5]>::zeros())?;
    let scores = plan.run(&noise::<f32>(7, &[1, 2, 7, 5])?.to_vec())?.to_tensor();
    assert_close("scores", &widen(scores.as_dyn()), &file.get("adam/scores")?.to_vec(), 1e-5);
    Ok(())
}

#[test]
fn nothing_hides_a_dependence_on_the_input() -> Result<()> {
    let table = counting::<s![4, 2]>();
    let model = |(x, shift): WithIndices<s![2, 4], s![2]>| {
        let hidden = no_grad(|| x.detach() * 2.0);
        let mask = hidden.gt(1.0);
        let rows = (hidden.argmax_axis::<1>() + shift).minimum(3);
        let on_another_thread = std::thread::scope(|scope| scope.spawn(|| x.sum()).join().unwrap());
        (
            table.index_select::<0>(&rows) + on_another_thread,
            (mask.cast::<f32>() * &x, mask),
            rows.cast::<bool>(),
        )
    };
    let mut plan = Plan::from_fn(model, (Tensor::zeros(), Tensor::zeros()))?;
    assert!(plan.summary().steps.iter().all(|step| !step.is_eager));
    for (x, shift) in [
        ([[0.0, 3.0, 0.25, 1.0], [9.0, 0.0, 0.0, -1.0]], [1, 0]),
        ([[1.0, 0.0, 0.0, 2.0], [0.0, 0.0, 5.0, 0.0]], [-3, 7]),
    ] {
        let (picked, (masked, mask), truth) = plan.run((&x, &shift))?;
        let expected = model((x.into(), shift.into()));
        assert_eq!(
            (picked.to_vec(), masked.to_vec()),
            (expected.0.to_vec(), expected.1.0.to_vec())
        );
        assert_eq!((mask.to_vec(), truth.to_vec()), (expected.1.1.to_vec(), expected.2.to_vec()));
    }
    Ok(())
}

#[test]
fn every_kind_of_input_is_read_in_row_major_order() -> Result<()> {
    let mut plan = Plan::from_fn(|x: Tensor<s![2, 3]>| x * 1.0, Tensor::zeros())?;
    let flat = [0.0, 3.0, 1.0, 4.0, 2.0, 5.0];
    let strided = counting::<s![2, 3]>().transpose::<0, 1>().contiguous().reshape::<s![2, 3]>();
    assert_eq!(plan.run(&flat)?.as_slice(), flat);
    assert_eq!(plan.run(&flat[..])?.as_slice(), flat);
    assert_eq!(plan.run(&[[0.0, 3.0, 1.0], [4.0, 2.0, 5.0]])?.as_slice(), flat);
    assert_eq!(plan.run(&strided)?.get([1, 0]), 4.0);
    assert_eq!(
        plan.run(&counting::<s![3, 2]>().transpose::<0, 1>())?.as_slice(),
        [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]
    );
    assert_eq!(
        plan.run(&counting::<s![3, 3]>().narrow::<0, 2>(1))?.to_string(),
        "tensor([[3., 4., 5.],\n        [6., 7., 8.]])"
    );
    Ok(())
}

#[test]
fn an_output_can_be_an_input_or_a_constant() -> Result<()> {
    let mut plan = Plan::from_fn(
        |x: Tensor<s![2]>| (x.clone(), counting::<s![3]>(), x.broadcast::<s![2, 2]>()),
        Tensor::zeros(),
    )?;
    let (same, constant, repeated) = plan.run(&[4.0, 5.0])?;
    assert_eq!(
        [same.as_slice(), constant.as_slice(), repeated.as_slice()].concat(),
        [4.0, 5.0, 0.0, 1.0, 2.0, 4.0, 5.0, 4.0, 5.0]
    );
    Ok(())
}

#[test]
fn tuples_carry_state_from_run_to_run() -> Result<()> {
    let cell = Linear::<5, 3>::init(&mut rng());
    let step = |(x, state): (Tensor<s![2]>, Tensor<s![3]>)| {
        cell.forward((&x, &state).concat::<0>()).tanh()
    };
    let mut plan = Plan::from_fn(step, (Tensor::zeros(), Tensor::zeros()))?;
    let (mut state, mut expected) = ([0.0; 3], Tensor::zeros());
    for x in [[1.0, 2.0], [-1.0, 0.5], [3.0, 3.0]] {
        let next = plan.run((&x, &state))?;
        state.copy_from_slice(next.as_slice());
        expected = step((x.into(), expected));
    }
    assert_close("state", &state.map(f64::from), &widen(expected.as_dyn()), 1e-6);
    Ok(())
}

#[test]
fn other_sizes_and_bad_indices_are_errors() -> Result<()> {
    let rows = |count| Tensor::<s![Dyn, 2]>::zeros_shaped((Dyn(count), Const));
    let pick = |(x, index): WithIndices<s![Dyn, 2], s![1]>| x.index_select::<0>(&index);
    let mut plan = Plan::from_fn(pick, (rows(3), Tensor::zeros()))?;
    assert_error(plan.run((&rows(4), &[0])), "input 0 must have size 3 on axis 0, not 4");
    assert_error(plan.run((&rows(3), &[0, 0])), "input 1 must have 1 elements, not 2");
    assert_error(plan.run((&rows(3), &[3])), "index 3 is out of range for an axis of size 3");
    assert_error(plan.run((&rows(3), &[-1])), "index -1");
    assert_eq!(plan.run((&counting::<s![3, 2]>().fit(), &[2]))?.as_slice(), [4.0, 5.0]);

    let of_nothing =
        |index: Tensor<s![1], i64>| Tensor::<s![3, 0]>::zeros().index_select::<0>(&index);
    assert_error(Plan::from_fn(of_nothing, Tensor::zeros())?.run(&[3]), "index 3");
    Ok(())
}

#[test]
fn an_op_with_no_step_runs_eagerly_and_cannot_be_emitted() -> Result<()> {
    let precise = |x: Tensor<s![2, 3]>| x.cast::<f64>().exp();
    let mut plan = Plan::from_fn(precise, Tensor::zeros())?;
    let x = counting::<s![2, 3]>();
    assert_eq!(plan.run(&x)?.as_slice(), precise(x.clone()).to_vec());
    assert!(plan.summary().to_string().contains("exp (eager)"));
    let folder = tempfile::tempdir().unwrap();
    assert_error(plan.emit_to(&folder, "precise"), "`exp` of [2, 3] in f64 has no planned step");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    Ok(())
}

#[test]
fn truth_values_and_elementary_functions_have_steps() -> Result<()> {
    let function = |x: Tensor<s![2, 3]>| {
        let (positive, large) = (x.gt(0.0), x.clone().pow(1.5).is_nan() | x.gt(1.0));
        let mixed = positive.eq(&large) ^ (!large & x.is_close(0.5, Default::default()));
        (x.clone().clamp(-1.0, 1.0).asin().atan2(x.erf() + 2.0), mixed.any_axis::<0>(), mixed)
    };
    let mut plan = Plan::from_fn(function, Tensor::zeros())?;
    assert!(plan.summary().steps.iter().all(|step| !step.is_eager));
    let x = Tensor::from([[-2.0, 0.5, 0.7], [-1.0, 3.0, 0.2]]);
    let (angles, any, mixed) = plan.run(&x)?;
    assert_eq!(angles.as_slice(), function(x.clone()).0.to_vec());
    assert_eq!(mixed.as_slice(), [false, true, false, false, true, false]);
    assert_eq!(any.as_slice(), [false, true, false]);
    Ok(())
}

#[test]
fn a_gradient_can_be_planned() -> Result<()> {
    let slope = |x: Tensor<s![2]>| {
        let x = x.tracked();
        (x.clone().square() * &x).sum().backward().get(&x).unwrap()
    };
    assert_eq!(Plan::from_fn(slope, Tensor::zeros())?.run(&[1.0, 2.0])?.as_slice(), [3.0, 12.0]);
    Ok(())
}

#[test]
fn clones_run_on_other_threads_and_outlive_the_model() -> Result<()> {
    let mut model = Linear::<1, 1>::init(&mut rng());
    (model.weight, model.bias) = (Param::new([[2.0]].into()), Param::new([1.0].into()));
    let plan = Plan::compile(&model, Tensor::<s![1]>::zeros())?;
    model.weight.set(Tensor::zeros());
    let threads = [1.0, 2.0].map(|x| {
        let mut plan = plan.clone().with_threads(2);
        std::thread::spawn(move || {
            (0..1000).all(|_| plan.run(&[x]).unwrap().as_slice() == [2.0 * x + 1.0])
        })
    });
    assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
    Ok(())
}

#[test]
fn the_summary_and_the_profile_list_each_step() -> Result<()> {
    let model = <(Conv2d<1, 16, 3>, Relu, MaxPool2d<2>)>::init(&mut rng());
    let mut plan = Plan::compile(&model, Tensor::<s![1, 1, 10, 10]>::zeros())?;
    let expected = [
        "step                    input           output         type  multiply-adds",
        "conv + relu + max_pool  [1, 1, 10, 10]  [1, 16, 4, 4]  f32           9,216",
        "copy                    [1, 16, 4, 4]   [1, 16, 4, 4]  f32",
        "total                                                                9,216",
        "arena: 2,048 bytes (at least 2,048 are needed); weights: 640 bytes",
    ];
    assert_eq!(plan.summary().to_string(), expected.join("\n"));
    let profile = plan.profile(&[0.0; 100], 3)?;
    assert!(
        profile.steps.iter().all(|step| step.time.is_some()) && profile.to_string().contains("µs")
    );
    Ok(())
}

#[test]
fn an_output_of_one_element_is_an_item() -> Result<()> {
    let mut plan = Plan::from_fn(|x: Tensor<s![3]>| x.sum_axis_keep::<0>(), Tensor::zeros())?;
    assert_eq!(plan.run(&[1.0, 2.0, 4.0])?.item(), 7.0);
    let mut any = Plan::from_fn(|x: Tensor<s![Dyn]>| x.relu(), Tensor::zeros_shaped((Dyn(2),)))?;
    let two = any.run(&[1.0, 2.0])?;
    crate::common::assert_panics(|| two.item(), "exactly one element");
    Ok(())
}
