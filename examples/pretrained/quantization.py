"""Compares our quantized ResNet-18 and MiniLM with those of ONNX Runtime's static quantizer.

    cargo build --release -p pretrained --example quantize
    PYTHONPATH=benches/peers benches/peers/python examples/pretrained/quantization.py PHOTOS TEXT

PHOTOS is a folder with at least two JPEG photographs, and TEXT is a file of English prose. Both sides
calibrate on the same half of each, and are measured against PyTorch on the other half.
"""

import logging
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import torch  # isort: skip (before onnxruntime)
from check import HUB, MINILM, RESNET, normalized
from onnxruntime import InferenceSession, quantization
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from runtimes import onnx_of
from workloads import resnet18

COUNT, TOKENS = 256, 32
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
PROGRAM = TARGET / "release" / "examples" / "quantize"


class Reader:
    def __init__(self, samples: Tensor) -> None:
        self.batches = iter({"x": x.numpy()} for x in torch.split(samples, 1))

    def get_next(self) -> object:
        return next(self.batches, None)


class Embedder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(MINILM, attn_implementation="eager")

    def forward(self, tokens: Tensor) -> Tensor:
        # ONNX Runtime would take the range of a mask of minus infinity, so it gets a mild one.
        mask = (tokens == 0)[:, None, None] * -30.0
        hidden = self.bert.encoder(self.bert.embeddings(tokens), mask).last_hidden_state
        return nn.functional.normalize((hidden * (tokens != 0)[..., None]).sum(1))


def crops(paths: list[Path]) -> Tensor:
    photos, made = [Image.open(path).convert("RGB") for path in paths], []
    for index in range(COUNT):
        photo = photos[index % len(photos)]
        side = int(min(photo.size) * random.uniform(0.3, 1))
        left, top = (random.randint(0, size - side) for size in photo.size)
        crop = photo.resize((224, 224), box=(left, top, left + side, top + side))
        made.append(normalized(torch.tensor(np.array(crop)).permute(2, 0, 1) / 255))
    return torch.stack(made)


def sentences(path: Path) -> tuple[Tensor, Tensor]:
    text = " ".join(path.read_text().split())
    found = sorted(set(re.findall(r"[A-Z][\w ,']{25,140}[.?!]", text)))
    if len(found) < 2 * COUNT:
        sys.exit(f"{path} has {len(found)} plain sentences, and {2 * COUNT} are needed")
    chosen = random.sample(found, 2 * COUNT)
    tokens = AutoTokenizer.from_pretrained(MINILM)(
        chosen, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
    )["input_ids"]
    return tokens[:COUNT].clone(), tokens[COUNT:].clone()


def theirs(model: nn.Module, calibration: Tensor, test: Tensor, folder: Path) -> dict[str, Tensor]:
    """With its defaults, and with a scale for each channel, of 8 bits and of 7."""
    plain, quantized, outputs = folder / "f32.onnx", folder / "int8.onnx", {}
    plain.write_bytes(onnx_of(model, {"x": test[:1]}))
    for per_channel, reduce_range in ((False, False), (True, False), (True, True)):
        quantization.quantize_static(
            plain,
            quantized,
            Reader(calibration),
            per_channel=per_channel,
            reduce_range=reduce_range,
        )
        session = InferenceSession(quantized)
        rows = [session.run(None, {"x": x.numpy()})[0] for x in torch.split(test, 1)]
        outputs[f"ONNX Runtime, {per_channel=}, {reduce_range=}"] = torch.tensor(
            np.concatenate(rows)
        )
    return outputs


def compare(name: str, calibration: Tensor, test: Tensor, folder: Path) -> None:
    inputs, saved = folder / "inputs", folder / "outputs"
    save_file({"calibration": calibration, "test": test}, inputs)
    subprocess.run([PROGRAM, "--save", saved, name, inputs], check=True)
    model: nn.Module = Embedder() if name == "minilm" else resnet18()
    if name == "resnet18":
        model.load_state_dict(load_file(HUB / RESNET / "model.safetensors"))
    with torch.no_grad():
        expected = torch.cat([model.eval()(x) for x in torch.split(test, 16)])
    errors = {}
    for who, found in (load_file(saved) | theirs(model, calibration, test, folder)).items():
        errors[who] = ((found - expected).norm() / (expected - expected.mean()).norm()).item()
        same = (found.argmax(1) == expected.argmax(1)).float().mean()
        print(
            f"{name}, {who}: error {errors[who]:.1%} of the deviation, same largest in {same:.1%}"
        )
    assert all(errors["quantized"] <= errors[who] for who in errors if who.startswith("ONNX"))


def main() -> None:
    photos, text = map(Path, sys.argv[1:])
    paths = sorted(photos.glob("*.jpg"))
    random.seed(0)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        compare("resnet18", crops(paths[::2]), crops(paths[1::2]), Path(folder))
        compare("minilm", *sentences(text), Path(folder))


if __name__ == "__main__":
    main()
