"""Run a benchmark's blocks side by side. Much of their time is spent in Python, so each has a process."""

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from ...models.threads import THREADS

Result = TypeVar("Result")


def block_seeds(count: int, seed: int) -> list[int]:
    return np.random.default_rng(seed).integers(2**32, size=count).tolist()


def for_each_block(run: Callable[[int], Result], seeds: Sequence[int], description: str) -> list[Result]:
    """What `run` gives for each seed, in order, with a progress bar at a terminal."""
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)  # leaving the pool ends its processes
    with multiprocessing.get_context("spawn").Pool(
        min(THREADS, len(seeds)), signal.signal, ignore_ctrl_c
    ) as pool:
        return list(tqdm(pool.imap(run, seeds), description, len(seeds), unit="block", disable=None))
