//! What `EmitOptions` adds. docs/emitted-code.md quotes this.

use emitted::*;
use shapewise::{Arena, WeightsError, room_for};

use crate::models;

/// The first image of the camera's model, and what TFLite Micro makes of it.
fn case() -> (camera::Input, camera::Output) {
    let first = |key| models::tflite_case::<i8>(models::WIDE, key).select(0, 0).unwrap();
    (
        first("input_0").typed::<shapewise::s![1, 20, 9, 2]>().unwrap().to_array(),
        first("output_0").typed::<shapewise::s![1, 10, 5, 3]>().unwrap().to_array(),
    )
}

pub fn inputs_can_lie_in_the_arena() {
    let ((image, expected), mut arena) = (case(), camera::Arena::new());
    let read_sensor = |to: &mut camera::Input| *to = image;
    for _ in 0..2 {
        let scores = camera::run(&mut arena, |input| read_sensor(input));
        assert_eq!(*scores, expected);
    }
}

#[test]
fn models_share_an_arena_and_patches_have_the_same_bits() {
    let (image, expected) = case();
    let mut shared =
        Arena::<{ room_for(&[camera::ARENA_BYTES, small_camera::ARENA_BYTES]) }>::new();
    let first = *camera::run(shared.lend(), |input| *input = image);
    let second = *small_camera::run(shared.lend(), &image);
    assert_eq!([first, second], [expected; 2]);
    assert!(small_camera::self_test(shared.lend()));
}

#[test]
fn a_run_can_pause() {
    let ((image, expected), mut arena, mut pauses) = (case(), small_camera::Arena::new(), 0);
    let mut serve_the_radio = || pauses += 1;
    let mut run = small_camera::start(&mut arena, &image);
    while !run.advance(2) {
        serve_the_radio();
    }
    let scores = run.finish();
    assert_eq!((*scores, pauses), (expected, small_camera::STEPS.div_ceil(2) - 1));
}

/// A file of weights, as flash with more after it.
fn flash(file: &str) -> Box<shapewise::runtime::Aligned<200_000>> {
    let (bytes, mut all) = (
        std::fs::read(format!("{}/{file}.weights", env!("OUT_DIR"))).unwrap(),
        Box::new(shapewise::runtime::Aligned([0xff; 200_000])),
    );
    all.0[..bytes.len()].copy_from_slice(&bytes);
    all
}

#[test]
fn weights_can_be_replaced() -> Result<(), WeightsError> {
    let (image, mut arena, mut all) =
        (models::image().to_array(), updated::Arena::new(), Vec::new());
    for (seed, file) in [(0, "updated"), (1, "retrained/updated")] {
        let partition = &flash(file).0;
        let weights = updated::Weights::new(partition)?;
        let scores = updated::run(&mut arena, weights, &image);
        assert_eq!(scores[0], models::updated(seed).unwrap().run(&image).unwrap().as_slice());
        all.push(*scores);
        assert!(updated::self_test(&mut arena, weights));
    }
    assert_ne!(all[0], all[1]);

    let partition = flash("updated_talker");
    let weights = updated_talker::Weights::new(&partition.0)?;
    assert!(updated_talker::self_test(
        &mut updated_talker::Arena::new(),
        &mut updated_talker::State::new(weights),
        weights
    ));
    Ok(())
}

#[test]
fn other_weights_are_refused() {
    let (refusal, mut own) =
        (|bytes: &[u8]| updated::Weights::new(bytes).unwrap_err(), flash("updated"));
    assert_eq!(refusal(&flash("updated_talker").0), WeightsError::OtherModel);
    assert_eq!(refusal(&own.0[updated::WEIGHT_BYTES..]), WeightsError::Missing);
    assert_eq!(refusal(&own.0[..updated::WEIGHT_BYTES - 1]), WeightsError::Damaged);
    own.0.copy_within(..updated::WEIGHT_BYTES, 100_004);
    assert_eq!(refusal(&own.0[100_004..]), WeightsError::Misaligned);
    own.0[updated::WEIGHT_BYTES / 2] ^= 4;
    assert_eq!(refusal(&own.0), WeightsError::Damaged);
}

#[test]
fn the_self_test_fails_with_wrong_results() {
    let mut own = flash("updated");
    // The recorded output is the last thing in the file, and this makes a good file of one with another.
    own.0[updated::WEIGHT_BYTES - 1] ^= 0x40;
    let sum = shapewise::runtime::blob::checksum(&own.0[32..updated::WEIGHT_BYTES]);
    own.0[16..20].copy_from_slice(&sum.to_le_bytes());
    assert!(!updated::self_test(
        &mut updated::Arena::new(),
        updated::Weights::new(&own.0).unwrap()
    ));
}

#[test]
fn the_page_quotes_these_tests() {
    let (page, own) = (
        include_str!("../../../../docs/emitted-code.md"),
        include_str!("options.rs").replace(char::is_whitespace, ""),
    );
    let quotes = Vec::from_iter(
        page.split("```rust,ignore\n").skip(1).filter_map(|rest| rest.split("```").next()),
    );
    assert_eq!(quotes.len(), 4);
    for quote in quotes {
        assert!(own.contains(&quote.replace(char::is_whitespace, "")), "{quote}");
    }
}
