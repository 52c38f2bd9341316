"""Times shapewise and its peers in turns, after checking that their results agree."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import chart
import files
from basics import BASICS, SHAPES, basic_contenders
from contenders import PEAK_MULTIPLY_ADDS, Contender, in_pytorch, ours, started, take_turns
from costs import multiply_adds, our_peak_bytes, pytorch_peak_bytes
from families import FAMILIES, family_contenders
from int8 import INT8_WORKLOADS, int8_contenders
from runtimes import ONNX_RUNTIMES, from_onnx, rten
from workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[2]
PEERS = ("pytorch", "compiled", "onnxruntime", "openvino", "litert", "rten")


def build(*command: str) -> Path:
    form = "--message-format=json-render-diagnostics"
    cargo = subprocess.run(["cargo", *command, form], cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if cargo.returncode != 0:
        raise SystemExit("the Rust side did not build")
    messages = map(json.loads, cargo.stdout.splitlines())
    return Path(next(message["executable"] for message in messages if message.get("executable")))


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.turns: tuple[int, float] = (arguments.rounds, arguments.seconds)
        self.peers: list[str] = arguments.peer
        self.files: dict[str, Path] = arguments.files
        # With both packages, the two runners share one build of the library.
        packages = ("--package=shapewise", "--package=shapewise-import")
        runner = "file_runner" if arguments.models or arguments.hub else "runner"
        self.runner = build("bench", *packages, f"--bench={runner}", "--no-run")
        # Of the files that have been timed, whether each is "f32" or "int8".
        self.kinds: dict[str, str] = {}
        if "rten" in self.peers:
            self.rten = build("build", "--release", "--manifest-path=benches/peers/rten/Cargo.toml")

    def op(self, name: str, threads: int) -> dict[str, float]:
        op, _, way = name.partition("/")
        with (
            basic_contenders(self.runner, op, way, threads)
            if way in SHAPES
            else family_contenders(self.runner, op, way == "both", threads)
        ) as contenders:
            return take_turns(contenders, threads, *self.turns)

    def model(self, name: str, threads: int) -> dict[str, float]:
        """Each contender's time, and as "peak" that of the multiply-adds alone."""
        workload = WORKLOADS[name]
        with ExitStack() as stack:
            timers = {
                "ours": ours(self.runner, name, workload, threads),
                "peak": started(self.runner, "peak", 1, ROOT),
            }
            if "rten" in self.peers and not workload.training:
                timers["rten"] = rten(self.rten, workload, threads)
            contenders = [Contender(who, stack.enter_context(it)) for who, it in timers.items()]
            if "pytorch" in self.peers or workload.training:
                contenders += in_pytorch(workload, threads)
            if "compiled" in self.peers and workload.training:
                contenders += in_pytorch(workload, threads, compiled=True)
            if not workload.training:
                runtimes = (own for own in ONNX_RUNTIMES if own in self.peers)
                contenders += [from_onnx(own, workload, threads) for own in runtimes]
            best = take_turns(contenders, threads, *self.turns)
        best["peak"] *= multiply_adds(workload) / PEAK_MULTIPLY_ADDS / threads
        return best

    def file(self, name: str, threads: int) -> dict[str, float]:
        model = files.from_hub(name) if name in files.HUB else self.files[name]
        self.kinds[name], best = files.measure(self.runner, model, threads, self.turns)
        return best

    def int8(self, name: str, threads: int) -> dict[str, float]:
        """The times in int8, and as "f32" that of our plain plan."""
        with (
            ours(self.runner, name, WORKLOADS[name], threads) as f32,
            int8_contenders(self.runner, name, WORKLOADS[name], threads) as contenders,
        ):
            return take_turns([Contender("f32", f32), *contenders], threads, *self.turns)

    def growth(self, name: str) -> dict[str, float]:
        """How time and memory grow with ten times the batch, and our memory beside PyTorch's."""
        one, ten = WORKLOADS[name], WORKLOADS[name].times(10)
        # In a batch this large, rounding flips some ReLU and with it a row of a gradient.
        with (
            ours(self.runner, name, one, 1) as small,
            ours(self.runner, name, ten, 1, with_step=False) as large,
        ):
            best = take_turns([Contender("one", small), Contender("ten", large)], 1, *self.turns)
        peak, peak_of_ten = (our_peak_bytes(self.runner, name, it) for it in (one, ten))
        row = {
            "time": best["ten"] / best["one"],
            "memory": peak_of_ten / peak,
            "ours_mb": peak / 1e6,
        }
        return row | ({"pytorch_mb": pytorch_peak_bytes(one) / 1e6} if one.training else {})


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/compare", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--basics", action="store_true", help=f"time basic ops: {', '.join(BASICS)}")
    kind.add_argument(
        "--families",
        action="store_true",
        help=f"time convolutions, pools and resizes: {', '.join(FAMILIES)}",
    )
    kind.add_argument(
        "--growth", action="store_true", help="measure memory, and ten times the batch"
    )
    kind.add_argument(
        "--models", type=Path, metavar="FOLDER", help="time its .onnx and .tflite files"
    )
    parser.add_argument("--hub", action="store_true", help=f"time {', '.join(files.HUB)}")
    parser.add_argument("--avx2", action="store_true", help="keep our plans and OpenVINO to AVX2")
    kind.add_argument("--int8", action="store_true", help="time quantized plans")
    parser.add_argument(
        "--peer",
        choices=PEERS,
        action="append",
        help="default: all; compiled is torch.compile, for training",
    )
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the speed-ups")
    parser.add_argument("--json", action="store_true", help="print JSON lines, not a table")
    parser.add_argument("--threads", type=positive, action="append", help="default: 1 and 2")
    parser.add_argument("--rounds", type=positive, default=11, help="turns for each contender")
    parser.add_argument("--seconds", type=float, default=0.1, help="length of a turn")
    parser.add_argument("--eager", action="store_true", help="time eager ops, not plans")
    parser.add_argument("--profile", action="store_true", help="print each plan's steps")
    arguments = parser.parse_intermixed_args()
    arguments.files = files.in_folder(arguments.models) if arguments.models else {}
    is_file, is_op = arguments.models or arguments.hub, arguments.families or arguments.basics
    known: Collection[str] = FAMILIES if arguments.families else BASICS if is_op else WORKLOADS
    if is_file:
        known = [*arguments.files, *(files.HUB if arguments.hub else [])]
    if unknown := [name for name in arguments.workloads if name not in known]:
        parser.error(f"no workload {', '.join(unknown)}; choose from {', '.join(known)}")
    arguments.workloads = arguments.workloads or (INT8_WORKLOADS if arguments.int8 else list(known))
    arguments.threads = arguments.threads or range(1, min(2, os.cpu_count() or 1) + 1)
    if is_file:
        arguments.peer = [*ONNX_RUNTIMES, "litert"]
    elif arguments.int8:
        arguments.peer = list(ONNX_RUNTIMES)
    elif is_op or arguments.eager or arguments.growth:
        arguments.peer = arguments.peer or ["pytorch"]
    arguments.peer = arguments.peer or [own for own in PEERS if own != "litert"]
    if is_op:
        ways = SHAPES if arguments.basics else ("forward", "both")
        arguments.workloads = [f"{name}/{way}" for name in arguments.workloads for way in ways]
    return arguments


