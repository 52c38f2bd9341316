//! The emitted code on this computer's SIMD kernels, against eager ops.

#[path = "../../models.rs"]
mod models;
mod options;

use emitted::*;
use shapewise::plan::WeightFormat;
use shapewise::prelude::*;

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

fn integers_and_truth_values_match() {
    let (x, rows, mut arena) = ([[0.0, 2.0, 1.0], [1.0, 0.0, 3.0]], [2, -1], look_up::Arena::new());
    let expected = models::look_up((x.into(), rows.into(), Tensor::scalar(true), Tensor::zeros()));
    let (picked, above, positions) = look_up::run(&mut arena, &x, &rows, &true, &[0.0; 4]).unwrap();
    assert!((Tensor::from(*picked) / expected.0 - 1.0).abs().max().item() < 1e-6);
    assert_eq!((above.to_vec(), positions.to_vec()), (expected.1.to_vec(), expected.2.to_vec()));
    assert_eq!(look_up::run(&mut arena, &x, &[0, 3], &true, &[0.0; 4]).unwrap_err().index, 4);
}

fn a_value_out_of_range_is_an_error() {
    let mut arena = checked::Arena::new();
    assert!((checked::run(&mut arena, &[0.5, 1.0]).unwrap() - 2.0_f32.ln()).abs() < 1e-6);
    let error = checked::run(&mut arena, &[0.5, 1.5]).unwrap_err();
    assert_eq!(error.to_string(), "bce: each input must be from 0 to 1");
}

fn sorts_scans_and_scatters_match() {
    let x = Tensor::<s![3, 4]>::randn(&mut StdRng::seed_from_u64(0));
    let ranked = Tensor::from(*rank::run(&mut rank::Arena::new(), &x.to_array()).unwrap());
    assert!((ranked / models::rank(x) - 1.0).abs().max().item() < 1e-5);
}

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

fn quantized_plans_match() {
    let (mut plan, image) = (models::int8_net().unwrap(), models::image());
    let found = Tensor::from(*int8_net::run(&mut int8_net::Arena::new(), &image.to_array()));
    assert_eq!(found.to_vec(), plan.run(&image).unwrap().to_vec());
    assert!((found - models::Net::new().scores(image)).abs().max().item() < 0.02);

    let x = Tensor::<s![1, 5, 4]>::randn(&mut StdRng::seed_from_u64(0));
    let found = Tensor::from(*listener::run(&mut listener::Arena::new(), &x.to_array()));
    assert!((found - models::seeded::<models::Listener>().forward(x)).abs().max().item() < 2e-3);
}

fn each_stream_has_its_own_state() {
    let (models, mut arena) =
        ([(); 2].map(|()| models::seeded::<models::Talker>()), talker::Arena::new());
    let mut states = [talker::State::new(), talker::State::default()];
    let (mut small_arena, mut small) = (small_talker::Arena::new(), small_talker::State::new());
    for (stream, word) in [(0, 7), (1, 199), (0, 0), (0, 64), (1, 3), (0, 130)] {
        let (expected, count) = models[stream].next([word].into());
        let error = |found: &[[f32; 200]; 1]| {
            (Tensor::from(*found) - &expected).abs().max().item()
                / expected.clone().abs().max().item()
        };
        let found = talker::run(&mut arena, &mut states[stream], &[word]).unwrap();
        assert!(error(found.0) < 1e-5 && *found.1 == count.item());
        assert!(
            stream == 1
                || error(small_talker::run(&mut small_arena, &mut small, &[word]).unwrap().0)
                    < 0.02
        );
    }
    let [first, second] = &mut states;
    assert!(talker::run(&mut arena, first, &[200]).is_err() && *first.get_state() == 4);
    second.set_history(first.get_history());
    second.set_level_1(first.get_level_1());
    assert_eq!(
        *talker::run(&mut arena, first, &[1]).unwrap().0,
        *talker::run(&mut talker::Arena::new(), second, &[1]).unwrap().0
    );
    first.reset();
    assert_eq!((first.get_level_1(), first.get_history()), (&[[1.0; 90]], &[[0.0; 90]; 3]));
}

