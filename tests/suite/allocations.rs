//! A plan's `run` allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use shapewise::Result;
use shapewise::prelude::*;

use crate::common::rng;
use crate::models::{DsCnn, LeNet5, ResNet8, ResNet18};

thread_local! {
    /// Per thread, as other tests run at the same time.
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<usize> = const { Cell::new(0) };
    /// While it is some, the last `f32` of the largest block that was freed, and its size.
    static FREED: Cell<Option<(usize, f32)>> = const { Cell::new(None) };
}

struct Counting;

// SAFETY: both methods pass their arguments on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.set(BYTES.get().wrapping_add(layout.size()));
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        if FREED.get().is_some_and(|(size, _)| size < layout.size()) && layout.align() == 4 {
            // SAFETY: the block is still allocated, and the one test that asks frees only vectors of `f32`.
            FREED.set(Some((layout.size(), unsafe {
                pointer.add(layout.size() - 4).cast::<f32>().read()
            })));
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub fn allocator_calls(code: impl FnOnce()) -> usize {
    let before = CALLS.get();
    code();
    CALLS.get() - before
}

/// All that `code` asks for, whether it gets or keeps it or not.
pub fn bytes_requested(code: impl FnOnce()) -> usize {
    let before = BYTES.get();
    code();
    BYTES.get().wrapping_sub(before)
}

/// Also checks the result and the arena, to compile each large model only once.
fn check<M: Init + Forward<Tensor<S>, Output = Tensor<T>>, S: Shape + Default, T: Shape>()
-> Result<()> {
    let mut model = M::init(&mut rng());
    model.eval();
    let mut plan = Plan::compile(&model, Tensor::zeros_shaped(S::default()))?;
    let input = Tensor::randn_shaped(S::default(), &mut rng());
    assert_eq!(allocator_calls(|| assert!(plan.run(&input).is_ok())), 0);

    if plan.summary().multiply_adds() < 100_000_000 {
        for mut small in [plan.quantize([&input])?, plan.quantize_weights()?] {
            assert_eq!(allocator_calls(|| assert!(small.run(&input).is_ok())), 0);
        }
    }

    let expected = model.forward(input.clone());
    let error = (plan.run(&input)?.to_tensor() - &expected).abs().max().item();
    assert!(error <= 1e-4 * expected.abs().max().item());
    let summary = plan.summary();
    assert!(
        summary.live_bytes <= summary.arena_bytes
            && summary.arena_bytes * 10 <= summary.live_bytes * 11,
        "{summary}"
    );
    assert!(
        summary.steps.iter().all(|step| !["relu", "add", "batch_norm"].contains(&&*step.name)),
        "{summary}"
    );
    Ok(())
}

#[test]
fn well_known_models_run_fused_in_a_tight_arena_with_no_allocation() -> Result<()> {
    check::<LeNet5, s![1, 1, 28, 28], _>()?;
    check::<LeNet5, s![64, 1, 28, 28], _>()?;
    check::<DsCnn, s![1, 1, 49, 10], _>()?;
    check::<ResNet8, s![1, 3, 32, 32], _>()?;
    check::<ResNet18, s![1, 3, 224, 224], _>()
}

#[test]
fn nor_do_strided_inputs_tuples_or_errors_allocate() -> Result<()> {
    type Inputs = (Tensor<s![3, 2]>, Tensor<s![2], i64>);
    let mut plan = Plan::from_fn(
        |(x, rows): Inputs| (x.index_select::<0>(&rows), x.gt(0.0)),
        (Tensor::zeros(), Tensor::zeros()),
    )?;
    let strided = Tensor::<s![2, 3]>::randn(&mut rng()).transpose::<0, 1>();
    let calls = allocator_calls(|| {
        assert!(plan.run((&strided, &[2, 0])).is_ok());
        assert!(plan.run((&strided, &[3, 0])).is_err());
        assert!(plan.run((&[0.0; 5], &[2, 0])).is_err());
    });
    assert_eq!(calls, 0);
    // The counter does see an allocation.
    assert!(allocator_calls(|| drop(strided.to_vec())) > 0);
    Ok(())
}

#[test]
fn nor_do_names_or_state() -> Result<()> {
    let total = State::new(Tensor::<s![2]>::ones()).with_name("total");
    let add = |x: Tensor<s![2]>| {
        total.set(total.get() + x);
        total.get().tanh() * 2.0
    };
    let mut plan = DynPlan::from_fn(add, Tensor::zeros())?;
    let calls = allocator_calls(|| {
        plan.reset();
        assert!(plan.set_state("total", &[1.0_f32, 2.0]).is_ok() && plan.state("total").is_ok());
        assert!(plan.run(&[("input", (&[1.0_f32, 2.0]).into())]).unwrap().get("output").is_ok());
    });
    assert_eq!(calls, 0);
    Ok(())
}

#[test]
#[cfg(debug_assertions)]
fn these_tests_get_fresh_buffers_full_of_nan() {
    // Nothing writes the spare room after its elements.
    let tensor = Tensor::<s![100]>::ones() + 1.0;
    FREED.set(Some((0, 0.0)));
    drop(tensor);
    assert!(FREED.take().is_some_and(|(size, last)| size > 400 && last.is_nan()));
}

#[test]
fn a_planned_step_of_training_allocates_nothing() -> Result<()> {
    let (x, labels) = (Tensor::<s![2, 3, 32, 32]>::randn(&mut rng()), Tensor::from([1_i64, 7]));
    let trainer =
        Trainer::new(ResNet8::init(&mut rng()), Adam::new(1e-3), ChaCha12Rng::seed_from_u64(0));
    let mut trainer = trainer.with_curve(Curve::one_cycle(9)).with_max_norm(1.0).with_average(0.9);
    type Batch = (Tensor<s![2, 3, 32, 32]>, Tensor<s![2], i64>);
    let loss = |net: &ResNet8, (x, labels): Batch| {
        ForwardContext::monitor("mean", x.mean());
        cross_entropy(&net.forward(x), &labels)
    };
    let (mut plan, skipped) =
        (trainer.compile(loss, (x.clone(), labels.clone()))?, x.clone() * f32::NAN);
    let before = CALLS.get();
    for x in [&x, &skipped, &x] {
        plan.step((x, &labels))?;
    }
    assert_eq!((CALLS.get(), plan.steps()), (before, 2));
    Ok(())
}
