//! The emitted code on this computer's SIMD kernels, against eager ops.

#[path = "../models.rs"]
mod models;

use emitted::{checked, int8_net, listener, loaded, look_up, net, rank, reader, resizer, stepper};
use shapewise::prelude::*;

#[test]
fn floats_match() {
    let image = [[[[0.0; 8]; 8]; 3]];
    let mut count = 0.0_f32;
    let image = image.map(|channels| {
        channels.map(|rows| {
            rows.map(|row| {
                row.map(|_| {
                    count += 1.0;
                    count.sin()
                })
            })
        })
    });
    let expected = models::Net::new().scores(image.into());
    let scores = Tensor::from(*net::run(&mut net::Arena::new(), &image));
    assert!((scores - &expected).abs().max().item() <= 1e-4 * expected.abs().max().item());

    let expected = models::Resizer::init(&mut StdRng::seed_from_u64(0)).warped(image.into());
    let warped = Tensor::from(*resizer::run(&mut resizer::Arena::new(), &image).unwrap());
    assert!((warped - &expected).abs().max().item() <= 1e-4 * expected.abs().max().item());
}

#[test]
fn integers_and_truth_values_match() {
    let (x, rows, mut arena) = ([[0.0, 2.0, 1.0], [1.0, 0.0, 3.0]], [2, -1], look_up::Arena::new());
    let expected = models::look_up((x.into(), rows.into(), Tensor::scalar(true), Tensor::zeros()));
    let (picked, above, positions) = look_up::run(&mut arena, &x, &rows, &true, &[0.0; 4]).unwrap();
    assert!((Tensor::from(*picked) / expected.0 - 1.0).abs().max().item() < 1e-6);
    assert_eq!((above.to_vec(), positions.to_vec()), (expected.1.to_vec(), expected.2.to_vec()));
    assert_eq!(look_up::run(&mut arena, &x, &[0, 3], &true, &[0.0; 4]).unwrap_err().index, 4);
}

#[test]
fn a_value_out_of_range_is_an_error() {
    let mut arena = checked::Arena::new();
    assert!((checked::run(&mut arena, &[0.5, 1.0]).unwrap() - 2.0_f32.ln()).abs() < 1e-6);
    let error = checked::run(&mut arena, &[0.5, 1.5]).unwrap_err();
    assert_eq!(error.to_string(), "bce: each input must be from 0 to 1");
}

#[test]
fn sorts_scans_and_scatters_match() {
    let x = Tensor::<s![3, 4]>::randn(&mut StdRng::seed_from_u64(0));
    let ranked = Tensor::from(*rank::run(&mut rank::Arena::new(), &x.to_array()).unwrap());
    assert!((ranked / models::rank(x) - 1.0).abs().max().item() < 1e-5);
}

#[test]
fn layers_match() {
    let words = [[3, 0, 8, 1], [5, 5, 2, 7]];
    let expected = models::seeded::<models::Reader>().forward(Tensor::from(words));
    assert!(expected.stats().std > 0.1);
    let found = Tensor::from(*reader::run(&mut reader::Arena::new(), &words).unwrap());
    assert!((found - &expected).abs().max().item() <= 1e-4 * expected.abs().max().item());

    let (model, mut arena) = (models::seeded::<models::Stepper>(), stepper::Arena::new());
    let (mut expected, mut state) = ((Tensor::zeros(), Tensor::zeros()), [[[[0.0; 3]; 2]]; 2]);
    for words in [words, [words[1], words[0]], words] {
        expected = model.step((words.into(), expected));
        let (output, memory) = stepper::run(&mut arena, &words, &state[0], &state[1]).unwrap();
        state = [*output, *memory];
        assert!((&expected.0 - Tensor::from(state[0])).abs().max().item() < 1e-5);
    }
}

#[test]
fn quantized_plans_match() {
    let (mut plan, image) = (models::int8_net().unwrap(), models::image());
    let found = Tensor::from(*int8_net::run(&mut int8_net::Arena::new(), &image.to_array()));
    assert_eq!(found.to_vec(), plan.run(&image).unwrap().to_vec());
    assert!((found - models::Net::new().scores(image)).abs().max().item() < 0.02);

    let x = Tensor::<s![1, 5, 4]>::randn(&mut StdRng::seed_from_u64(0));
    let found = Tensor::from(*listener::run(&mut listener::Arena::new(), &x.to_array()));
    assert!((found - models::seeded::<models::Listener>().forward(x)).abs().max().item() < 2e-3);
}

#[test]
#[ignore = "`check` runs it, with the file that it wrote"]
fn the_weights_are_the_files() {
    let layer = Linear::<1, 1>::load(std::env::var_os("WEIGHTS").unwrap()).unwrap();
    assert_eq!(loaded::run(&mut loaded::Arena::new(), &[0.0]), &[layer.bias.item()]);
}
