//! How a Rust contender of `benches/compare` is timed.

use std::time::Instant;

/// The median of at least 5 samples. Quick calls are timed in groups, to hide the clock's cost.
fn median_microseconds(seconds: f64, call: &mut dyn FnMut()) -> f64 {
    let mut time = |count: u32| {
        let start = Instant::now();
        (0..count).for_each(|_| call());
        start.elapsed().as_secs_f64() / f64::from(count)
    };
    let group = (20e-6 / time(2)).ceil().clamp(1.0, 1e4) as u32;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 5 || start.elapsed().as_secs_f64() < seconds {
        samples.push(time(group));
    }
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2] * 1e6
}

/// Prints `ready`. Each line of input is then a number of seconds to time `call` for, and is
/// answered with the median microseconds per call.
pub fn answer_requests(call: &mut dyn FnMut()) -> Result<(), Box<dyn std::error::Error>> {
    println!("ready");
    for line in std::io::stdin().lines() {
        println!("{}", median_microseconds(line?.parse()?, call));
    }
    Ok(())
}
