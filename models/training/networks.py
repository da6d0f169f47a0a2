"""The ablation networks. Each returns lesion logits of shape (batch, z, x)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad
from torch.nn.utils import fuse_conv_bn_eval

from ..preprocessing import POOL


class PaperCnn(nn.Module):
    """The six layers of Wu et al. (2023), Figure 5, on max-normalised images.

    `centre` and `threshold` only move the first and last layers' biases. Training sets them.
    """

    centre: Tensor
    threshold: Tensor

    def __init__(self, wavelengths: int, width: int = 53) -> None:
        super().__init__()
        self.register_buffer("centre", torch.ones(wavelengths, 1, 1))
        self.register_buffer("threshold", torch.zeros(1))
        layers: list[nn.Module] = []
        for channels in (wavelengths, width, width):
            # Pooling first gives the same values as the paper's order, for a quarter of the ReLU's work.
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]
        scores = nn.Conv2d(width, 2, 1)
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, width, 1), nn.ReLU(), scores, nn.ReLU())
        for layer in list(self.layers)[:-2]:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.get_parameter("bias"))
        nn.init.constant_(scores.get_parameter("bias"), 4.0)  # or the last ReLU can die at birth

    def forward(self, images: Tensor) -> Tensor:
        scores = self.layers(10 * (images - self.centre))
        # A two-class softmax is the sigmoid of the difference.
        logits = interpolate(scores[:, 1:] - scores[:, :1] - self.threshold, scale_factor=8, mode="bilinear")
        return logits[:, 0, : images.shape[2], : images.shape[3]]


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class LiveNet(nn.Module):
    """A small U-Net on pooled features, which sees about 20 mm round each cell."""

    WIDTHS = (16, 24, 32, 48)

    def __init__(self, wavelengths: int) -> None:
        super().__init__()
        steps = list(zip(self.WIDTHS, self.WIDTHS[1:], strict=False))
        self.stem = _layer(wavelengths + 2, self.WIDTHS[0])
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in steps)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in steps)
        self.merge = nn.ModuleList(_layer(a, a) for a, _ in steps)
        self.head = nn.Conv2d(self.WIDTHS[0], 1, 1)
        nn.init.constant_(self.head.get_parameter("bias"), -4.0)

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[2:]
        levels = [self.stem(pad(features, (0, -columns % 8, 0, -rows % 8)))]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for index in reversed(range(len(levels))):
            x = self.merge[index](levels[index] + interpolate(self.narrow[index](x), scale_factor=2))
        return self.head(x)[:, 0, :rows, :columns]


def fold_batch_norm(network: nn.Module) -> None:
    """Merge each normalisation into its convolution, so that the ONNX file holds every parameter by name."""
    for layer in list(network.eval().modules()):
        match list(layer.children()):
            case [nn.Conv2d() as convolution, nn.BatchNorm2d() as norm, _]:
                layer.add_module("0", fuse_conv_bn_eval(convolution, norm).requires_grad_())
                layer.add_module("1", nn.Identity())


class Unpooled(nn.Module):
    """A pooled network's logits, interpolated back to the image's pixels."""

    def __init__(self, network: nn.Module, shape: tuple[int, int]) -> None:
        super().__init__()
        self.network, self.shape = network, shape

    def forward(self, features: Tensor) -> Tensor:
        logits = interpolate(self.network(features)[:, None], scale_factor=POOL, mode="bilinear")
        return logits[:, 0, : self.shape[0], : self.shape[1]]
