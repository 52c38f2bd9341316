//! Learns a new speaker from five recordings of each digit, in order, and then names the digit in each further second.
//!
//! `MODEL` and `HEAD` are the `backbone.plan` and `head.safetensors` that the example `adaptation` saves. The backbone stays in flash.
//! Only its mean features are kept of each recording, so it runs once for each.

#![no_std]
#![no_main]

use listen::Board;

mod backbone {
    shapewise::include_plan!("model");
}

mod learner {
    shapewise::include_plan!("learner");
}

const CHUNKS_PER_SECOND: usize = 50;
const LESSONS: usize = 50;
const PASSES: usize = 20;
const STRIDE: usize = 7;
const RATE: f32 = 0.01;

type Features = learner::predict::Input;

struct Listener {
    arena: backbone::Arena,
    state: backbone::State,
    chunk: backbone::Input,
}

impl Listener {
    /// The features of the next second, unless the recording has ended.
    fn hear(&mut self, board: &mut Board) -> Option<Features> {
        let mut totals = [0.0; 48];
        self.state.reset();
        for _ in 0..CHUNKS_PER_SECOND {
            board.record(&mut self.chunk[0]).then_some(())?;
            let [frame] = backbone::run(&mut self.arena, &mut self.state, &self.chunk);
            totals.iter_mut().zip(frame).for_each(|(total, [own])| *total += own);
        }
        Some([totals.map(|total| total / CHUNKS_PER_SECOND as f32)])
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut LISTENER: Listener = Listener {
        arena: backbone::Arena::new(),
        state: backbone::State::new(),
        chunk: [[0; 160]],
    };
    static mut HEARD: [Features; LESSONS] = [[[0.0; 48]]; LESSONS];
    static mut LEARNED: learner::State = learner::State::new();
    static mut ARENA: learner::Arena = learner::Arena::new();
    static mut SMALL_ARENA: learner::predict::Arena = learner::predict::Arena::new();

    let mut board = Board::open();
    for features in HEARD.iter_mut() {
        *features = LISTENER.hear(&mut board).expect("it needs 50 seconds of audio");
    }
    for at in (0..PASSES * LESSONS).map(|step| step * STRIDE % LESSONS) {
        let digit = [(10 * at / LESSONS) as i64];
        board.timed(|| {
            *learner::run(ARENA, LEARNED, &HEARD[at], &digit, &RATE).expect("it is a digit").0
        });
    }
    board.timed(|| *LEARNED.get_model_weight());
    board.timed(|| *LEARNED.get_model_bias());

    while let Some(features) = LISTENER.hear(&mut board) {
        semihosting::println!("heard {}", learner::predict::run(SMALL_ARENA, LEARNED, &features));
    }
    board.finish()
}
