"""Layers that the parts of the breast network share.

There is no batch normalisation for the exporter to fold away, so an ONNX file holds every parameter under
its own name and can be fine-tuned.
"""

from torch import Tensor, nn
from torch.nn.functional import interpolate

FOLDED_ELEMENTS = 8192  # the exporter turns smaller half-precision weights back, under another name


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the channels of (batch, channel, z, x)."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Conv(nn.Conv2d):
    """A convolution whose weights may be stored in half precision."""

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight.float(), self.bias)


def halve_storage(network: nn.Module) -> None:
    """Keep the large convolutions' weights in half precision. The arithmetic stays in full precision."""
    for layer in network.modules():
        if isinstance(layer, Conv) and layer.weight.numel() > FOLDED_ELEMENTS:
            layer.weight = nn.Parameter(layer.weight.detach().half(), requires_grad=False)


def stretch(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    """Resample (batch, channel, z, x) to another (z, x)."""
    return interpolate(maps, shape, mode="bilinear")
