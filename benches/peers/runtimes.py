"""The runtimes that take a model's file: ONNX Runtime, OpenVINO, LiteRT and rten."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch  # isort: skip (the others can load a libstdc++ that is too old for conda's torch)
import numpy as np
import onnxruntime
import openvino
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import Builder
from numpy.typing import NDArray
from torch import Tensor, nn

from contenders import Contender, Timer, check_output, started, timer_of
from workloads import Workload

Array = NDArray[Any]
Inputs = dict[str, Array]


@dataclass(frozen=True)
class Loaded:
    """A model in a runtime, with its inputs in place."""

    name: str
    call: Callable[[], object]
    # Those of its first run.
    outputs: list[Array]

    def contender(self) -> Contender:
        return Contender(self.name, timer_of(self.call), overhead(self.name))


def onnx_of(model: nn.Module, inputs: dict[str, Tensor]) -> bytes:
    exported, given = io.BytesIO(), tuple(inputs.values())
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, given, exported, input_names=list(inputs), dynamo=False)  # type: ignore[arg-type]
    return exported.getvalue()


def in_onnx_runtime(model: Path | bytes, inputs: Inputs, threads: int) -> Loaded:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    call = partial(session.run, [own.name for own in session.get_outputs()], inputs)
    return Loaded("onnxruntime", call, call())


def in_openvino(model: Path | bytes, inputs: Inputs, threads: int) -> Loaded:
    core = openvino.Core()
    graph = core.read_model(model)
    for port, array in zip(graph.inputs, inputs.values(), strict=True):
        graph.reshape({port: list(array.shape)})
    # By default it may compute in bf16, on every core, and pin the thread that calls it.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    outputs = list(request.infer(list(inputs.values())).values())
    return Loaded("openvino", partial(request.infer, share_outputs=True), outputs)


def in_litert(model: Path, inputs: Inputs, threads: int) -> Loaded:
    """With XNNPACK, as it comes."""
    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), inputs.values(), strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(own["index"]) for own in interpreter.get_output_details()]
    return Loaded("litert", interpreter.invoke, outputs)


ONNX_RUNTIMES = {"onnxruntime": in_onnx_runtime, "openvino": in_openvino}


@cache
def overhead(runtime: str) -> Timer:
    """Times a call from Python on a model that does nothing."""
    if runtime == "litert":
        graph = schema.SubGraphT(tensors=[schema.TensorT(shape=[1])], inputs=[0], outputs=[0])
        graph.operators, builder = [], Builder(0)
        model = schema.ModelT(3, operatorCodes=[], subgraphs=[graph], buffers=[schema.BufferT()])
        builder.Finish(model.Pack(builder), b"TFL3")
        interpreter = Interpreter(model_content=bytes(builder.Output()))
        interpreter.allocate_tensors()
        return timer_of(interpreter.invoke)
    empty = onnx_of(nn.Identity(), {"x": torch.zeros(1)})
    return timer_of(ONNX_RUNTIMES[runtime](empty, {"x": np.zeros(1, np.float32)}, 1).call)


def from_onnx(runtime: str, workload: Workload, threads: int) -> Contender:
    model, x, _ = workload.build()
    loaded = ONNX_RUNTIMES[runtime](onnx_of(model, {"x": x}), {"x": x.numpy()}, threads)
    check_output(runtime, torch.as_tensor(loaded.outputs[0]), model(x).detach())
    return loaded.contender()


@contextmanager
def rten(runner: Path, workload: Workload, threads: int) -> Iterator[Timer]:
    model, x, _ = workload.build()
    with TemporaryDirectory() as folder:
        at = Path(folder)
        (at / "model.onnx").write_bytes(onnx_of(model, {"x": x}))
        x.numpy().tofile(at / "input.f32")
        with started(runner, ",".join(map(str, x.shape)), threads, at) as timer:
            expected = model(x).detach()
            output = torch.from_file(str(at / "output.f32"), size=expected.numel())
            check_output("rten", output.view_as(expected), expected)
            yield timer
