"""The small networks that read the patch encoder's descriptions: where is the lesion, and is there one?"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from ..breast.network import SHAPE
from .breast_encoder import CHANNELS, PATCH_PIXELS
from .breast_layers import ChannelNorm, Conv, stretch

DROPOUT = 0.2
DETECTOR_SHARE = 0.6  # of the evidence; the rest is how sure the outliner is


def _layer(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size - 1) // 2
    return nn.Sequential(
        Conv(inputs, outputs, size, stride, padding, dilation), ChannelNorm(outputs), nn.GELU()
    )


def with_pixels(patches: Tensor, image: Tensor) -> Tensor:
    """Put each patch's own pixels after its description, so that one tensor holds both."""
    return torch.cat([patches, pixel_unshuffle(image, PATCH_PIXELS)], dim=1)


class PatchOutliner(nn.Module):
    """The result of `with_pixels` to (batch, z, x) lesion logits. The pixels sharpen the coarse patches."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Sequential(_layer(CHANNELS, 96, 1), nn.Dropout2d(DROPOUT))
        self.context = nn.ModuleList(_layer(96, 96, 3, dilation=step) for step in (1, 2, 4))
        self.to_fine = Conv(96, 24, 1)
        self.edges = nn.Sequential(_layer(1, 16, 6, stride=4), Conv(16, 24, 3, padding=1))
        self.merge = nn.Sequential(_layer(24, 24, 3), Conv(24, 1, 3, padding=1))

    def forward(self, packed: Tensor) -> Tensor:
        coarse = self.narrow(packed[:, :CHANNELS])
        for layer in self.context:
            coarse = coarse + layer(coarse)
        edges = self.edges(pixel_shuffle(packed[:, CHANNELS:], PATCH_PIXELS))
        fine = stretch(self.to_fine(coarse), (SHAPE[0] // 4, SHAPE[1] // 4)) + edges
        return stretch(self.merge(fine), SHAPE)[:, 0]


class Detector(nn.Module):
    """(batch, channel, *GRID) descriptions to (batch, *GRID) logits that a lesion is there.

    Each answer rests on a few neighbouring patches, not on the whole image, whose look tells the hospital.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _layer(CHANNELS, 48, 1),
            nn.Dropout2d(DROPOUT),
            _layer(48, 48, 3),
            nn.Dropout2d(DROPOUT),
            Conv(48, 1, 3, padding=1),
        )

    def forward(self, patches: Tensor) -> Tensor:
        return self.layers(patches)[:, 0]


class Reader(nn.Module):
    """The result of `with_pixels` to (batch, 2, z, x): the outline's logits, and evidence of a lesion."""

    def __init__(self) -> None:
        super().__init__()
        self.outliner = PatchOutliner()
        self.detector = Detector()

    def forward(self, packed: Tensor) -> Tensor:
        outline = self.outliner(packed)
        detected = stretch(self.detector(packed[:, :CHANNELS])[:, None], SHAPE)[:, 0]
        evidence = DETECTOR_SHARE * detected + (1 - DETECTOR_SHARE) * outline
        return torch.stack([outline, evidence], dim=1)
