use shapewise::prelude::*;

use crate::common::{counting, fixture};

#[test]
fn tensors_print_as_in_pytorch() {
    let printed = [
        ("complex", Tensor::from([1.0_f32, -30.0]).complex(Tensor::from([2.5, -0.25])).to_string()),
        ("empty", Tensor::<s![0]>::zeros().to_string()),
        ("fixed", Tensor::from([1e-5_f32, 0.5]).printed().with_scientific(false).to_string()),
        ("fractions", (counting::<s![2, 2, 2]>() / 3.0 - 1.0).to_string()),
        ("integers", Tensor::from([[1_i64, -20], [300, 0]]).to_string()),
        ("large", (counting::<s![2, 10, 100]>() / 4.0 + 1.0).to_string()),
        ("long", (counting::<s![2000]>() / 2.0).to_string()),
        ("not_finite", Tensor::from([f32::NAN, f32::NEG_INFINITY, 0.25]).to_string()),
        ("scalar", Tensor::scalar(1.5_f32).to_string()),
        ("scientific", Tensor::from([1e-5_f32, -2.5, 0.0, 12345.0]).to_string()),
        ("whole", (counting::<s![2, 3]>() * 4.0 - 8.0).to_string()),
        ("wrapped", (counting::<s![2, 20]>() / 8.0).to_string()),
        ("zeros", Tensor::<s![3]>::zeros().to_string()),
    ];
    let file = std::fs::read(fixture("printing.json")).unwrap();
    let expected: std::collections::BTreeMap<String, Vec<String>> =
        serde_json::from_slice(&file).unwrap();
    assert_eq!(expected.len(), printed.len());
    for (name, text) in printed {
        assert_eq!(text, expected[name].join("\n"), "{name}");
    }
}

#[test]
fn format_options_apply() {
    let x = Tensor::from([0.126_f32, 1.0]);
    assert_eq!(format!("{x:.2}"), "tensor([0.13, 1.00])");
    assert_eq!(format!("{:?}", x.gt(0.5)), "tensor([false,  true], bool[2])");
    assert_eq!(format!("{:?}", x.tracked()), "tensor([0.1260, 1.0000], f32[2], tracked)");
    assert_eq!(format!("{:#}", Tensor::<s![1001], i64>::ones()).matches('1').count(), 1001);
}
