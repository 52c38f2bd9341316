//! Listens to 16 kHz audio for a wake word. `MODEL` is one of microWakeWord's, such as `okay_nabu.tflite`.

#![no_std]
#![no_main]

use listen::Board;

mod front_end {
    shapewise::include_plan!("front_end");
}

mod model {
    shapewise::include_plan!("model");
}

/// The mean of so many probabilities must be over 97%, as the model's manifest says.
const RECENT: usize = 5;
const CUTOFF: usize = RECENT * 255 * 97 / 100;

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut FRONT_ARENA: front_end::Arena = front_end::Arena::new();
    static mut FRONT_STATE: front_end::State = front_end::State::new();
    static mut CHUNK: front_end::Input = [0; 160];
    static mut ARENA: model::Arena = model::Arena::new();
    static mut STATE: model::State = model::State::new();

    semihosting::println!("model {} {}", model::STATE_BYTES, model::ARENA_BYTES);
    semihosting::println!("front_end {} {}", front_end::STATE_BYTES, front_end::ARENA_BYTES);
    let (mut board, mut features, mut recent) = (Board::open(), [[[0; 40]; 3]], [0; RECENT]);
    let (mut chunks, mut was_heard) = (0_usize, false);
    while board.record(CHUNK) {
        let [frame] = board.timed(|| *front_end::run(FRONT_ARENA, FRONT_STATE, CHUNK));
        chunks += 1;
        // The first chunks do not fill a window.
        let Some(frames) = chunks.checked_sub(front_end::OUTPUT_DELAY + 1) else { continue };
        features[0][frames % 3] = frame;
        if frames % 3 == 2 {
            let [[probability]] = board.timed(|| *model::run(ARENA, STATE, &features));
            recent[frames / 3 % RECENT] = usize::from(probability);
            let is_heard = recent.iter().sum::<usize>() > CUTOFF;
            if is_heard && !was_heard {
                semihosting::println!("heard it at {} ms", 10 * chunks);
            }
            was_heard = is_heard;
        }
    }
    board.finish()
}
