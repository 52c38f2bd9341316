"""The benchmark workloads in PyTorch. `benches/models/mod.rs` has the same models in Rust."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

import held_out

CLASSES = 10  # of every training workload


def named(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def global_mean() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def mlp(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def lenet5() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


def ds_cnn() -> nn.Module:
    """MLPerf Tiny's keyword spotting. Padding (5, 1) gives its 25x5 feature map."""

    def unit(conv: nn.Module) -> nn.Module:
        return nn.Sequential(conv, nn.BatchNorm2d(64), nn.ReLU())

    def separable() -> nn.Module:
        depthwise = nn.Conv2d(64, 64, 3, padding=1, groups=64)
        return nn.Sequential(unit(depthwise), unit(nn.Conv2d(64, 64, 1)))

    return named(
        stem=unit(nn.Conv2d(1, 64, (10, 4), stride=2, padding=(5, 1))),
        blocks=nn.Sequential(*(separable() for _ in range(4))),
        pool=global_mean(),
        fc=nn.Linear(64, 12),
    )


class BasicBlock(nn.Module):
    """A residual block. `tiny` has MLPerf Tiny's conv biases and no batch norm in the shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int, tiny: bool = False) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=tiny)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=tiny)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride != 1 or inputs != outputs:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=tiny))
            if not tiny:
                self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += self.downsample(x)
        return y.relu_()


def resnet8() -> nn.Module:
    """MLPerf Tiny's image classification, with symmetric padding."""
    return named(
        conv1=nn.Conv2d(3, 16, 3, padding=1),
        bn1=nn.BatchNorm2d(16),
        relu=nn.ReLU(inplace=True),
        layer1=BasicBlock(16, 16, 1, tiny=True),
        layer2=BasicBlock(16, 32, 2, tiny=True),
        layer3=BasicBlock(32, 64, 2, tiny=True),
        pool=global_mean(),
        fc=nn.Linear(64, 10),
    )


def resnet18() -> nn.Module:
    """The layout and parameter names of torchvision's resnet18."""

    def stage(inputs: int, outputs: int, stride: int) -> nn.Module:
        return nn.Sequential(BasicBlock(inputs, outputs, stride), BasicBlock(outputs, outputs, 1))

    return named(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=stage(64, 64, 1),
        layer2=stage(64, 128, 2),
        layer3=stage(128, 256, 2),
        layer4=stage(256, 512, 2),
        pool=global_mean(),
        fc=nn.Linear(512, 1000),
    )


class Recurrent(nn.LSTM):
    """An LSTM that gives only its outputs."""

    def __init__(self) -> None:
        super().__init__(40, 64, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x)[0]


class SequenceClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = Recurrent(), nn.Linear(64, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.head(self.lstm(x)[:, -1])
        return scores


def encoder() -> nn.Module:
    """One layer of MiniLM's size."""
    return nn.Sequential(nn.TransformerEncoderLayer(384, 12, 1536, 0.0, "gelu", batch_first=True))


class SmallTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(32, 128), nn.Linear(128, CLASSES)
        self.first, self.second = (
            nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", batch_first=True) for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.head(self.second(self.first(self.embed(x))).mean(1))
        return scores


class MatMul(nn.Module):
    """`input @ weight`. The weight is constant, so a runtime may pack it when it loads."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(size, size) / math.sqrt(size))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight


@dataclass(frozen=True)
class Workload:
    make_model: Callable[[], nn.Module]
    input_shape: tuple[int, ...]
    training: bool = False

    def build(self) -> tuple[nn.Module, Tensor, Tensor]:
        """The seeded model, its input and labels for it."""
        torch.manual_seed(0)
        model = self.make_model().train(self.training)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                assert module.running_mean is not None and module.running_var is not None
                nn.init.uniform_(module.weight, 0.5, 1.5)
                nn.init.normal_(module.bias, std=0.1)
                nn.init.normal_(module.running_mean, std=0.1)
                nn.init.uniform_(module.running_var, 0.25, 0.75)
        return model, torch.randn(self.input_shape), torch.randint(CLASSES, self.input_shape[:1])

    def times(self, factor: int) -> "Workload":
        """The same with `factor` times the batch."""
        return replace(self, input_shape=(factor * self.input_shape[0], *self.input_shape[1:]))


WORKLOADS = {
    "mlp_tiny": Workload(partial(mlp, 16, 32, 32, 4), (1, 16)),
    "lenet5": Workload(lenet5, (1, 1, 28, 28)),
    "lenet5_b64": Workload(lenet5, (64, 1, 28, 28)),
    "ds_cnn": Workload(ds_cnn, (1, 1, 49, 10)),
    "resnet8": Workload(resnet8, (1, 3, 32, 32)),
    "resnet18": Workload(resnet18, (1, 3, 224, 224)),
    "lstm": Workload(Recurrent, (1, 100, 40)),
    "encoder": Workload(encoder, (1, 128, 384)),
    **{f"matmul_{n}": Workload(partial(MatMul, n), (n, n)) for n in (64, 256, 1024)},
    "mobilenet_v2": Workload(held_out.mobilenet_v2, (1, 3, 224, 224)),
    "unet": Workload(held_out.unet, (1, 3, 128, 128)),
    "dilated": Workload(held_out.dilated, (1, 1, 2048)),
    "gru": Workload(held_out.Gru, (4, 60, 24)),
    "odd_cnn": Workload(held_out.odd_cnn, (3, 3, 45, 37)),
    "train_mlp": Workload(partial(mlp, 784, 256, CLASSES), (64, 784), training=True),
    "train_lenet5": Workload(lenet5, (64, 1, 28, 28), training=True),
    "train_resnet8": Workload(resnet8, (32, 3, 32, 32), training=True),
    "train_lstm": Workload(SequenceClassifier, (32, 100, 40), training=True),
    "train_transformer": Workload(SmallTransformer, (16, 64, 32), training=True),
}
