use shapewise::prelude::*;

use shapewise::{CustomOp, Tolerance, check_gradients};

use crate::common::{assert_error, assert_panics, rng};

#[test]
fn a_graph_100_000_ops_deep_needs_no_stack() {
    let deep = || {
        let x = Tensor::scalar(1.0_f64).tracked();
        let mut y = x.clone();
        for _ in 0..50_000 {
            y = y.relu() + &x;
        }
        let slope = y.backward_tracked().get(&x).unwrap();
        assert_eq!((y.backward().get(&x).unwrap().item(), slope.item()), (50_001.0, 50_001.0));
        drop((y, slope));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(deep).unwrap().join().unwrap();
}

#[test]
fn shared_branches_are_visited_once() {
    let x = Tensor::scalar(1.0_f64).tracked();
    let y = (0..200).fold(x.clone(), |y, _| &y + &y);
    assert_eq!(y.backward().get(&x).unwrap().item(), 2.0_f64.powi(200));
}

#[test]
fn tracking_a_result_keeps_its_gradient_and_does_not_cut_the_graph() {
    let x = Tensor::scalar(3.0_f32).tracked();
    let middle = (&x * 2.0).tracked();
    let gradients = (&middle * 5.0).backward();
    assert_eq!([&middle, &x].map(|tensor| gradients.get(tensor).unwrap().item()), [5.0, 10.0]);
    assert!(gradients.get(&Tensor::scalar(3.0_f32).tracked()).is_none());
}

#[test]
fn gradients_flow_through_casts_between_floats_only() {
    let x = Tensor::from([1.5_f32, 2.5]).tracked();
    let half = x.cast::<shapewise::bf16>();
    let loss = (half.cast::<f64>() * half.cast::<f64>() + x.cast::<i64>().cast::<f64>()).sum();
    assert_eq!(loss.backward().get(&x).unwrap().to_vec(), [3.0, 5.0]);
}

#[test]
fn backward_of_an_untracked_loss_is_refused() {
    let x = Tensor::scalar(1.0_f32).tracked();
    assert_panics(|| no_grad(|| &x * 2.0).backward(), "no_grad");
    assert_panics(|| x.detach().backward(), "detached");
}

#[test]
fn no_grad_ends_with_a_panic() {
    assert_panics(|| no_grad(|| panic!("inside")), "inside");
    assert!((Tensor::scalar(1.0_f32).tracked() * 2.0).is_tracked());
}

#[test]
fn reusing_memory_never_changes_what_can_still_be_seen() {
    let x = Tensor::from([-1.0_f32, 2.0]);
    let view = x.unsqueeze::<0>();
    assert_eq!((x.clone().relu() + 1.0).to_vec(), [1.0, 3.0]);
    assert_eq!(x.relu().to_vec(), [0.0, 2.0]);
    assert_eq!(view.to_vec(), [-1.0, 2.0]);

    // `exp` keeps its output for the gradient, so the addition must not overwrite it.
    let x = Tensor::scalar(0.0_f32).tracked();
    assert_eq!((x.clone().exp() + 5.0).backward().get(&x).unwrap().item(), 1.0);
}

#[test]
fn a_graph_keeps_the_weights_that_it_was_computed_with() {
    let mut weight = Param::new(Tensor::scalar(2.0_f32));
    let loss = weight.clone().square();
    Sgd::new(1.0).step(&mut weight, &loss.backward());
    assert_eq!((weight.item(), loss.backward().get(&weight).unwrap().item()), (-2.0, 4.0));
}

#[test]
fn gradients_of_batches_on_other_threads_add_up() {
    let model = Linear::<3, 2>::init(&mut rng());
    let x = Tensor::<s![4, 3]>::randn(&mut rng());
    let gradient = |rows: Tensor<s![Dyn, 3]>| model.forward(rows).square().sum().backward();
    let halves: Gradients = std::thread::scope(|scope| {
        let threads =
            [x.slice::<0>(..2), x.slice::<0>(2..)].map(|rows| scope.spawn(|| gradient(rows)));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    let whole = gradient(x.fit()).get(&model.weight).unwrap();
    assert!((halves.get(&model.weight).unwrap() - whole).abs().max().item() < 1e-5);
}

#[test]
fn clipping_tames_gradients_whose_squares_overflow() {
    let x = Tensor::from([1.0_f32, 1.0]).tracked();
    let mut gradients = (&x * Tensor::from([3e30, 4e30])).sum().backward();
    assert!((gradients.clip_norm(1.0) / 5e30 - 1.0).abs() < 1e-6);
    assert!((gradients.get(&x).unwrap() - Tensor::from([0.6, 0.8])).abs().max().item() < 1e-6);
}

type Vector = Tensor<s![Dyn], f64>;

/// `a * b`, with this `slope` in place of 1, and with higher gradients if `HIGHER`.
struct Product<const HIGHER: bool> {
    slope: f64,
}

impl<const HIGHER: bool> CustomOp<(Vector, Vector)> for Product<HIGHER> {
    type Output = Vector;
    const NAME: &'static str = "product";
    const HAS_HIGHER_GRADIENTS: bool = HIGHER;

    fn forward(&self, (a, b): (Vector, Vector)) -> Vector {
        a * b
    }

    fn backward(&self, upstream: Vector, (a, b): (Vector, Vector), _: Vector) -> (Vector, Vector) {
        (&upstream * b, upstream * a * self.slope)
    }
}

#[test]
fn a_custom_op_has_the_gradients_that_it_says_and_no_others() -> shapewise::Result<()> {
    let (x, tolerance) = (Vector::from_vec(vec![1.0, -2.0])?.tracked(), Tolerance::default());
    check_gradients(|pair| Product::<false> { slope: 1.0 }.apply(pair), (&x, &x), tolerance)?;
    assert_error(
        check_gradients(|pair| Product::<false> { slope: 2.0 }.apply(pair), (&x, &x), tolerance),
        "for element 0 of input 1 is 2",
    );

    let slopes =
        Product::<true> { slope: 1.0 }.apply((x.clone(), x.clone())).sum().grad_tracked(&x);
    assert_eq!(slopes.sum().grad(&x).to_vec(), [2.0; 2]);
    let slopes =
        Product::<false> { slope: 1.0 }.apply((x.clone(), x.clone())).sum().grad_tracked(&x);
    assert_eq!(slopes.to_vec(), [2.0, -4.0]);
    assert_panics(|| (slopes + &x).sum().backward(), "product: its gradient has no gradient");
    Ok(())
}

#[test]
fn a_custom_op_cannot_hide_a_parameter() {
    struct Scaled(Vector);
    impl CustomOp<Vector> for Scaled {
        type Output = Vector;
        const NAME: &'static str = "scaled";

        fn forward(&self, x: Vector) -> Vector {
            x * &self.0
        }

        fn backward(&self, upstream: Vector, _: Vector, _: Vector) -> Vector {
            upstream * &self.0
        }
    }
    let x = Vector::ones_shaped((Dyn(2),));
    assert_panics(|| Scaled(x.clone().tracked()).apply(x.clone()), "whose gradient would be lost");
}

#[test]
fn a_fourth_derivative_is_right() {
    let x = Tensor::scalar(0.7_f64).tracked();
    let fourth = (0..4).fold((&x * 2.0).sin(), |y, _| y.grad_tracked(&x));
    assert!((fourth.item() - 16.0 * 1.4_f64.sin()).abs() < 1e-12);
}

#[test]
fn grad_refuses_an_input_that_could_only_get_zeros() {
    let [a, b] = [1.0_f32, 2.0].map(|value| Tensor::scalar(value).tracked());
    assert_panics(|| (&a * 2.0).grad((&a, &b)), "does not depend on input 1");
    assert_panics(|| (&a * 2.0).grad(&b.detach()), "input 0 is not `tracked`");
}

#[test]
fn overlapping_slices_add_their_gradients() -> shapewise::Result<()> {
    let sliced = |x: Tensor<s![3, 4], f64>| {
        let parts = [
            x.slice::<0>(..2).sum(),
            x.select::<0>(2).prod(),
            x.slice::<0>(1..).norm(3.0),
            x.select::<1>(1).prod(),
        ];
        Tensor::stack::<0>(parts.each_ref()).prod()
    };
    check_gradients(sliced, Tensor::randn(&mut rng()), Tolerance::default())
}

#[test]
fn the_gradients_of_overlapping_windows_add_up() -> shapewise::Result<()> {
    let mut rng = StdRng::seed_from_u64(0);
    for _ in 0..50 {
        let (x, mut counts) = (Tensor::<s![3, 20]>::ones().tracked(), [[0.0_f32; 20]; 3]);
        let mut sum = Tensor::scalar(0.0).into_dyn();
        for weight in (1..12).map(|weight| weight as f32) {
            let axis = usize::from(rng.random_bool(0.8));
            let start = rng.random_range(0..x.sizes()[axis]);
            let len = rng.random_range(0..=x.sizes()[axis] - start);
            sum =
                (sum + (x.as_dyn().narrow(axis as isize, start, len)?.square()?.sum()? * weight)?)?;
            for at in (0..60)
                .map(|at| [at / 20, at % 20])
                .filter(|at| (start..start + len).contains(&at[axis]))
            {
                counts[at[0]][at[1]] += 2.0 * weight;
            }
        }
        let slopes = sum.typed::<s![]>()?.grad_tracked(&x);
        assert_eq!([slopes.to_array(), slopes.sum().grad(&x).to_array()], [counts; 2]);
    }
    Ok(())
}

#[test]
fn an_overlapping_window_costs_its_own_size_and_not_the_signals() {
    // Buffers this small are not reused, so each one shows.
    let [short, long] = [120, 1900].map(|len| {
        let x = Tensor::<s![Dyn]>::zeros_shaped((Dyn(len),)).tracked();
        let sum =
            (0..100).fold(Tensor::scalar(0.0), |sum, start| sum + x.narrow::<0, 8>(start).sum());
        crate::allocations::bytes_requested(|| drop(sum.backward()))
    });
    assert!(long < short + 4 * 4 * 1900, "{short} and {long} bytes");
}
