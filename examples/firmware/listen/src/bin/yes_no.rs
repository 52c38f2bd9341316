//! Says what TFLite Micro's `micro_speech` hears in a second of 16 kHz audio. `MODEL` is `micro_speech_quantized.tflite`, and
//! `FRONT_END` is `audio_preprocessor_int8.tflite`.

#![no_std]
#![no_main]

use listen::{Board, best};

mod front_end {
    shapewise::include_plan!("front_end");
}

mod model {
    shapewise::include_plan!("model");
}

const HOP: usize = 320;
const WORDS: [&str; 4] = ["silence", "unknown", "yes", "no"];

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut FRONT_ARENA: front_end::Arena = front_end::Arena::new();
    static mut NOISE: front_end::State = front_end::State::new();
    static mut WINDOW: front_end::Input = [[0; 480]];
    static mut ARENA: model::Arena = model::Arena::new();
    static mut FEATURES: model::Input = [[0; 1960]];

    let (mut board, kept) = (Board::open(), WINDOW[0].len() - HOP);
    assert!(board.record(&mut WINDOW[0][HOP..]));
    for frame in FEATURES[0].as_chunks_mut().0 {
        WINDOW[0].copy_within(HOP.., 0);
        assert!(board.record(&mut WINDOW[0][kept..]), "it needs a second of audio");
        *frame = board.timed(|| *front_end::run(FRONT_ARENA, NOISE, WINDOW));
    }
    let [scores] = board.timed(|| *model::run(ARENA, FEATURES));
    semihosting::println!("heard {}", WORDS[best(&scores)]);
    board.finish()
}
