//! The time of each pattern over that of the same ops written out.

use std::hint::black_box;
use std::time::{Duration, Instant};

use shapewise::prelude::*;

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(20);

fn microseconds<T>(run: &impl Fn() -> T) -> f64 {
    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        (0..8).for_each(|_| drop(black_box(run())));
        count += 8;
    }
    start.elapsed().as_secs_f64() * 1e6 / f64::from(count)
}

fn compare<S: Shape>(name: &str, pattern: impl Fn() -> Tensor<S>, written: impl Fn() -> Tensor<S>) {
    shapewise::assert_close!(pattern(), written(), Tolerance::default().with_absolute(1e-2));
    let rounds = (0..ROUNDS).map(|_| (microseconds(&pattern), microseconds(&written)));
    let (ours, theirs) =
        rounds.fold((f64::MAX, f64::MAX), |best, own| (best.0.min(own.0), best.1.min(own.1)));
    println!("{name:28} {ours:10.2} µs {theirs:10.2} µs {:6.2}", ours / theirs);
}

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let (x, weight) =
        (Tensor::<s![4, 128, 256]>::randn(&mut rng), Tensor::<s![512, 256]>::randn(&mut rng));
    let (heads, images) =
        (Tensor::<s![4, 8, 128, 32]>::randn(&mut rng), Tensor::<s![4, 3, 64, 64]>::randn(&mut rng));
    println!("{:28} {:>13} {:>13} {:>6}", "", "pattern", "written out", "ratio");
    compare(
        "split heads, a view",
        || rearrange!(x, "b t (h d) -> b h t d", h = 8),
        || x.reshape::<s![4, 128, 8, 32]>().transpose::<1, 2>(),
    );
    compare(
        "merge heads",
        || rearrange!(heads, "b h t d -> b t (h d)"),
        || heads.transpose::<1, 2>().reshape(),
    );
    compare(
        "patches",
        || rearrange!(images, "b c (h p) (w q) -> b (h w) (p q c)", p = 8, q = 8),
        || images.reshape::<s![4, 3, 8, 8, 8, 8]>().permute::<axes![0, 2, 4, 3, 5, 1]>().reshape(),
    );
    compare("mean", || reduce!(x, "b t d -> b d", mean), || x.mean_axis::<1>());
    compare(
        "repeat",
        || repeat!(heads, "b h t d -> b (h 2) t d"),
        || heads.repeat_interleave::<1, 2>(),
    );
    compare(
        "linear",
        || einsum!("bti,oi->bto", x, weight),
        || x.matmul(&weight.transpose::<0, 1>()),
    );
    compare(
        "scores",
        || einsum!("bhqd,bhkd->bhqk", heads, heads),
        || heads.matmul(&heads.transpose::<2, 3>()),
    );
    compare("dots", || einsum!("btd,btd->bt", x, x), || (&x * &x).sum_axis::<2>());
    let (tracked, loss) = (x.clone().tracked(), |y: Tensor<s![4, 128, 512]>| y.square().mean());
    compare(
        "linear, with its gradient",
        || loss(einsum!("bti,oi->bto", tracked, weight)).grad(&tracked),
        || loss(tracked.matmul(&weight.transpose::<0, 1>())).grad(&tracked),
    );
}
