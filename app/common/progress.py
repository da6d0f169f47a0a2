"""A progress bar, shown only on a terminal."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Sequence[Item], unit: str) -> Iterable[Item]:
    return tqdm(items, unit=f" {unit}", disable=None, leave=False)
