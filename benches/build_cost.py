#!/usr/bin/env python3
"""What it costs to build a program on shapewise: a clean build, code size, and type checks."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]

MANIFEST = f"""[package]
name = "cost"
edition = "2024"

[dependencies]
shapewise = {{ path = {str(ROOT)!r} }}

[profile.release]
strip = true
"""

RESNET_50 = """use shapewise::prelude::*;

type Unit<const I: usize, const O: usize, const K: usize, const S: usize, const P: usize> =
    (NoBias<Conv2d<I, O, K, S, P>>, BatchNorm2d<O>);
type Body<const I: usize, const M: usize, const O: usize, const S: usize> =
    (Unit<I, M, 1, 1, 0>, Relu, Unit<M, M, 3, S, 1>, Relu, Unit<M, O, 1, 1, 0>);
type First<const I: usize, const M: usize, const O: usize, const S: usize> =
    (Residual<Body<I, M, O, S>, Unit<I, O, 1, S, 0>>, Relu);
type Next<const M: usize, const O: usize> = (Residual<Body<O, M, O, 1>>, Relu);

#[derive(Module, Sequential)]
#[input(s![Dyn, 3, 224, 224])]
struct ResNet50 {
    stem: (Unit<3, 64, 7, 2, 3>, Relu, MaxPool2d<3, 2, 1>),
BLOCKS
    pool: GlobalAvgPool2d,
    fc: Linear<2048, 1000>,
}

fn main() {
    let model = ResNet50::init(&mut StdRng::seed_from_u64(0));
    let _: Tensor<s![1, 1000]> = model.forward(Tensor::<s![1, 3, 224, 224]>::zeros());
}
"""


LLAMA = """
#[derive(Module, Sequential)]
#[input(s![Batch, Time], i64)]
struct Llama(Embedding<50257, 768>, BLOCKS RmsNorm<768>, NoBias<Linear<768, 50257>>);

fn main() {
    let model = Llama::init(&mut StdRng::seed_from_u64(0));
    let words = Tensor::zeros_shaped((Batch(1), Time(8)));
    let _: Tensor<s![Batch, Time, 50257]> = model.forward(words);
}
"""


def transformer() -> str:
    """Twelve of the manual's blocks, each of a type of its own."""
    blocks = "".join(f"Block<768, 12, 4, {2048 + 64 * at}>, " for at in range(12))
    return (ROOT / "tests/fixtures/llama_block.rs.in").read_text() + LLAMA.replace("BLOCKS", blocks)


def resnet_50() -> str:
    blocks, inputs = [], 64
    for middle, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        blocks.append(f"First<{inputs}, {middle}, {4 * middle}, {1 if middle == 64 else 2}>")
        blocks += [f"Next<{middle}, {4 * middle}>"] * (count - 1)
        inputs = 4 * middle
    return RESNET_50.replace("BLOCKS", "".join(f"block{at}: {it}," for at, it in enumerate(blocks)))


def convolutions(count: int) -> str:
    """A program that takes a training step with each of so many shapes."""
    steps = (
        f"""let mut conv = Conv2d::<{at + 1}, {at + 2}, {at % 5 + 1}>::init(&mut rng);
        let y = conv.forward(Tensor::<s![2, {at + 1}, {at + 9}, {at + 8}]>::randn(&mut rng));
        Sgd::new(0.1).step(&mut conv, &y.relu().sum().backward());"""
        for at in range(count)
    )
    start = "use shapewise::prelude::*; fn main() { let mut rng = StdRng::seed_from_u64(0);"
    return "\n".join([start, *steps, "}"])


def seconds_of(crate: Path, program: str, *command: str) -> float:
    (crate / "src/main.rs").write_text(program)
    start = time.perf_counter()
    subprocess.run(["cargo", *command, "-q", "--target-dir=target"], cwd=crate, check=True)
    return time.perf_counter() - start


def main() -> None:
    with TemporaryDirectory() as folder:
        (crate := Path(folder)).joinpath("src").mkdir()
        (crate / "Cargo.toml").write_text(MANIFEST)
        (crate / "src/main.rs").touch()
        subprocess.run(["cargo", "fetch", "-q"], cwd=crate, check=True)
        print(f"clean release build: {seconds_of(crate, convolutions(1), 'build', '-r'):.0f} s")
        one = (crate / "target/release/cost").stat().st_size
        seconds_of(crate, convolutions(50), "build", "-r")
        fifty = (crate / "target/release/cost").stat().st_size
        print(
            f"one conv shape: {one:,} bytes; fifty: {fifty:,} bytes, {fifty / one:.2f} times as much"
        )
        seconds_of(crate, "fn main() {}", "check", "-r")
        for name, program in (("ResNet-50", resnet_50()), ("a transformer", transformer())):
            print(f"type check of {name}: {seconds_of(crate, program, 'check', '-r'):.2f} s")


if __name__ == "__main__":
    main()
