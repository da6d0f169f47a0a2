"""The one training loop: Adam, progress, checkpoints and resuming."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from tqdm import tqdm

CHECKPOINT_EVERY_S = 30.0
WARM_UP_SHARE = 0.03
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

Batches = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray] | tuple[Tensor, Tensor]]
Loss = Callable[[Tensor, Tensor], Tensor]


def fit(
    network: nn.Module,
    batches: Batches,
    loss: Loss,
    *,
    steps: int,
    learning_rate: float,
    seed: int = 0,
    checkpoint: Path | None = None,
    halve: bool = False,
) -> None:
    """Train in place on (input, target) batches, resuming from `checkpoint` if it exists.

    Each step's batch has its own seed, so a resumed run equals an unbroken one. A GPU works in 16 bits if it
    can, and with `halve` so does a processor that has instructions for it.
    """
    gpu = DEVICE.type == "cuda"
    if gpu:
        in_16_bits = torch.cuda.is_bf16_supported(False)
    else:
        in_16_bits = halve and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    torch.backends.cudnn.benchmark = True
    network.to(DEVICE, memory_format=torch.channels_last).train()  # pyright: ignore[reportCallIssue]
    optimiser = torch.optim.Adam(
        [p for p in network.parameters() if p.requires_grad], learning_rate, fused=gpu
    )
    start = _restore(checkpoint, network, optimiser) if checkpoint and checkpoint.exists() else 0
    saved_at, mean_loss = time.monotonic(), None
    with tqdm(range(start, steps), "Training", steps, initial=start, unit="step", mininterval=2) as progress:
        for step in progress:
            warm_up = min(1.0, (step + 1) / (WARM_UP_SHARE * steps))
            for group in optimiser.param_groups:
                group["lr"] = learning_rate * warm_up * (1 + math.cos(math.pi * step / steps)) / 2
            inputs, targets = (
                torch.as_tensor(a, device=DEVICE) for a in batches(np.random.default_rng([seed, step]))
            )
            with torch.autocast(DEVICE.type, torch.bfloat16, enabled=in_16_bits):
                logits = network(inputs.contiguous(memory_format=torch.channels_last))
            value = loss(logits.float(), targets)
            optimiser.zero_grad()
            value.backward()
            optimiser.step()
            mean_loss = value.detach() if mean_loss is None else mean_loss.lerp(value.detach(), 0.02)
            if step % 20 == 0:  # reading it waits for the GPU
                progress.set_postfix(loss=f"{mean_loss:.4f}", refresh=False)
            if checkpoint and (time.monotonic() - saved_at > CHECKPOINT_EVERY_S or step + 1 == steps):
                _save(checkpoint, network, optimiser, step + 1)
                saved_at = time.monotonic()
    network.cpu().eval()


def _save(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, step: int) -> None:
    tensors = {"version": torch.tensor(1), "step": torch.tensor(step)}
    tensors |= {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"adam/{index}/{name}": value for name, value in state.items()}
    with (scratch := path.with_suffix(".partial")).open("wb") as file:
        file.write(save({name: value.contiguous() for name, value in tensors.items()}))
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)


def _restore(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    try:
        tensors = load(path.read_bytes())
    except SafetensorError as error:
        raise ValueError(f"the checkpoint {path} is damaged: delete it to start again") from error
    weights, adam = {}, optimiser.state_dict()
    for key, value in tensors.items():
        match key.split("/"):
            case ["network", name]:
                weights[name] = value
            case ["adam", index, name]:
                adam["state"].setdefault(int(index), {})[name] = value
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"{path} is the checkpoint of another network") from error
    optimiser.load_state_dict(adam)
    return int(tensors["step"])
