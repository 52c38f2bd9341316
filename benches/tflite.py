"""Times MLPerf Tiny's int8 files beside LiteRT.

Run it as docs/tflite.md shows. FOLDER has the files of github.com/mlcommons/tiny.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

MODELS = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
ROUNDS = 3


def litert_microseconds(model: Path) -> float:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    times, end = [], time.perf_counter() + 1
    while (start := time.perf_counter()) < end:
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the shapewise program")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    print("| model | µs | LiteRT's | speed-up |")
    for name in MODELS:
        model, ours, theirs = arguments.folder / f"{name}.tflite", [], []
        for _ in range(ROUNDS):
            timed = subprocess.check_output([arguments.command, "bench", model, "--json"])
            ours.append(json.loads(timed)["us"])
            theirs.append(litert_microseconds(model))
        speed_up = min(theirs) / min(ours)
        print(f"| `{name}` | {min(ours):.1f} | {min(theirs):.1f} | {speed_up:.2f} |", flush=True)


if __name__ == "__main__":
    main()
