"""DINOv2-small (Oquab et al. 2023): a vision transformer that describes each patch of an image.

It is never trained here. Its matrices are kept as 8-bit integers, which makes the model file a quarter of
the size; ONNX Runtime turns them back into floats as it loads the file.
"""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, layer_norm, pad, scaled_dot_product_attention

from ..breast.network import SHAPE

SOURCE = "facebook/dinov2-small"
WIDTH, HEADS, PATCH_PIXELS = 384, 6, 14
GRID = (SHAPE[0] // PATCH_PIXELS, SHAPE[1] // PATCH_PIXELS)
SOURCE_GRID = (37, 37)
TAPPED_BLOCKS = (6, 8, 10)  # counted from 1; the last two of its twelve blocks are left out
CHANNELS = WIDTH * len(TAPPED_BLOCKS)


class PackedLinear(nn.Module):
    """A linear layer whose weights are 8-bit integers, with a scale for each output."""

    levels: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("levels", torch.zeros(inputs, outputs, dtype=torch.int8))
        self.register_buffer("scale", torch.ones(outputs))
        self.register_buffer("bias", torch.zeros(outputs))

    def pack(self, weight: Tensor, bias: Tensor) -> None:
        """Take an (output, input) matrix of floats."""
        self.scale = weight.abs().amax(1).clamp(min=1e-12) / 127
        self.levels = (weight.T / self.scale).round().to(torch.int8).contiguous()
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return x @ (self.levels.to(x.dtype) * self.scale) + self.bias


class TransformerBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.query_key_value = PackedLinear(WIDTH, 3 * WIDTH)
        self.attended = PackedLinear(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.fc1 = PackedLinear(WIDTH, 4 * WIDTH)
        self.fc2 = PackedLinear(4 * WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        by_head = self.query_key_value(self.norm1(tokens)).unflatten(2, (3 * HEADS, -1)).transpose(1, 2)
        query, key, value = by_head.chunk(3, dim=1)
        attention = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.attended(attention)
        return tokens + self.fc2(gelu(self.fc1(self.norm2(tokens))))

    def take(self, weights: dict[str, Tensor]) -> None:
        """Take one published block's weights. Its two layer scales go into the layers before them."""
        for norm, name in ((self.norm1, "norm1"), (self.norm2, "norm2")):
            norm.load_state_dict({part: weights[f"{name}.{part}"] for part in ("weight", "bias")})
        names = [f"attention.attention.{name}" for name in ("query", "key", "value")]
        self.query_key_value.pack(
            torch.cat([weights[f"{name}.weight"] for name in names]),
            torch.cat([weights[f"{name}.bias"] for name in names]),
        )
        self.fc1.pack(weights["mlp.fc1.weight"], weights["mlp.fc1.bias"])
        for layer, name, scale in (
            (self.attended, "attention.output.dense", weights["layer_scale1.lambda1"]),
            (self.fc2, "mlp.fc2", weights["layer_scale2.lambda1"]),
        ):
            layer.pack(scale[:, None] * weights[f"{name}.weight"], scale * weights[f"{name}.bias"])


class Encoder(nn.Module):
    """(batch, 1, z, x) standardised grey levels to (batch, channel, *GRID) descriptions of the patches."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, WIDTH, PATCH_PIXELS, PATCH_PIXELS)
        self.positions = nn.Parameter(torch.zeros(1, 1 + GRID[0] * GRID[1], WIDTH))  # the class token first
        self.blocks = nn.ModuleList(TransformerBlock() for _ in range(max(TAPPED_BLOCKS)))
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> Tensor:
        patches = self.patches(image).flatten(2).transpose(1, 2)
        tokens = pad(patches, (0, 0, 1, 0)) + self.positions
        tapped = []
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in TAPPED_BLOCKS:
                tapped.append(layer_norm(tokens[:, 1:], [WIDTH]))
        return torch.cat(tapped, dim=2).transpose(1, 2).unflatten(2, GRID)

    def take_published_weights(self) -> None:
        """They are downloaded once (88 MB)."""
        weights = load_file(hf_hub_download(SOURCE, "model.safetensors"))
        colour = weights["embeddings.patch_embeddings.projection.weight"]
        self.patches.weight.copy_(colour.sum(1, keepdim=True))  # grey is three equal colours
        self.patches.get_parameter("bias").copy_(weights["embeddings.patch_embeddings.projection.bias"])
        positions = weights["embeddings.position_embeddings"]
        class_token = weights["embeddings.cls_token"] + positions[:, :1]
        on_grid = positions[:, 1:].transpose(1, 2).unflatten(2, SOURCE_GRID)
        resampled = interpolate(on_grid, GRID, mode="bicubic").flatten(2).transpose(1, 2)
        self.positions.copy_(torch.cat([class_token, resampled], dim=1))
        for number, block in enumerate(self.blocks):
            assert isinstance(block, TransformerBlock)
            prefix = f"encoder.layer.{number}."
            block.take({name.removeprefix(prefix): value for name, value in weights.items()})
