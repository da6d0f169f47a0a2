"""The outliner that learns from pixels: ConvNeXt-Atto (Liu et al. 2022) under a light top-down decoder."""

from itertools import pairwise

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate

from ..breast.network import SHAPE
from .breast_layers import ChannelNorm, Conv, stretch

SOURCE = "timm/convnext_atto.d2_in1k"
WORKING_SHAPE = (192, 192)
DEPTHS, WIDTHS = (2, 2, 6, 2), (40, 80, 160, 320)
DECODER_WIDTHS = (96, 64, 40, 24)


class ConvNextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = Conv(width, width, 7, padding=3, groups=width)
        self.norm = ChannelNorm(width)
        self.fc1 = Conv(width, 4 * width, 1)
        self.fc2 = Conv(4 * width, width, 1)
        self.gamma = nn.Parameter(torch.rand(width, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gamma * self.fc2(gelu(self.fc1(self.norm(self.conv_dw(x)))))


class ConvNextStage(nn.Module):
    def __init__(self, before: int, width: int, depth: int) -> None:
        super().__init__()
        halve = [ChannelNorm(before), Conv(before, width, 2, 2)] if before != width else []
        self.downsample = nn.Sequential(*halve)
        self.blocks = nn.Sequential(*(ConvNextBlock(width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.downsample(x))


class PixelOutliner(nn.Module):
    """(batch, 1, z, x) standardised grey levels to (batch, z, x) lesion logits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(Conv(1, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))
        self.stages = nn.ModuleList(map(ConvNextStage, (WIDTHS[0], *WIDTHS), WIDTHS, DEPTHS))
        self.skips = nn.ModuleList(
            nn.Sequential(ChannelNorm(width), Conv(width, narrow, 1))
            for width, narrow in zip(WIDTHS[::-1], DECODER_WIDTHS, strict=True)
        )
        self.merges = nn.ModuleList(
            nn.Sequential(Conv(before, after, 3, padding=1), ChannelNorm(after), nn.ReLU())
            for before, after in pairwise((*DECODER_WIDTHS, DECODER_WIDTHS[-1]))
        )
        self.head = Conv(DECODER_WIDTHS[-1], 1, 3, padding=1)
        nn.init.constant_(self.head.get_parameter("bias"), -2.5)  # lesions cover about 7% of a scan
        # The first layers' edge filters need no change, and would cost a third of the training time.
        self.stem.requires_grad_(False)
        self.stages[0].requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(stretch(x, WORKING_SHAPE))
        levels = []
        for stage in self.stages:
            x = stage(x)
            levels.append(x)
        x = self.merges[0](self.skips[0](levels.pop()))
        for skip, merge in zip(list(self.skips)[1:], list(self.merges)[1:], strict=True):
            x = merge(interpolate(x, scale_factor=2, mode="bilinear") + skip(levels.pop()))
        return stretch(self.head(x), SHAPE)[:, 0]

    def take_published_weights(self) -> None:
        """Those of the encoder, from ImageNet. They are downloaded once (15 MB)."""
        weights = {
            name.replace("mlp.", ""): value.reshape(-1, 1, 1) if name.endswith("gamma") else value
            for name, value in load_file(hf_hub_download(SOURCE, "model.safetensors")).items()
            if not name.startswith("head.")
        }
        # Grey is three equal colours.
        weights["stem.0.weight"] = weights["stem.0.weight"].sum(1, keepdim=True)
        self.load_state_dict(self.state_dict() | weights)
