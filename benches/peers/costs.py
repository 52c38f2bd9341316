"""What a workload takes besides time: multiply-adds and memory."""

import os
import subprocess
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from contenders import pytorch_step, write_files
from workloads import Workload


def multiply_adds(workload: Workload) -> int:
    """Those of the products and direct convolutions in one call, as PyTorch counts them."""
    model, x, labels = workload.build()
    call = pytorch_step(model, x, labels) if workload.training else lambda: model(x)
    # It cannot see into the fused recurrent layers and attention.
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        call()
    return int(counter.get_total_flops()) // 2


def our_peak_bytes(runner: Path, name: str, workload: Workload) -> int:
    """The whole heap, with the buffers that are kept for later ops."""
    environment = os.environ | {"SHAPEWISE_MEMORY": "1", "RAYON_NUM_THREADS": "1"}
    with TemporaryDirectory() as folder:
        write_files(workload, Path(folder))
        return int(subprocess.check_output([runner, name, folder], env=environment))


def pytorch_peak_bytes(workload: Workload) -> int:
    """The most that its tensors take at once in training, with the weights and the batch."""
    torch.set_num_threads(1)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step = pytorch_step(*workload.build())
        for _ in range(3):
            step()
    events = (event for event in profile.kineto_results.events() if event.name() == "[memory]")
    changes = sorted((event.start_ns(), event.nbytes()) for event in events)
    return int(max(accumulate(size for _, size in changes)))
