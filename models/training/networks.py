"""The paper's CNN, and the folding of batch normalisation that every network's export needs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.utils import fuse_conv_bn_eval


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
        """(batch, wavelength, z, x) images to (batch, z, x) lesion logits."""
        scores = self.layers(10 * (images - self.centre))
        # A two-class softmax is the sigmoid of the difference.
        logits = interpolate(scores[:, 1:] - scores[:, :1] - self.threshold, scale_factor=8, mode="bilinear")
        return logits[:, 0, : images.shape[2], : images.shape[3]]


def fold_batch_norm(network: nn.Module) -> None:
    """Merge each normalisation into its convolution, so that the ONNX file holds every parameter by name."""
    for layer in list(network.eval().modules()):
        match list(layer.children()):
            case [nn.Conv2d() as convolution, nn.BatchNorm2d() as norm, _]:
                layer.add_module("0", fuse_conv_bn_eval(convolution, norm).requires_grad_())
                layer.add_module("1", nn.Identity())
