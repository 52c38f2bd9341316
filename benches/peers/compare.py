"""Times shapewise, PyTorch and ONNX Runtime in turns, after checking that their results agree."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from basics import BASICS, SHAPES, basic_contenders
from contenders import Contender, ours, peers
from families import FAMILIES, family_contenders
from workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[2]
PEERS = ("pytorch", "onnxruntime")
# Idle worker threads spin for a while, which would slow whoever runs next.
PAUSE_SECONDS = 0.05


def build_runner() -> Path:
    command = [
        "cargo",
        "bench",
        "--bench=runner",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]
    build = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if build.returncode != 0:
        raise SystemExit("the Rust side did not build")
    messages = map(json.loads, build.stdout.splitlines())
    return Path(next(message["executable"] for message in messages if message.get("executable")))


def take_turns(contenders: list[Contender], rounds: int, seconds: float) -> dict[str, float]:
    """Each contender's best median, less the best of its overhead, in microseconds."""
    times: dict[str, list[float]] = defaultdict(list)
    overheads: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for contender in contenders:
            time.sleep(min(PAUSE_SECONDS, seconds))
            times[contender.name].append(contender.timer(seconds))
            overheads[contender.name].append(contender.overhead(seconds / 5))
    return {who: max(min(times[who]) - min(overheads[who]), 0.0) for who in times}


def race(runner: Path, name: str, threads: int, rounds: int, seconds: float) -> dict[str, float]:
    op, _, way = name.partition("/")
    if way in SHAPES:
        with basic_contenders(runner, op, way, threads) as contenders:
            return take_turns(contenders, rounds, seconds)
    if way:
        with family_contenders(runner, op, way == "both", threads) as contenders:
            return take_turns(contenders, rounds, seconds)
    workload = WORKLOADS[name]
    with (
        tempfile.TemporaryDirectory() as folder,
        ours(runner, name, workload, threads, Path(folder)) as our_timer,
    ):
        return take_turns(
            [Contender("ours", our_timer), *peers(workload, threads)], rounds, seconds
        )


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
    parser.add_argument("--json", action="store_true", help="print JSON lines, not a table")
    parser.add_argument("--threads", type=positive, action="append", help="default: 1 and 2")
    parser.add_argument("--rounds", type=positive, default=11, help="turns for each contender")
    parser.add_argument("--seconds", type=float, default=0.1, help="length of a turn")
    parser.add_argument("--eager", action="store_true", help="time eager inference, not plans")
    parser.add_argument("--profile", action="store_true", help="print each plan's steps")
    arguments = parser.parse_intermixed_args()
    known = FAMILIES if arguments.families else BASICS if arguments.basics else WORKLOADS
    if unknown := [name for name in arguments.workloads if name not in known]:
        parser.error(f"no workload {', '.join(unknown)}; choose from {', '.join(known)}")
    arguments.workloads = arguments.workloads or list(known)
    if arguments.families or arguments.basics:
        ways = SHAPES if arguments.basics else ("forward", "both")
        arguments.workloads = [f"{name}/{way}" for name in arguments.workloads for way in ways]
    return arguments


def table_row(name: str, *cells: object) -> str:
    return f"{name:<28}" + "".join(f"{cell:>16}" for cell in cells)


def main() -> None:
    arguments = parse_arguments()
    runner = build_runner()
    switches = {"SHAPEWISE_EAGER": arguments.eager, "SHAPEWISE_PROFILE": arguments.profile}
    os.environ.update({name: "1" for name, is_on in switches.items() if is_on})
    if not arguments.json:
        print(
            table_row("workload", "threads", *(f"{who} µs" for who in ("ours", *PEERS)), "speed-up")
        )
    for name in arguments.workloads:
        for threads in arguments.threads or range(1, min(2, os.cpu_count() or 1) + 1):
            best = race(runner, name, threads, arguments.rounds, arguments.seconds)
            peer_us, peer = min((best[who], who) for who in PEERS if who in best)
            if arguments.json:
                row = {"workload": name, "threads": threads, "ours_us": round(best["ours"], 3)}
                print(json.dumps(row | {"peer": peer, "peer_us": round(peer_us, 3)}), flush=True)
            else:
                times = (f"{best[who]:,.1f}" if who in best else "" for who in ("ours", *PEERS))
                print(
                    table_row(name, threads, *times, f"{peer_us / best['ours']:.2f}x"), flush=True
                )


if __name__ == "__main__":
    main()
