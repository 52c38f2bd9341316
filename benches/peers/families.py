"""One op of each family at an ordinary size. `benches/families/mod.rs` has the same."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as f

from contenders import Contender, check_output, started, timer_of

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Family:
    op: Callable[..., Tensor]
    shapes: list[Shape]
    # Makes a last argument, which has no gradient.
    constant: Callable[[], Tensor] | None = None
    has_filters: bool = False


def conv(x: Shape, outputs: int, kernel: int, stride: int, padding: int, groups: int = 1) -> Family:
    axes = len(x) - 2
    op = partial(getattr(f, f"conv{axes}d"), stride=stride, padding=padding, groups=groups)
    return Family(op, [x, (outputs, x[1] // groups, *[kernel] * axes), (outputs,)], None, True)


def transposed(x: Shape, outputs: int, kernel: int, stride: int, padding: int) -> Family:
    axes = len(x) - 2
    op = partial(getattr(f, f"conv_transpose{axes}d"), stride=stride, padding=padding)
    return Family(op, [x, (x[1], outputs, *[kernel] * axes), (outputs,)], None, True)


def resize(x: Shape, factor: float, mode: str, antialias: bool = False) -> Family:
    return Family(partial(f.interpolate, scale_factor=factor, mode=mode, antialias=antialias), [x])


def sampled(x: Shape) -> Family:
    return Family(partial(f.grid_sample, align_corners=False), [x, (x[0], *x[2:], len(x) - 2)])


LARGE, MAPS, VOLUMES = (8, 64, 56, 56), (16, 64, 28, 28), (2, 32, 16, 32, 32)

FAMILIES = {
    "conv1d": conv((16, 64, 1000), 64, 5, 1, 2),
    "conv1d_audio": conv((8, 1, 16000), 32, 80, 4, 0),
    "conv2d": conv(MAPS, 64, 3, 1, 1),
    "conv2d_strided": conv(MAPS, 128, 3, 2, 1),
    "conv2d_4_groups": conv((16, 128, 28, 28), 128, 3, 1, 1, 4),
    "conv2d_32_groups": conv((16, 128, 28, 28), 128, 3, 1, 1, 32),
    "depthwise": conv((16, 128, 28, 28), 128, 3, 1, 1, 128),
    "depthwise_strided": conv((8, 96, 56, 56), 96, 3, 2, 1, 96),
    "conv3d": conv((2, 32, 8, 28, 28), 32, 3, 1, 1),
    "conv_transpose1d": transposed((8, 128, 500), 64, 8, 4, 2),
    "conv_transpose2d": transposed((16, 128, 16, 16), 64, 4, 2, 1),
    "conv_transpose3d": transposed((2, 64, 8, 16, 16), 32, 2, 2, 0),
    "conv_tbc": Family(partial(torch.conv_tbc, pad=1), [(100, 16, 256), (3, 256, 256), (256,)]),
    "unfold": Family(lambda x: f.unfold(x, 3, padding=1), [(8, 32, 28, 28)]),
    "fold": Family(lambda x: f.fold(x, 28, 3, padding=1), [(8, 288, 784)]),
    "max_pool1d": Family(lambda x: f.max_pool1d(x, 4), [(8, 32, 4000)]),
    "max_pool2d": Family(lambda x: f.max_pool2d(x, 3, 2, 1), [LARGE]),
    "max_pool2d_indices": Family(lambda x: f.max_pool2d_with_indices(x, (2, 2))[0], [LARGE]),
    "max_pool3d": Family(lambda x: f.max_pool3d(x, 2), [VOLUMES]),
    "max_unpool2d": Family(
        lambda x, indices: f.max_unpool2d(x, indices, (2, 2)),
        [(8, 64, 28, 28)],
        lambda: f.max_pool2d_with_indices(torch.randn(LARGE), (2, 2))[1],
    ),
    "avg_pool2d": Family(lambda x: f.avg_pool2d(x, 3, 2, 1), [LARGE]),
    "avg_pool3d": Family(lambda x: f.avg_pool3d(x, 2), [VOLUMES]),
    "adaptive_avg_pool": Family(lambda x: f.adaptive_avg_pool2d(x, 7), [(16, 64, 30, 30)]),
    "adaptive_max_pool": Family(lambda x: f.adaptive_max_pool2d(x, 7), [(16, 64, 30, 30)]),
    "global_avg_pool": Family(lambda x: f.adaptive_avg_pool2d(x, 1), [(32, 512, 7, 7)]),
    "global_max_pool": Family(lambda x: f.adaptive_max_pool2d(x, 1), [(32, 512, 7, 7)]),
    "fractional_max_pool": Family(
        lambda x, samples: f.fractional_max_pool2d(x, 2, 20, _random_samples=samples),
        [MAPS],
        lambda: torch.rand(16, 64, 2),
    ),
    "lp_pool": Family(lambda x: f.lp_pool2d(x, 2, 2), [LARGE]),
    "pad_constant": Family(lambda x: f.pad(x, [2] * 4), [LARGE]),
    "pad_reflect": Family(lambda x: f.pad(x, [2] * 4, "reflect"), [LARGE]),
    "nearest": resize((8, 64, 28, 28), 2, "nearest"),
    "bilinear": resize((8, 64, 28, 28), 2, "bilinear"),
    "bicubic": resize((8, 64, 28, 28), 2, "bicubic"),
    "trilinear": resize((2, 32, 8, 16, 16), 2, "trilinear"),
    "antialias": resize((8, 3, 224, 224), 0.5, "bilinear", antialias=True),
    "affine_grid": Family(lambda x: f.affine_grid(x, [32, 1, 64, 64], False), [(32, 2, 3)]),
    "grid_sample": sampled((8, 32, 32, 32)),
    "grid_sample_rgb": sampled((8, 3, 128, 128)),
    "grid_sample3d": sampled((2, 8, 16, 32, 32)),
    "rfft": Family(lambda x: torch.fft.rfft(x).real, [(256, 512)]),
    "pixel_shuffle": Family(lambda x: f.pixel_shuffle(x, 2), [MAPS]),
    "pixel_unshuffle": Family(lambda x: f.pixel_unshuffle(x, 2), [MAPS]),
    "channel_shuffle": Family(lambda x: f.channel_shuffle(x, 2), [MAPS]),
}


def stored(x: Tensor, channels_last: bool) -> Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x.contiguous()


def step(op: Callable[..., Tensor], inputs: list[Tensor], upstream: Tensor | None) -> list[Tensor]:
    """The output and, given its gradient, those of the inputs."""
    with torch.inference_mode(upstream is None):
        output = op(*inputs)
    tracked = [x for x in inputs if x.requires_grad]
    return (
        [output] if upstream is None else [output, *torch.autograd.grad(output, tracked, upstream)]
    )


@contextmanager
def family_contenders(
    runner: Path, name: str, backward: bool, threads: int
) -> Iterator[list[Contender]]:
    """Both sides, each with its images row-major and channels last, once their results agree."""
    family = FAMILIES[name]
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    inputs = [torch.rand(shape) * 2 - 1 for shape in family.shapes]
    constants = [family.constant()] if family.constant else []
    upstream = torch.randn(family.op(*inputs, *constants).shape)
    data = {f"input{index}": x for index, x in enumerate(inputs)} | {"upstream": upstream}
    data |= {"constant": constants[0]} if constants else {}
    contenders = []
    with ExitStack() as stack:
        # Time, batch, channels is no image, and PyTorch takes it only in row-major order.
        for channels_last in (False,) if name == "conv_tbc" else (False, True):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            flags = {
                "channels_last": channels_last,
                "backward": backward,
                "has_filters": family.has_filters,
            }
            save_file(
                data | {key: torch.tensor(flag) for key, flag in flags.items()},
                folder / "data.safetensors",
            )
            ours = stack.enter_context(started(runner, f"family:{name}", threads, folder))

            is_image = [True, family.has_filters, False]
            given = [
                stored(x, channels_last and image).detach().requires_grad_()
                for x, image in zip(inputs, is_image, strict=False)
            ]
            given += [stored(x, channels_last and x.shape == inputs[0].shape) for x in constants]
            call = partial(
                step, family.op, given, stored(upstream, channels_last) if backward else None
            )
            results = load_file(folder / "ours.safetensors")
            for index, expected in enumerate(call()):
                key = f"gradient{index - 1}" if index else "output"
                check_output(f"{name}: {key} in shapewise", results[key], expected.detach())
            contenders += [Contender("ours", ours), Contender("pytorch", timer_of(call))]
        yield contenders
