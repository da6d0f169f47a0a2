"""The breast network: a ConvNeXt-Atto encoder (Liu et al. 2022) under a light top-down decoder.

It has no batch normalisation for the exporter to fold away, so an ONNX file holds every parameter under
its own name and can be fine-tuned.
"""

from itertools import pairwise
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate

from .export import load_weights

ENCODER = "timm/convnext_atto.d2_in1k"
DEPTHS, WIDTHS = (2, 2, 6, 2), (40, 80, 160, 320)
DECODER_WIDTHS = (96, 64, 40, 24)


class ChannelNorm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = ChannelNorm(width)
        self.fc1, self.fc2 = nn.Conv2d(width, 4 * width, 1), nn.Conv2d(4 * width, width, 1)
        self.gamma = nn.Parameter(torch.rand(width, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gamma * self.fc2(gelu(self.fc1(self.norm(self.conv_dw(x)))))


class Stage(nn.Module):
    def __init__(self, before: int, width: int, depth: int) -> None:
        super().__init__()
        halve = [ChannelNorm(before), nn.Conv2d(before, width, 2, 2)] if before != width else []
        self.downsample = nn.Sequential(*halve)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.downsample(x))


class BreastNet(nn.Module):
    """(batch, 1, z, x) standardised grey levels to (batch, z, x) lesion logits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))
        self.stages = nn.ModuleList(map(Stage, (WIDTHS[0], *WIDTHS), WIDTHS, DEPTHS))
        self.skips = nn.ModuleList(
            nn.Sequential(ChannelNorm(width), nn.Conv2d(width, narrow, 1))
            for width, narrow in zip(WIDTHS[::-1], DECODER_WIDTHS, strict=True)
        )
        self.merges = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 3, padding=1), ChannelNorm(after), nn.ReLU())
            for before, after in pairwise((*DECODER_WIDTHS, DECODER_WIDTHS[-1]))
        )
        self.head = nn.Conv2d(DECODER_WIDTHS[-1], 1, 3, padding=1)
        nn.init.constant_(self.head.get_parameter("bias"), -2.5)  # lesions cover about 7% of a scan

    def forward(self, x: Tensor) -> Tensor:
        x, levels = self.stem(x), []
        for stage in self.stages:
            levels.append(x := stage(x))
        x = self.merges[0](self.skips[0](levels.pop()))
        for skip, merge in zip(list(self.skips)[1:], list(self.merges)[1:], strict=True):
            x = merge(interpolate(x, scale_factor=2, mode="bilinear") + skip(levels.pop()))
        return interpolate(self.head(x), scale_factor=4, mode="bilinear")[:, 0]


def from_imagenet() -> BreastNet:
    """A new network with the pretrained encoder, which is downloaded once (15 MB)."""
    network = BreastNet()
    weights = {
        name.replace("mlp.", ""): value.reshape(-1, 1, 1) if name.endswith("gamma") else value
        for name, value in load_file(hf_hub_download(ENCODER, "model.safetensors")).items()
        if not name.startswith("head.")
    }
    weights["stem.0.weight"] = weights["stem.0.weight"].sum(1, keepdim=True)  # grey is three equal colours
    network.load_state_dict(network.state_dict() | weights)
    return network


def from_onnx(path: Path) -> BreastNet:
    """The network that was exported to `path`."""
    network = BreastNet()
    load_weights(network, path, "breast")
    return network
