"""Runs these programs in QEMU, and compares their logs with the host's or TFLite Micro's results.

Run it through examples/firmware/toolchain and crates/import/tests/fixtures/python.
"""

import argparse
import os
import shlex
import subprocess
import tempfile
import wave
from pathlib import Path

import numpy as np
import numpy.typing as npt
from pymicro_features import MicroFrontend
from safetensors.numpy import load_file
from tflite_micro.python.tflite_micro import runtime

Samples = npt.NDArray[np.int16]
CONFIG = Path(__file__).resolve().parents[1] / ".cargo" / "config.toml"
INSTRUCTIONS_PER_TICK = 40


def read(path: Path) -> tuple[Samples, int]:
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16), file.getframerate()


class Run:
    """What a program prints and logs for these samples."""

    def __init__(self, program: str, samples: Samples, rate: int, **files: Path) -> None:
        options = ["-q", "--release", "--config", CONFIG, "--bin", program]
        options += ["--manifest-path", Path(__file__).resolve().with_name("Cargo.toml")]
        options += shlex.split(os.environ.get("BARE_FLAGS", ""))
        settings = os.environ | {key: str(path.resolve()) for key, path in files.items()}
        with tempfile.TemporaryDirectory() as folder:
            lint = ["cargo", "clippy", *map(str, options), "--", "-D", "warnings"]
            subprocess.check_call(lint, env=settings)
            samples.tofile(Path(folder, "microphone.pcm"))
            line: list[str | Path] = ["cargo", "run", *map(str, options)]
            printed = subprocess.check_output(line, cwd=folder, env=settings, text=True)
            self.log = Path(folder, "log.bin").read_bytes()
        self.lines = [own.split() for own in printed.splitlines()]
        ticks, stack, flash, statics = self.numbers("cost")
        self.ram, self.speed = statics + stack, INSTRUCTIONS_PER_TICK * ticks * rate // len(samples)
        self.cost = f"{self.speed:,} instructions a second, {flash:,} flash, {self.ram:,} RAM"
        self.heard = [" ".join(own[1:]) for own in self.lines if own[0] == "heard"]

    def numbers(self, word: str) -> list[int]:
        return next([int(text) for text in own[1:]] for own in self.lines if own[0] == word)


def invoked(model: runtime.Interpreter, inputs: npt.ArrayLike) -> bytes:
    port = model.get_input_details(0)
    model.set_input(np.asarray(inputs, port["dtype"]).reshape(port["shape"]), 0)
    model.invoke()
    return bytes(model.get_output(0).tobytes())


def seconds(paths: list[Path]) -> Samples:
    return np.stack([np.append(read(own)[0], np.zeros(8000, np.int16))[:8000] for own in paths])


def digits(command: Path, plan: Path, recordings: Path) -> None:
    paths = sorted(recordings.glob("*_[0-4].wav"))
    clips = seconds(paths)
    run, expected = Run("digits", clips.ravel(), 8000, MODEL=plan), b""
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        for clip in clips:
            np.savez(inputs, clip.reshape(-1, 1, 160))
            line: list[str | Path] = [command, "run", plan, "--inputs", inputs, "--steps"]
            subprocess.check_output([*line, "--outputs", outputs])
            with np.load(outputs) as archive:
                expected += archive["output"].tobytes()
    right = np.mean([own.name[0] == heard for own, heard in zip(paths, run.heard, strict=True)])
    print(f"digits: {right:.2%} of {len(paths)} recordings; {run.cost}")
    assert run.log == expected, "the firmware has other bits than the host"
    assert right >= 0.97 and run.ram < 32_000 and run.speed < 5_000_000


