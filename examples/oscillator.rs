//! Solves a damped spring, `u″ + 2δu′ + ω²u = 0` with `u(0) = 1` and `u′(0) = 0`, from the equation alone.
//!
//! The loss holds a network's second derivative, so each step differentiates three times.
//!
//! `cargo run --release --example oscillator [PLOT.svg]`

use std::fmt::Write;

use shapewise::prelude::*;

const DAMPING: f32 = 1.5;
const FREQUENCY: f32 = 12.0;
const STEPS: usize = 4000;

type Net = (Linear<1, 32>, Tanh, Linear<32, 32>, Tanh, Linear<32, 1>);
type Column<N> = Tensor<s![N, 1]>;

/// Whatever the network gives, this starts at 1 and at rest.
fn position<N: Dim>(net: &Net, time: &Column<N>) -> Column<N> {
    let start = (time * FREQUENCY / 2.0).tanh().square();
    net.forward(time * 6.0 - 3.0) * start + 1.0
}

/// How far the network is from obeying the equation.
fn residual<N: Dim>(net: &Net, time: Column<N>) -> Tensor<s![]> {
    let time = time.tracked();
    let u = position(net, &time);
    // Each output depends on its own time only, so the gradient of the sum is each one's slope.
    let speed = u.sum().grad_tracked(&time);
    let acceleration = speed.sum().grad_tracked(&time);
    ((acceleration + speed * (2.0 * DAMPING)) / FREQUENCY.powi(2) + u).square().mean()
}

fn exact<N: Dim>(time: &Column<N>) -> Column<N> {
    let damped = (FREQUENCY.powi(2) - DAMPING.powi(2)).sqrt();
    let phase = time * damped;
    (time * -DAMPING).exp() * (phase.clone().cos() + phase.sin() * (DAMPING / damped))
}

/// The exact solution as a line, and the network's as dots.
fn plot(exact: &[f32], learnt: &[f32]) -> Result<String, std::fmt::Error> {
    let place = |at: usize, u: f32| {
        (40.0 + 560.0 * at as f32 / (exact.len() - 1) as f32, 170.0 - 140.0 * u)
    };
    let mut svg = String::from(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="320" font-family="sans-serif" font-size="13">
<rect width="640" height="320" fill="white"/><path d="M40 20V300M40 170H600" stroke="silver"/>
<text x="24" y="34">1</text><text x="24" y="174">0</text><text x="580" y="188">t = 1</text>
<text x="500" y="30" fill="steelblue">— exact</text><text x="500" y="50" fill="orangered">• network</text>
<polyline fill="none" stroke="steelblue" stroke-width="2" points=""#,
    );
    for (x, y) in exact.iter().enumerate().map(|(at, &u)| place(at, u)) {
        write!(svg, "{x:.1},{y:.1} ")?;
    }
    svg += "\"/>\n";
    for (x, y) in learnt.iter().enumerate().step_by(4).map(|(at, &u)| place(at, u)) {
        writeln!(svg, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="orangered"/>"#)?;
    }
    Ok(svg + "</svg>\n")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap_or("oscillator.svg".to_owned());
    let mut net = Net::init(&mut StdRng::seed_from_u64(0));
    let (mut adam, time) = (Adam::new(1e-2), Tensor::<s![64]>::linspace(0.0, 1.0).unsqueeze::<1>());
    for step in 0..STEPS {
        adam.set_learning_rate(1e-2 * (1.0 - step as f64 / STEPS as f64));
        let loss = residual(&net, time.clone());
        adam.step(&mut net, &loss.backward());
        if step % 500 == 0 {
            println!("step {step}: mean squared residual {:.1e}", loss.item());
        }
    }

    let time = Tensor::<s![201]>::linspace(0.0, 1.0).unsqueeze::<1>();
    let (exact, learnt) = (exact(&time), no_grad(|| position(&net, &time)));
    std::fs::write(&path, plot(&exact.to_vec(), &learnt.to_vec())?)
        .map_err(|error| format!("{path}: {error}"))?;
    let error = (learnt - exact).abs().max().item();
    println!("largest error: {error:.4}; the plot is in {path}");
    if error < 0.02 { Ok(()) } else { Err("the network did not find the solution".into()) }
}
