//! Names the digit in each second of 8 kHz audio. `MODEL` is the plan that the example `keywords` saves, which has its own front end.

#![no_std]
#![no_main]

use listen::{Board, best};

mod model {
    shapewise::include_plan!("model");
}

const CHUNKS_PER_SECOND: usize = 50;

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut ARENA: model::Arena = model::Arena::new();
    static mut STATE: model::State = model::State::new();
    static mut CHUNK: model::Input = [[0; 160]];

    let mut board = Board::open();
    loop {
        let mut totals = [0.0; 10];
        STATE.reset();
        for _ in 0..CHUNKS_PER_SECOND {
            if !board.record(&mut CHUNK[0]) {
                board.finish();
            }
            let [scores] = board.timed(|| *model::run(ARENA, STATE, CHUNK));
            totals.iter_mut().zip(scores).for_each(|(total, [score])| *total += score);
        }
        semihosting::println!("heard {}", best(&totals));
    }
}
