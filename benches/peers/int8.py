"""Quantized models, each calibrated on the input that it is timed on. OpenVINO gets ONNX Runtime's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch  # isort: skip (before onnxruntime)
from onnxruntime import quantization
from safetensors.torch import load_file
from torch import Tensor

from contenders import Contender, check, started, write_files
from runtimes import ONNX_RUNTIMES, onnx_of
from workloads import Workload

INT8_WORKLOADS = ["ds_cnn", "resnet8", "resnet18", "mobilenet_v2", "encoder"]
# Rounding to 8 bits costs each model its own error, so ours is measured by the most exact peer's.
MOST_ERROR = 1.1
# They round every tensor to 8 bits, whatever that costs. This only shows that they run the model.
PEERS_TOLERANCE = 0.5


class OneBatch:
    def __init__(self, x: Tensor) -> None:
        self.batches = iter([{"x": x.numpy()}])

    def get_next(self) -> object:
        return next(self.batches, None)


@contextmanager
def int8_contenders(
    runner: Path, name: str, workload: Workload, threads: int
) -> Iterator[list[Contender]]:
    model, x, _ = workload.build()
    expected = model(x).detach()
    largest = expected.abs().max().item()
    with TemporaryDirectory() as folder:
        write_files(workload, at := Path(folder))
        (at / "f32.onnx").write_bytes(onnx_of(model, {"x": x}))
        logging.disable(logging.WARNING)
        contenders, errors = [], []
        # It gets the quicker of signed and unsigned activations. On AVX2 its sums of full-range weights saturate.
        for activations in (quantization.QuantType.QUInt8, quantization.QuantType.QInt8):
            quantization.quantize_static(
                at / "f32.onnx",
                at / "int8.onnx",
                OneBatch(x),
                per_channel=True,
                reduce_range=True,
                activation_type=activations,
            )
            for runtime, load in ONNX_RUNTIMES.items():
                loaded = load((at / "int8.onnx").read_bytes(), {"x": x.numpy()}, threads)
                found = torch.as_tensor(loaded.outputs[0])
                check(f"{runtime}'s int8 output", found, expected, PEERS_TOLERANCE * largest)
                contenders.append(loaded.contender())
                errors.append(torch.dist(found, expected).item())
        with started(runner, name, threads, at, SHAPEWISE_INT8="1") as timer:
            found = load_file(at / "ours.safetensors")["output"]
            ratio = torch.dist(found, expected).item() / min(errors)
            if not ratio <= MOST_ERROR:
                raise SystemExit(f"shapewise's int8 error is {ratio:.3g} times a peer's")
            yield [Contender("ours", timer), *contenders]