def learn(folder: Path, recordings: Path) -> None:
    """`folder` is what the example `adaptation` saved for one speaker."""
    paths = sorted(recordings.glob(f"*_{folder.name}_*.wav"))
    lessons = [own for own in paths if int(own.stem.split("_")[2]) < 5]
    others = [own for own in paths if own not in lessons]
    files = {"MODEL": folder / "backbone.plan", "HEAD": folder / "head.safetensors"}
    run = Run("learn", seconds(lessons + others).ravel(), 8000, **files)
    first, last = (
        np.append(own["weight"], own["bias"])
        for own in map(load_file, (files["HEAD"], folder / "learned.safetensors"))
    )
    losses, found = np.split(np.frombuffer(run.log, np.float32), [-len(last)])
    apart, moved = np.abs(found - last).max(), np.abs(last - first).max()
    wrong = np.mean([own.name[0] != heard for own, heard in zip(others, run.heard, strict=True)])
    each = INSTRUCTIONS_PER_TICK * run.numbers("cost")[0] // len(losses)
    print(f"learn: {wrong:.1%} errors; {each:,} instructions a step, {run.ram:,} RAM")
    print(f"the weights moved by {moved:.3g}, and are within {apart:.3g} of the host's")
    assert apart < 1e-4 * moved and run.ram < 32_000


def yes_no(folder: Path) -> None:
    front_end = folder / "audio_preprocessor_int8.tflite"
    model = folder / "micro_speech_quantized.tflite"
    for word, name in [("yes", "yes"), ("no", "no"), ("silence", "silence"), ("silence", "noise")]:
        samples, rate = read(folder / f"{name}_1000ms.wav")
        run = Run("yes_no", samples, rate, MODEL=model, FRONT_END=front_end)
        first, second = (runtime.Interpreter.from_file(own) for own in (front_end, model))
        features = b"".join(invoked(first, samples[at : at + 480]) for at in range(0, 15521, 320))
        print(f"yes_no: {run.heard} in {name}_1000ms.wav; {run.cost}")
        assert run.log == features + invoked(second, np.frombuffer(features, np.int8))
        assert run.heard == [word]


def spoken(text: str) -> Samples:
    """At 16 kHz, by eSpeak NG."""
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.check_call(["espeak-ng", "-w", file.name, text])
        samples, rate = read(Path(file.name))
    return (np.fft.irfft(np.fft.rfft(samples), len(samples) * 16000 // rate) / 2).astype(np.int16)


def wake_word(model: Path, others: Path) -> None:
    parts = [read(others / f"{name}_1000ms.wav")[0] for name in ("noise", "yes", "no", "silence")]
    samples = np.concatenate([*parts, spoken("okay nabu"), parts[-1], parts[-1]])
    samples = samples[: len(samples) // 160 * 160]
    run, expected = Run("wake_word", samples, 16000, MODEL=model), b""
    front_end, network, frames = MicroFrontend(), runtime.Interpreter.from_file(model), []
    for chunk in samples.reshape(-1, 160):
        features = np.round(np.array(front_end.process_samples(chunk.tobytes()).features) * 25.6)
        if not len(features):
            expected += bytes(40)
            continue
        frames.append(np.minimum((features * 256 + 333) // 666 - 128, 127).astype(np.int8))
        expected += frames[-1].tobytes()
        expected += invoked(network, frames[-3:]) if len(frames) % 3 == 0 else b""
    memory = {own: sum(run.numbers(own)) for own in ("model", "front_end")}
    print(f"wake_word: {run.heard}; {run.cost}; state and arena: {memory}")
    assert run.log == expected, "the firmware has other bits than the reference"
    assert memory["model"] < 8000
    assert len(run.heard) == 1 and int(run.heard[0].split()[2]) > 4000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="as for tflite_models.py")
    parser.add_argument("--digits", type=Path, nargs=3, metavar=("COMMAND", "PLAN", "RECORDINGS"))
    parser.add_argument("--learn", type=Path, nargs=2, metavar=("SPEAKER", "RECORDINGS"))
    options = parser.parse_args()
    if not any(vars(options).values()):
        parser.error("give --models, --digits or --learn")
    if options.learn:
        learn(*options.learn)
    if options.digits:
        digits(*options.digits)
    if options.models:
        examples = options.models / "tflite-micro"
        yes_no(examples)
        wake_word(options.models / "micro-wake-word" / "okay_nabu.tflite", examples)


if __name__ == "__main__":
    main()
