"""Models that no kernel is tuned for. `benches/models/held_out.rs` has the same ones in Rust."""

import torch
from torch import Tensor, nn


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = super().forward(x)  # type: ignore[no-untyped-call]
        return y + x


def unit(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    # The default weights shrink the signal, until the output is the biases' alone.
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True))


def bottleneck(inputs: int, outputs: int, stride: int, expansion: int = 6) -> list[nn.Module]:
    wide = inputs * expansion
    widen = [unit(inputs, wide, 1)] if expansion > 1 else []
    narrow = [nn.Conv2d(wide, outputs, 1, bias=False), nn.BatchNorm2d(outputs)]
    return [*widen, unit(wide, wide, 3, stride, wide), *narrow]


def mobilenet_v2() -> nn.Module:
    def stage(inputs: int, outputs: int, stride: int, repeats: int) -> nn.Module:
        rest = (Residual(*bottleneck(outputs, outputs, 1)) for _ in range(repeats))
        return nn.Sequential(nn.Sequential(*bottleneck(inputs, outputs, stride)), *rest)

    return nn.Sequential(
        *(unit(3, 32, 3, 2), nn.Sequential(*bottleneck(32, 16, 1, expansion=1))),
        *(stage(16, 24, 2, 1), stage(24, 32, 2, 2), stage(32, 64, 2, 3), stage(64, 96, 1, 2)),
        *(stage(96, 160, 2, 2), nn.Sequential(*bottleneck(160, 320, 1)), unit(320, 1280, 1)),
        *(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), nn.Linear(1280, 1000)),
    )


def double(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.ReLU(inplace=True)),
    )


class Level(nn.Module):
    """Goes down to `inner` and up again, and joins the result to its input."""

    def __init__(self, channels: int, *inner: nn.Module) -> None:
        super().__init__()
        up = nn.ConvTranspose2d(2 * channels, channels, 2, 2)
        self.below = nn.Sequential(nn.MaxPool2d(2), double(channels, 2 * channels), *inner, up)
        self.join = double(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.join(torch.cat([x, self.below(x)], 1))
        return y


def unet() -> nn.Module:
    return nn.Sequential(double(3, 16), Level(16, Level(32, Level(64))), nn.Conv2d(16, 2, 1))


def dilated() -> nn.Module:
    def block(step: int) -> nn.Module:
        wide = nn.Conv1d(48, 48, 3, padding=step, dilation=step)
        return Residual(wide, nn.ReLU(inplace=True), nn.Conv1d(48, 48, 1))

    return nn.Sequential(nn.Conv1d(1, 48, 1), *(block(2**n) for n in range(6)), nn.Conv1d(48, 8, 1))


class Gru(nn.GRU):
    def __init__(self) -> None:
        super().__init__(24, 96, num_layers=2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x)[0]


def odd_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 13, 5), nn.ReLU(), nn.Conv2d(13, 27, 3, padding=1), nn.ReLU()),
        *(nn.MaxPool2d(3, 2), nn.Conv2d(27, 45, 3), nn.ReLU(), nn.Conv2d(45, 71, 3, 2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(71 * 8 * 6, 37)),
    )
