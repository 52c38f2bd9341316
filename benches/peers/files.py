"""Models in `.onnx` and `.tflite` files: any in a folder, and some from the Hugging Face Hub."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch  # isort: skip (before the runtimes)
import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from torch import Tensor, nn

from contenders import Contender, check_output, started, take_turns
from runtimes import Array, Inputs, Loaded, in_litert, in_onnx_runtime, in_openvino, onnx_of

# What a size that a file leaves open is, after the batch: Silero's chunk of samples.
OPEN_SIZE, SAMPLE_RATE = 576, 16_000


class Hidden(nn.Module):
    """Gives only the hidden states of an encoder."""

    def __init__(self, repository: str) -> None:
        from transformers import AutoModel  # It takes seconds to import.

        super().__init__()
        model = AutoModel.from_pretrained(repository)
        self.model = model.encoder if model.config.is_encoder_decoder else model

    def forward(self, *inputs: Tensor) -> Tensor:
        hidden: Tensor = self.model(*inputs).last_hidden_state
        return hidden


def tokens() -> dict[str, Tensor]:
    mask = (torch.arange(128) < 100).long()[None]
    return {"input_ids": torch.ones_like(mask), "attention_mask": mask}


HUB: dict[str, tuple[str, Callable[[], dict[str, Tensor]]]] = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", tokens),
    "vit_base": ("google/vit-base-patch16-224", lambda: {"x": torch.zeros(1, 3, 224, 224)}),
    "whisper_tiny": ("openai/whisper-tiny", lambda: {"x": torch.zeros(1, 80, 3000)}),
}


def from_hub(name: str) -> Path:
    """Its encoder as an ONNX file, which is kept beside the peers."""
    path = Path(sys.prefix) / "models" / f"{name}.onnx"
    if not path.exists():
        repository, inputs = HUB[name]
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".part")
        partial.write_bytes(onnx_of(Hidden(repository).eval(), inputs()))
        partial.rename(path)
    return path


def in_folder(folder: Path) -> dict[str, Path]:
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".onnx", ".tflite"))
    return {str(path.relative_to(folder).with_suffix("")): path for path in files}


def seeded_inputs(model: Path) -> Inputs:
    rng = np.random.default_rng(0)

    def seeded(name: str, dtype: type[np.number], shape: list[int]) -> Array:
        if not issubclass(dtype, np.integer):
            return rng.uniform(-1, 1, shape).astype(dtype)
        if not shape:
            return np.array(SAMPLE_RATE, dtype)
        if "mask" in name:
            return np.ones(shape, dtype)
        info = np.iinfo(dtype)
        low, high = (0, 1000) if info.bits > 16 else (info.min, info.max)
        return rng.integers(low, high, shape).astype(dtype)

    if model.suffix == ".tflite":
        ports = Interpreter(str(model)).get_input_details()
        return {own["name"]: seeded("", own["dtype"], list(own["shape"])) for own in ports}
    options, inputs = onnxruntime.SessionOptions(), {}
    options.log_severity_level = 3
    for port in onnxruntime.InferenceSession(model, options).get_inputs():
        open_sizes = iter([1, *[OPEN_SIZE] * len(port.shape)])
        shape = [own if isinstance(own, int) else next(open_sizes) for own in port.shape]
        inputs[port.name] = seeded(port.name, np.int64 if "int" in port.type else np.float32, shape)
    return inputs


def peers_of(model: Path, inputs: Inputs, threads: int) -> Iterator[Loaded]:
    """Those that can run it, with the format's own runtime first."""
    for load in (in_litert if model.suffix == ".tflite" else in_onnx_runtime, in_openvino):
        try:
            yield load(model, inputs, threads)
        except (RuntimeError, ValueError):
            continue


def measure(
    runner: Path, model: Path, threads: int, turns: tuple[int, float]
) -> tuple[str, dict[str, float]]:
    """The kind of its weights, and each contender's time: none, if no peer runs it."""
    # In a process of its own, as LiteRT aborts on some files.
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        try:
            return pool.submit(measure_here, runner, model, threads, turns).result()
        except BrokenProcessPool:
            return "", {}


def measure_here(
    runner: Path, model: Path, threads: int, turns: tuple[int, float]
) -> tuple[str, dict[str, float]]:
    try:
        inputs = seeded_inputs(model)
    except (RuntimeError, ValueError):
        inputs = {}
    peers = list(peers_of(model, inputs, threads)) if inputs else []
    if not peers:
        return "", {}
    with TemporaryDirectory() as folder:
        np.savez(Path(folder) / "inputs.npz", *inputs.values())
        with started(runner, str(model), threads, Path(folder)) as timer:
            kind = (Path(folder) / "kind").read_text()
            # The peers round quantized models in their own ways. The importer's tests check those.
            if kind == "f32":
                with np.load(Path(folder) / "outputs.npz") as archive:
                    found = np.concatenate([own.ravel() for own in archive.values()])
                expected = np.concatenate([own.ravel() for own in peers[0].outputs])
                check_output(model.name, torch.from_numpy(found), torch.from_numpy(expected))
            contenders = [Contender("ours", timer), *(own.contender() for own in peers)]
            return kind, take_turns(contenders, threads, *turns)