fn int8_pools_sums_and_softmax_match() {
    let found =
        Tensor::from(*classifier::run(&mut classifier::Arena::new(), &models::image().to_array()));
    assert!(
        (found - models::classify(&models::seeded(), models::image())).abs().max().item() < 0.01
    );
}

fn steps_on_16_bits_match() {
    let (model, mut plan) = (models::seeded::<models::Wide>(), models::Wide::plan().unwrap());
    let (mut arena, mut state) = (wide::Arena::new(), wide::State::new());
    for image in [models::image(), -models::image()] {
        let found = Tensor::from(*wide::run(&mut arena, &mut state, &image.to_array()));
        assert_eq!(found.to_vec(), plan.run(&image).unwrap().to_vec());
        assert!((found - model.next(image)).abs().max().item() < 0.02);
    }
    let hidden = state.get_hidden()[0][0].map(|own| {
        f32::from(own - i16::from(wide::State::ZERO_POINT_HIDDEN)) * wide::State::SCALE_HIDDEN
    });
    assert_eq!(plan.as_dyn().state("hidden").unwrap().as_slice::<f32>().unwrap(), hidden);
}

fn an_imported_model_has_tflite_micros_bits() {
    let (mut arena, mut state, mut found) =
        (imported::Arena::new(), imported::State::new(), (vec![], vec![], vec![]));
    for input in models::tflite_case::<f32>(models::EVERY_STEP, "input_0").to_vec().chunks(18) {
        let input: imported::Input =
            Tensor::<s![1, 3, 3, 2]>::from_vec(input.to_vec()).unwrap().to_array();
        let (softmax, log_softmax, wide) = imported::run(&mut arena, &mut state, &input);
        found.0.extend_from_slice(softmax[0].as_flattened());
        found.1.extend_from_slice(log_softmax[0].as_flattened());
        found.2.extend_from_slice(&wide[0]);
    }
    let [first, second] = ["output_0", "output_1"]
        .map(|key| models::tflite_case::<i8>(models::EVERY_STEP, key).to_vec());
    assert_eq!(
        found,
        (first, second, models::tflite_case::<i16>(models::EVERY_STEP, "output_2").to_vec())
    );
    assert_eq!((imported::OUTPUT_0_SCALE, imported::OUTPUT_0_ZERO_POINT), (1.0 / 256.0, -128));
}

fn a_stream_matches_the_whole_signal() {
    let (mut plan, x) = (models::enhancer().unwrap(), models::samples(160).to_vec());
    let whole = plan.run(&[("input", (&x[..]).into())]).unwrap();
    let (mut arena, mut state, mut found) =
        (enhancer::Arena::new(), enhancer::State::new(), (vec![], vec![]));
    for chunk in x.as_chunks().0 {
        let ([samples], [features]) = enhancer::run(&mut arena, &mut state, &[*chunk]);
        found.0.extend_from_slice(samples);
        found.1.extend_from_slice(features.as_flattened());
    }
    let expected = whole.get("output_0").unwrap().as_slice::<f32>().unwrap();
    assert!(
        found.0[enhancer::OUTPUT_0_DELAY..][..100]
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-5)
    );
    assert_eq!(
        found.1[3 * enhancer::OUTPUT_1_DELAY..],
        *whole.get("output_1").unwrap().as_slice::<i16>().unwrap()
    );
}

fn each_run_has_a_length() {
    let mut plans = [WeightFormat::F16, WeightFormat::Int4 { group: 4 }]
        .map(|own| models::Decoder::plan(own).unwrap());
    let (mut arenas, mut states) = (
        (decoder::Arena::new(), small_decoder::Arena::new()),
        (decoder::State::new(), small_decoder::State::new()),
    );
    let words = [[3, 39, 0, 7, 7, 20, 1, 2, 33, 9]];
    for length in [6, 1, decoder::MAX_LENGTH] {
        let found = [
            decoder::run(&mut arenas.0, &mut states.0, &words, length),
            small_decoder::run(&mut arenas.1, &mut states.1, &words, length),
        ];
        for (found, plan) in found.into_iter().zip(&mut plans) {
            let found = Tensor::from(*found.unwrap()).slice::<1>(..decoder::output_length(length));
            assert_close!(found, plan.run(&words[0][..length]).unwrap().to_tensor());
        }
    }
    for (length, reason) in
        [(0, "out of the plan's range"), (11, "out of the plan's range"), (4, "no room")]
    {
        assert!(
            decoder::run(&mut arenas.0, &mut states.0, &words, length)
                .unwrap_err()
                .to_string()
                .contains(reason)
        );
    }
}

