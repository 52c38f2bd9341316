"""Quantized models, ours and ONNX Runtime's, each calibrated on the input that it is timed on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch  # isort: skip (before onnxruntime)
from onnxruntime import quantization
from safetensors.torch import load_file
from torch import Tensor

from contenders import (
    Contender,
    check,
    onnx_call,
    onnx_of,
    onnx_overhead,
    started,
    timer_of,
    write_files,
)
from workloads import Workload

INT8_WORKLOADS = ["ds_cnn", "resnet8"]
TOLERANCE = 0.03  # of the largest output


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
    tolerance = TOLERANCE * expected.abs().max().item()
    with TemporaryDirectory() as folder:
        write_files(workload, at := Path(folder))
        (at / "f32.onnx").write_bytes(onnx_of(model, x))
        logging.disable(logging.WARNING)
        contenders = []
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
            call = onnx_call((at / "int8.onnx").read_bytes(), x, threads)
            check("ONNX Runtime's int8 output", torch.as_tensor(call()[0]), expected, tolerance)
            contenders.append(Contender("onnxruntime", timer_of(call), onnx_overhead()))
        with started(runner, name, threads, at, SHAPEWISE_INT8="1") as timer:
            check(
                "shapewise's int8 output",
                load_file(at / "ours.safetensors")["output"],
                expected,
                tolerance,
            )
            yield [Contender("ours", timer), *contenders]
