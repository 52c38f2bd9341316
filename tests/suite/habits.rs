//! Iterators, slices, indexing, assertions and errors, as Rust has them.

use shapewise::assert_close;
use shapewise::prelude::*;

use crate::common::{assert_error, assert_panics, counting, rng};

#[test]
fn every_view_gives_its_elements_in_row_major_order() {
    let x = counting::<s![2, 3, 4]>().into_dyn();
    let views = [
        x.transpose(0, 2),
        x.narrow(0, 1, 1),
        x.step_by(2, 3),
        x.broadcast(&[2, 2, 3, 4]),
        x.narrow(1, 3, 0),
        x.sum(),
    ];
    for view in views.map(Result::unwrap) {
        let expected = view.to_vec();
        assert!(
            view.iter().eq(expected.clone())
                && view.iter().rev().eq(expected.iter().rev().copied())
        );
        assert!(view.as_slice().is_none_or(|own| own == expected));
        assert_eq!(view.map(|own| own + 1.0).unwrap().to_vec(), (&view + 1.0).unwrap().to_vec());
        assert_eq!(view.clone().as_mut_slice().unwrap(), expected);
        assert_eq!((&view * 1.0).unwrap().into_vec(), expected);
        assert_eq!(view.into_vec(), expected);
    }
}

#[test]
fn a_vector_comes_back_with_no_copy() {
    let values = vec![1.0_f32; 100];
    let address = values.as_ptr();
    let back = Tensor::<s![10, 10]>::from_vec(values).unwrap().into_vec();
    assert_eq!(back.as_ptr(), address);
}

#[test]
fn a_change_in_place_reaches_no_other_tensor_and_no_gradient() {
    let x = counting::<s![2, 3]>();
    let (mut turned, mut repeated) = (x.transpose::<0, 1>(), x.at(0).broadcast::<s![2, 3]>());
    (turned[[2, 0]], repeated[[1, 1]]) = (9.0, 9.0);
    assert_close!(turned, [[0.0, 3.0], [1.0, 4.0], [9.0, 5.0]]);
    assert_close!(repeated, [[0.0, 1.0, 2.0], [0.0, 9.0, 2.0]]);
    assert!(x.equal(&counting()));
    assert_panics(|| turned[[0, 2]] = 0.0, "out of range");

    let mut tracked = x.at(1).tracked();
    assert_panics(|| tracked[0] = 1.0, "a gradient cannot follow");
    assert_panics(
        || (tracked.map(f32::sin) + &tracked).sum().backward(),
        "cannot flow through `map`",
    );
    assert_error(
        Plan::from_fn(|x: Tensor<s![2, 3]>| x.map(f32::sin), x.clone()),
        "`map` reads values",
    );
    assert_error(
        Plan::from_fn(
            |mut x: Tensor<s![2, 3]>| {
                x[[0, 0]] = 1.0;
                x
            },
            x,
        ),
        "reads values",
    );
}

#[test]
fn tensors_are_collected() {
    let rows: Tensor<s![Dyn, 2]> = (0..3).map(|at| Tensor::<s![2]>::full(at as f32)).collect();
    assert_close!(rows.at((1.., 0)), [1.0, 2.0]);
    assert_eq!(std::iter::empty::<Tensor<s![2]>>().collect::<Tensor<s![Dyn, 2]>>().sizes(), [0, 2]);
    assert_panics(|| rows.iter().collect::<Tensor<s![5]>>(), "from_vec");
}

#[test]
fn assert_close_says_what_differs() {
    let x = Tensor::from([[1.0_f32, 2.0], [3.0, 4.0]]);
    assert_panics(
        || assert_close!(x, [[1.0, 2.1], [3.5, 4.0]]),
        "`x` is not close to `[[1.0, 2.1], [3.5, 4.0]]`: 2 of 4 elements differ by more than 1e-5 + 1.3e-6 × |right|\nthe most at [1, 0]: 3.0 and 3.5",
    );
    assert_panics(|| assert_close!(x, [1.0, 2.0, 3.0, 4.0]), "the shapes [2, 2] and [4] differ");
    assert_panics(
        || assert_close!(x.sum() * f32::NAN, 10.0, Tolerance::default(), "step {}", 3),
        "step 3: 1 of 1",
    );
}

#[test]
fn any_model_takes_a_borrowed_tensor_and_can_return_its_error() {
    #[derive(Module, Sequential)]
    struct Net(Embedding<5, 4>, Linear<4, 2>);
    struct Own;
    impl Forward<Tensor<s![Dyn]>> for Own {
        type Output = Tensor<s![2]>;

        fn forward(&self, x: Tensor<s![Dyn]>) -> Self::Output {
            assert!(!x.is_empty(), "the model's own");
            x.fit()
        }
    }
    let (net, words) = (Net::init(&mut rng()), Tensor::from([1_i64, 4]));
    assert_close!(net.forward(&words), net.try_forward(&words).unwrap());
    assert_error(net.try_forward(&words + 1), "out of range");
    assert_panics(|| net.forward(&words + 1), "out of range");

    let of = |len| Tensor::ones_shaped((Dyn(len),));
    assert_close!((Own, Relu).forward(&of(2)), [1.0; 2]);
    assert_error(Own.try_forward(&of(3)), "the shape is not [2]");
    assert_panics(|| Own.try_forward(of(0)), "the model's own");
}

#[cfg(feature = "serde")]
#[test]
fn serde_keeps_a_tensor_and_checks_its_shape() {
    let text =
        serde_json::to_string(&Tensor::from([[1_i64, 2], [3, 4]]).transpose::<0, 1>()).unwrap();
    assert_eq!(text, r#"{"shape":[2,2],"data":[1,3,2,4]}"#);
    assert_eq!(
        serde_json::from_str::<Tensor<s![Dyn, 2], i64>>(&text).unwrap().to_vec(),
        [1, 3, 2, 4]
    );
    for wrong in [
        r#"{"shape":[4,1],"data":[1,2,3,4]}"#,
        r#"{"shape":[2,2],"data":[1]}"#,
        r#"{"shape":[9223372036854775808,2],"data":[]}"#,
    ] {
        assert!(serde_json::from_str::<Tensor<s![Dyn, 2], i64>>(wrong).is_err(), "{wrong}");
    }
}
