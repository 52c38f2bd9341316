"""Each way to run a workload, behind one interface: time it for some seconds."""

import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from workloads import Workload

# Takes seconds to run for, and gives the median microseconds per call.
Timer = Callable[[float], float]


@dataclass(frozen=True)
class Contender:
    name: str
    timer: Timer
    # Times the same Python call on a model that does nothing, to be taken off.
    overhead: Timer = lambda _: 0.0


# Idle worker threads spin for a while, which would slow whoever runs next.
PAUSE_SECONDS = 0.05
PEAK_MULTIPLY_ADDS = 12 << 20  # in one call of benches/peak/mod.rs
OUTPUT_TOLERANCE = 1e-4  # of the largest output
GRADIENT_TOLERANCE = 1e-3  # of the largest gradient: rounding flips a few ReLUs


def median_microseconds(call: Callable[[], object], seconds: float) -> float:
    call()
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def timer_of(call: Callable[[], object]) -> Timer:
    return partial(median_microseconds, call)


def check(what: str, actual: Tensor, expected: Tensor, tolerance: float) -> None:
    if actual.shape != expected.shape:
        raise SystemExit(f"{what} is {list(actual.shape)}, but PyTorch's is {list(expected.shape)}")
    error = (actual - expected).abs().max().item()
    if not error <= tolerance:
        raise SystemExit(f"{what} is {error:.3g} from PyTorch's, and the limit is {tolerance:.3g}")


def check_output(who: str, actual: Tensor, expected: Tensor) -> None:
    check(f"{who}'s output", actual, expected, OUTPUT_TOLERANCE * expected.abs().max().item())


def train_step(model: nn.Module, x: Tensor, labels: Tensor, sgd: torch.optim.SGD) -> Tensor:
    sgd.zero_grad()
    scores: Tensor = model(x)
    torch.autograd.backward(nn.functional.cross_entropy(scores, labels))
    sgd.step()
    return scores


def check_ours(workload: Workload, results: dict[str, Tensor], with_step: bool) -> None:
    """Checks the output and, `with_step`, the weights after one step of rate 1."""
    model, x, labels = workload.build()
    if not (workload.training and with_step):
        check_output("shapewise", results["output"], model(x).detach())
        return
    scores = train_step(model, x, labels, torch.optim.SGD(model.parameters(), lr=1.0))
    check_output("shapewise", results["output"], scores.detach())
    largest = max(p.grad.abs().max().item() for p in model.parameters() if p.grad is not None)
    for key, expected in model.state_dict().items():
        check(f"{key} after a step", results[key], expected, GRADIENT_TOLERANCE * largest)


@contextmanager
def started(runner: Path, name: str, threads: int, at: Path, **switches: str) -> Iterator[Timer]:
    """Starts the Rust side on the files in the folder `at`, and waits for it to write its own."""
    environment = os.environ | {f"{who}_NUM_THREADS": str(threads) for who in ("RAYON", "RTEN")}
    pipe = subprocess.PIPE
    command = [str(runner), name, str(at)]
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=environment | switches
    ) as process:
        requests, answers = process.stdin, process.stdout
        assert requests is not None and answers is not None
        if answers.readline() != "ready\n":
            raise SystemExit(f"{runner.name} could not run {name}")

        def timer(seconds: float) -> float:
            print(seconds, file=requests, flush=True)
            return float(answers.readline())

        yield timer


def write_files(workload: Workload, at: Path) -> None:
    model, x, labels = workload.build()
    save_file(model.state_dict(), at / "weights.safetensors")
    save_file({"input": x, "labels": labels}, at / "data.safetensors")


@contextmanager
def ours(
    runner: Path, name: str, workload: Workload, threads: int, with_step: bool = True
) -> Iterator[Timer]:
    """Starts the Rust side, and checks what it computes."""
    with TemporaryDirectory() as folder:
        write_files(workload, at := Path(folder))
        with started(runner, name, threads, at) as timer:
            check_ours(workload, load_file(at / "ours.safetensors"), with_step)
            yield timer


def pytorch_step(
    model: nn.Module, x: Tensor, labels: Tensor, compiled: bool = False
) -> Callable[[], object]:
    # A small rate keeps the one batch from being learnt, which would shrink the gradients.
    sgd = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=True)
    if not compiled:
        return partial(train_step, model, x, labels, sgd)
    loss = torch.compile(lambda: nn.functional.cross_entropy(model(x), labels), dynamic=False)

    def step() -> None:
        sgd.zero_grad()
        torch.autograd.backward(loss())
        sgd.step()

    return step


def pytorch(workload: Workload, channels_last: bool, compiled: bool = False) -> Contender:
    model, x, labels = workload.build()
    if channels_last:
        model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        x = x.contiguous(memory_format=torch.channels_last)
    if workload.training:
        step = pytorch_step(model, x, labels, compiled)
        return Contender("compiled" if compiled else "pytorch", timer_of(step))
    timers = (timer_of(partial(module, x)) for module in (model, nn.Identity()))
    return Contender("pytorch", *map(torch.inference_mode(), timers))


def in_pytorch(workload: Workload, threads: int, compiled: bool = False) -> Iterator[Contender]:
    """PyTorch in each memory format."""
    torch.set_num_threads(threads)
    if compiled:
        torch.compiler.reset()
    yield pytorch(workload, False, compiled)
    if len(workload.input_shape) == 4:
        yield pytorch(workload, True, compiled)


@contextmanager
def on_one_core() -> Iterator[None]:
    """Keeps this thread and its children to one core, so that a busy neighbour slows all alike."""
    if sys.platform != "linux":
        yield
        return
    cores, children = os.sched_getaffinity(0), Path("/proc/thread-self/children").read_text()
    for process in [0, *map(int, children.split())]:
        os.sched_setaffinity(process, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def take_turns(
    contenders: list[Contender], threads: int, rounds: int, seconds: float
) -> dict[str, float]:
    """Each contender's best median, less the best of its overhead, in microseconds."""
    times: dict[str, list[float]] = defaultdict(list)
    overheads: dict[str, list[float]] = defaultdict(list)
    with on_one_core() if threads == 1 else nullcontext():
        for contender in contenders * rounds:
            time.sleep(min(PAUSE_SECONDS, seconds))
            times[contender.name].append(contender.timer(seconds))
            overheads[contender.name].append(contender.overhead(seconds / 5))
    return {who: max(min(times[who]) - min(overheads[who]), 0.0) for who in times}
