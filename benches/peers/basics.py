"""Basic ops on a matrix of a thousand elements and of a million. `benches/basics/` has the same."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from contenders import Contender, check_output, started, timer_of

SHAPES = {"small": (25, 40), "large": (1000, 1000)}

# Each takes two matrices, of which the second is positive, and indices that suit either axis.
Basic = Callable[[Tensor, Tensor, Tensor], Tensor]


def along(axis: int) -> dict[str, Basic]:
    return {
        f"sum_{axis}": lambda x, y, i: x.sum(axis),
        f"max_{axis}": lambda x, y, i: x.amax(axis),
        f"argmax_{axis}": lambda x, y, i: x.argmax(axis),
        f"var_{axis}": lambda x, y, i: x.var(axis),
        f"norm_{axis}": lambda x, y, i: torch.linalg.vector_norm(x, 2, axis),
        f"logsumexp_{axis}": lambda x, y, i: x.logsumexp(axis),
        f"cumsum_{axis}": lambda x, y, i: x.cumsum(axis),
        f"softmax_{axis}": lambda x, y, i: x.softmax(axis),
        f"gather_{axis}": lambda x, y, i: x.gather(axis, i),
        f"sort_{axis}": lambda x, y, i: x.sort(axis)[0],
    }


BASICS: dict[str, Basic] = {
    "add": lambda x, y, i: x + y,
    "scale": lambda x, y, i: x * 2,
    "div": lambda x, y, i: x / y,
    "relu": lambda x, y, i: x.relu(),
    "exp": lambda x, y, i: x.exp(),
    "log": lambda x, y, i: y.log(),
    "tanh": lambda x, y, i: x.tanh(),
    "sigmoid": lambda x, y, i: x.sigmoid(),
    "erf": lambda x, y, i: x.erf(),
    "sin": lambda x, y, i: x.sin(),
    "where": lambda x, y, i: torch.where(x > y, x, y),
    "sum": lambda x, y, i: y.sum(),
    "transpose": lambda x, y, i: x.T.contiguous(),
    "add_transposed": lambda x, y, i: x + y.view(y.shape[::-1]).T,
    "sort": lambda x, y, i: x.view(-1).sort()[0],
    "topk": lambda x, y, i: x.topk(5)[0],
    **along(0),
    **along(1),
}


@contextmanager
def basic_contenders(runner: Path, name: str, size: str, threads: int) -> Iterator[list[Contender]]:
    """Both sides, once their results agree."""
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    shape = SHAPES[size]
    data = {
        "x": torch.randn(shape),
        "y": torch.rand(shape) + 0.1,
        "i": torch.randint(min(shape), shape),
    }
    calls = [partial(op, *data.values()) for op in (BASICS[name], lambda x, y, i: x)]
    with tempfile.TemporaryDirectory() as folder:
        save_file(data, Path(folder) / "data.safetensors")
        with started(runner, f"basic:{name}", threads, Path(folder)) as ours:
            check_output(name, load_file(Path(folder) / "ours.safetensors")["output"], calls[0]())
            timers = map(torch.inference_mode(), map(timer_of, calls))
            yield [Contender("ours", ours), Contender("pytorch", *timers)]
