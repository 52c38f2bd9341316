//! Classifies a handwritten digit. There is no allocator: nothing here could link one.
#![no_std]
#![no_main]

use semihosting::{println, process::exit};

mod digits {
    shapewise::include_plan!("digits");
}

/// What a sensor would give.
const IMAGE: digits::Input = [
    [0, 0, 9, 15, 16, 16, 12, 0],
    [0, 0, 6, 7, 6, 14, 10, 0],
    [0, 0, 0, 0, 2, 15, 3, 0],
    [0, 2, 8, 9, 13, 15, 8, 0],
    [0, 3, 9, 13, 15, 8, 4, 0],
    [0, 0, 0, 12, 8, 0, 0, 0],
    [0, 0, 5, 16, 1, 0, 0, 0],
    [0, 0, 11, 10, 0, 0, 0, 0],
];

#[cortex_m_rt::entry]
fn main() -> ! {
    // `entry` turns this into a safe `&'static mut`.
    static mut ARENA: digits::Arena = digits::Arena::new();

    assert!(digits::self_test(ARENA), "the results differ from the host's");
    let (_scores, digit) = digits::run(ARENA, &IMAGE);
    println!("it is a {digit}");
    exit(0)
}