fn training_matches_and_its_state_is_stored() {
    let (mut state, mut arena) = (learner::State::new(), learner::Arena::new());
    let (image, mut small) = (models::lesson(9).0, learner::predict::Arena::new());
    let stored = |state: &learner::State| [&state.save().0[..], state.save().1].concat();
    models::learning(|plan| {
        for seed in 0..6 {
            let (x, labels) = models::lesson(seed);
            let (&loss, &skipped, _) =
                learner::run(&mut arena, &mut state, &x.to_array(), &labels.to_array(), &0.01)
                    .unwrap();
            assert!(!skipped && (f64::from(loss) - plan.step((&x, &labels))?.loss).abs() < 1e-5);
        }
        let expected =
            plan.evaluate(|own| own.predict(&models::backbone().unwrap(), image.clone()));
        let before = stored(&state);
        assert_close!(
            Tensor::from(*learner::predict::run(&mut small, &mut state, &image.to_array())),
            expected
        );
        assert!(
            *learner::run(&mut arena, &mut state, &image.to_array(), &[0, 0], &0.01).unwrap().0
                > 0.0
                && stored(&state) != before
        );

        let mut damaged = before.clone();
        damaged[100] ^= 1;
        assert_eq!(state.restore(&damaged), Err(shapewise::WeightsError::Damaged));
        assert_eq!(
            state.restore(&[0xff; learner::SAVED_BYTES]),
            Err(shapewise::WeightsError::Missing)
        );
        assert!(state.restore(&before).is_ok() && stored(&state) == before);
        assert!(
            learner::run(&mut arena, &mut state, &image.to_array(), &[0, 5], &0.01).is_err()
                && stored(&state) == before
        );
        Ok(())
    })
    .unwrap();
    let learned = models::learning(|plan| {
        plan.load_saved_state(&stored(&state)).and_then(|()| plan.checkpoint())
    })
    .unwrap();
    assert_eq!(
        learned.weights().get::<f32>("words.weight").unwrap().to_vec(),
        state.get_model_words_weight().as_flattened()
    );
}

#[test]
fn every_kind_of_step_is_emitted_and_matches_eager_ops() {
    let comparisons = [
        (floats_match as fn(), &["net", "resizer"][..]),
        (integers_and_truth_values_match, &["look_up"]),
        (a_value_out_of_range_is_an_error, &["checked"]),
        (sorts_scans_and_scatters_match, &["rank"]),
        (layers_match, &["reader", "stepper"]),
        (quantized_plans_match, &["int8_net", "listener"]),
        (each_stream_has_its_own_state, &["talker", "small_talker"]),
        (int8_pools_sums_and_softmax_match, &["classifier"]),
        (steps_on_16_bits_match, &["wide"]),
        (an_imported_model_has_tflite_micros_bits, &["imported"]),
        (a_stream_matches_the_whole_signal, &["enhancer"]),
        (options::inputs_can_lie_in_the_arena, &["camera"]),
        (training_matches_and_its_state_is_stored, &["learner"]),
        (each_run_has_a_length, &["decoder", "small_decoder"]),
    ];
    let mut code = String::new();
    for (compare, plans) in comparisons {
        compare();
        code.extend(plans.iter().map(|name| {
            std::fs::read_to_string(format!("{}/{name}.rs", env!("OUT_DIR"))).unwrap()
        }));
    }
    let is_missing = |kind: &&&str| !code.contains(&format!(": &rt::{kind} = "));
    assert_eq!(shapewise::runtime::KINDS.iter().filter(is_missing).collect::<Vec<_>>(), [&""; 0]);
}

#[test]
#[ignore = "`check` runs it, with the file that it wrote"]
fn the_weights_are_the_files() {
    let layer = Linear::<1, 1>::load(std::env::var_os("WEIGHTS").unwrap()).unwrap();
    assert_eq!(loaded::run(&mut loaded::Arena::new(), &[0.0]), &[layer.bias.item()]);
}
