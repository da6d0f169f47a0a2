"""The whole breast network, and how it is taken from and made ready for an ONNX file."""

from pathlib import Path

import torch
from torch import Tensor, nn

from ..breast.network import SHIPPED
from .breast_convnext import PixelOutliner
from .breast_encoder import Encoder
from .breast_heads import Reader, with_pixels
from .export import load_weights

FOLDS = 3


class BreastNet(nn.Module):
    """(batch, 1, z, x) standardised grey levels to (batch, 2, z, x) logits of the two `Maps`.

    Each reader has been kept from one fold of the training groups, on which it helps to set `threshold`.
    """

    threshold: Tensor  # is taken from the readers' evidence, to give the logit of the certainty

    def __init__(self) -> None:
        super().__init__()
        self.pixel_outliner = PixelOutliner()
        self.encoder = Encoder()
        self.readers = nn.ModuleList(Reader() for _ in range(FOLDS))
        self.register_buffer("threshold", torch.zeros(1, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        from_pixels = (self.pixel_outliner(image) + self.pixel_outliner(image.flip(3)).flip(2)) / 2
        packed = with_pixels(self.encoder(image), image)
        read = torch.stack([reader(packed) for reader in self.readers]).mean(0)
        outline = (from_pixels + read[:, 0]) / 2
        return torch.stack([outline, read[:, 1] - self.threshold], dim=1)


def from_published_encoders() -> BreastNet:
    """A new network. Its two encoders are downloaded once."""
    network = BreastNet()
    network.pixel_outliner.take_published_weights()
    network.encoder.take_published_weights()
    return network


def from_onnx(path: Path) -> BreastNet:
    """The network that was exported to `path`. One that only outlines gets the shipped one's other parts."""
    network = BreastNet()
    try:
        load_weights(network, path, "breast")
    except ValueError:
        load_weights(network, SHIPPED, "breast")
        load_weights(network.pixel_outliner, path, "breast")
    return network


def blend(network: BreastNet, other: Path) -> None:
    """Average in another's pixel outliner. Runs from one start stay close, and their mean overfits less."""
    theirs = from_onnx(other).pixel_outliner
    with torch.no_grad():
        for own, their in zip(network.pixel_outliner.parameters(), theirs.parameters(), strict=True):
            own.lerp_(their, 0.5)
