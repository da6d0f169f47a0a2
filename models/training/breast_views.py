"""Labelled scans, and the views of them that the patch encoder describes once for all later training."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from ..breast.frame import Grey, Mask, find_scan, resize
from ..breast.network import SHAPE, standardise
from .breast_augment import augment, without_lesion
from .breast_encoder import Encoder
from .loop import DEVICE

STORED_SHAPE = (256, 256)
SAME_PATIENT_EXPONENT = -0.3  # many images of one patient are worth less than as many patients


class Example(NamedTuple):
    """A scan without its frame and its true mask, both of STORED_SHAPE."""

    image: Grey
    mask: Mask
    source: str  # the data set
    group: str

    @property
    def patient(self) -> tuple[str, str]:
        return self.source, self.group

    @classmethod
    def from_scan(cls, image: Grey, mask: Mask, source: str, group: str) -> "Example":
        box = find_scan(image)
        small_mask = resize(mask[box].astype(np.float32), STORED_SHAPE) > 0.5
        return cls(resize(image[box], STORED_SHAPE), small_mask, source, group)


class TrainingView(NamedTuple):
    """One look at an example, in half precision: about 0.8 MB."""

    example: Example
    plain: bool  # as the scanner made it, not augmented
    image: Tensor  # (1, z, x), standardised
    target: Tensor  # (z, x), from 0 to 1
    has_lesion: bool
    patches: Tensor  # (channel, *GRID), from the encoder


def chances(examples: Sequence[Example]) -> NDArray[np.float64]:
    """How often each example is drawn; they add up to 1."""
    counts = Counter(example.patient for example in examples)
    weights = np.array([counts[example.patient] ** SAME_PATIENT_EXPONENT for example in examples])
    return weights / weights.sum()


def has_fast_bfloat16() -> bool:
    """Where the hardware lacks it, bfloat16 is emulated, and many times slower than float32."""
    if DEVICE.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _looks(example: Example, count: int, seed: int) -> Iterator[tuple[NDArray, NDArray]]:
    """(features, target) of the plain view, then of `count` augmented ones; fewer for normal tissue."""
    image, mask = example.image, example.mask
    random = np.random.default_rng([seed, zlib.crc32(image.tobytes())])
    yield standardise(resize(image, SHAPE)), resize(mask.astype(np.float32), SHAPE)
    for _ in range(count if mask.any() else count // 2):
        yield augment(image, mask, random)
    if mask.any() and (normal := without_lesion(image, mask)) is not None:
        for _ in range(count // 3):
            yield augment(normal, np.zeros_like(mask), random)


def describe(encoder: Encoder, examples: Sequence[Example], count: int, seed: int) -> list[TrainingView]:
    """Run the encoder on about `count` views of each example."""
    views = []
    encoder.to(DEVICE)
    for example in tqdm(examples, "Describing", unit="image", mininterval=2):
        looks = list(_looks(example, count, seed))
        images = torch.from_numpy(np.stack([features for features, _ in looks]))
        with torch.no_grad(), torch.autocast(DEVICE.type, torch.bfloat16, enabled=has_fast_bfloat16()):
            described = encoder(images.to(DEVICE)).half().cpu()
        for number, (_, target) in enumerate(looks):
            views.append(
                TrainingView(
                    example,
                    plain=number == 0,
                    image=images[number].half(),
                    target=torch.from_numpy(target).half(),
                    has_lesion=bool(target.max() > 0.5),
                    patches=described[number],
                )
            )
    encoder.cpu()
    return views
