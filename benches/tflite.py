"""Times MLPerf Tiny's int8 files beside LiteRT, and counts their instructions on a Cortex-M4.

Run it as docs/tflite.md shows. FOLDER has the files of github.com/mlcommons/tiny.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

MODELS = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
ROUNDS = 3
# With `-icount shift=0`, on QEMU's mps2-an386.
INSTRUCTIONS_PER_TICK = 40
START = """let tick = 0xE000_E010 as *mut u32;
let before = unsafe {
    tick.add(1).write_volatile(0xFF_FFFF);
    tick.write_volatile(5);
    while tick.add(2).read_volatile() == 0 {}
    tick.add(2).read_volatile()
};"""
STOP = 'println!("ticks {}", before - unsafe { tick.add(2).read_volatile() });'


def litert_microseconds(model: Path) -> float:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    times, end = [], time.perf_counter() + 1
    while (start := time.perf_counter()) < end:
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def flash_bytes(program: bytes) -> int:
    """What the segments of a 32-bit ELF file load."""
    start, size, count = struct.unpack_from("<28xI10xHH", program)
    segments = (struct.unpack_from("<I12xI", program, start + at * size) for at in range(count))
    return sum(length for kind, length in segments if kind == 1)


def on_cortex_m4(command: Path, model: Path) -> tuple[int, int]:
    """The instructions of a run, and the flash of the program less its recorded arrays."""
    with tempfile.TemporaryDirectory() as scratch:
        crate = Path(scratch, "firmware")
        subprocess.check_output([command, "emit", model, "--to", crate, "--firmware"])
        main = crate / "src/main.rs"
        main.write_text(re.sub(r".*model::run\(.*", rf"{START}\g<0>{STOP}", main.read_text()))
        cargo = ["cargo", "run", "-q", "--release", *shlex.split(os.environ.get("BARE_FLAGS", ""))]
        built = subprocess.check_output(
            ["cargo", "build", *cargo[2:], "--message-format=json"], cwd=crate, text=True
        )
        program = next(
            filter(None, (json.loads(own).get("executable") for own in built.splitlines()))
        )
        recorded = sum(
            (main.parent / name).stat().st_size
            for name in re.findall(r'recorded!\("(.*?)"\)', main.read_text())
        )
        printed = subprocess.check_output(
            [*cargo, "--", "-icount", "shift=0"], cwd=crate, text=True
        )
        ticks = int(printed.split("ticks ")[1].split()[0])
        return ticks * INSTRUCTIONS_PER_TICK, flash_bytes(Path(program).read_bytes()) - recorded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the shapewise program")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    print(
        "| model | µs | LiteRT's | speed-up | M4 instructions | flash | `inspect`'s flash | RAM |"
    )
    for name in MODELS:
        model, ours, theirs = arguments.folder / f"{name}.tflite", [], []
        for _ in range(ROUNDS):
            timed = subprocess.check_output([arguments.command, "bench", model, "--json"])
            ours.append(json.loads(timed)["us"])
            theirs.append(litert_microseconds(model))
        about = json.loads(subprocess.check_output([arguments.command, "inspect", model, "--json"]))
        instructions, flash = on_cortex_m4(arguments.command, model)
        print(
            f"| `{name}` | {min(ours):.1f} | {min(theirs):.1f} | {min(theirs) / min(ours):.2f} "
            f"| {instructions:,} | {flash:,} | {about['flash_bytes']:,} | {about['ram_bytes']:,} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