def table_row(name: str, *cells: object) -> str:
    return f"{name:<38}" + "".join(f"{cell:>15}" for cell in cells)


def print_growth(bench: Bench, arguments: argparse.Namespace) -> None:
    if not arguments.json:
        print(table_row("workload", "time x10", "memory x10", "ours MB", "pytorch MB"))
    for name in arguments.workloads:
        row = {key: round(value, 2) for key, value in bench.growth(name).items()}
        as_json = json.dumps({"workload": name, **row})
        print(as_json if arguments.json else table_row(name, *row.values()), flush=True)


def print_times(bench: Bench, arguments: argparse.Namespace) -> None:
    columns = ("ours", *arguments.peer, *(["f32"] if arguments.int8 else []))
    if not arguments.json:
        times = (f"{who} µs" for who in columns)
        print(table_row("workload", "threads", *times, "speed-up", "of FMA peak"))
    speed_ups: dict[str, dict[int, float]] = {name: {} for name in arguments.workloads}
    measure = bench.op if arguments.families or arguments.basics else bench.model
    if arguments.int8 or arguments.models or arguments.hub:
        measure = bench.int8 if arguments.int8 else bench.file
    for name, by_threads in speed_ups.items():
        for threads in arguments.threads:
            if not (best := measure(name, threads)):
                print(f"no peer runs {name}", file=sys.stderr)
                break
            peer_us, peer = min((best[who], who) for who in PEERS if who in best)
            by_threads[threads] = peer_us / best["ours"]
            if arguments.json:
                row = {"workload": name, "threads": threads, "peer": peer}
                row |= {"kind": bench.kinds[name]} if bench.kinds else {}
                all_times = best | {"peer": peer_us}
                print(
                    json.dumps(row | {f"{who}_us": round(us, 3) for who, us in all_times.items()}),
                    flush=True,
                )
            else:
                times = (f"{best[who]:,.2f}" if who in best else "" for who in columns)
                share = f"{best['peak'] / best['ours']:.0%}" if "peak" in best else ""
                print(
                    table_row(name, threads, *times, f"{by_threads[threads]:.2f}x", share),
                    flush=True,
                )
    speed_ups = {name: by_threads for name, by_threads in speed_ups.items() if by_threads}
    for kind in [] if arguments.json else sorted({bench.kinds.get(own, "") for own in speed_ups}):
        for threads in arguments.threads:
            each = [
                own[threads] for name, own in speed_ups.items() if bench.kinds.get(name, "") == kind
            ]
            mean = f"{statistics.geometric_mean(each):.2f}x"
            print(table_row(f"geometric mean {kind}", threads, *[""] * len(columns), mean))
    if arguments.chart:
        chart.draw(speed_ups, arguments.chart)


def main() -> None:
    arguments = parse_arguments()
    bench = Bench(arguments)
    switches = {"SHAPEWISE_EAGER": arguments.eager, "SHAPEWISE_PROFILE": arguments.profile}
    os.environ.update({name: "1" for name, is_on in switches.items() if is_on})
    if arguments.avx2:
        os.environ.update(SHAPEWISE_AVX2="1", ONEDNN_MAX_CPU_ISA="AVX2")
    (print_growth if arguments.growth else print_times)(bench, arguments)


if __name__ == "__main__":
    main()
