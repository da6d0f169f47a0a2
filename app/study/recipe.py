"""What can be trained, and for how long. Light enough for `--help` to import."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PAPER_ORDER_NM = (780.0, 775.0, 785.0, 790.0, 720.0)
METHODS = {
    "live": "Live network",
    "paper": "Paper's CNN",
    "qda": "QDA",
    "nn": "Neural network",
    "svm": "SVM",
    "forest": "Random forest",
    "correlation": "Correlation",
    "ratio": "Ratio",
}
NETWORKS = ("live", "paper")
FINE_TUNING_STEPS = 300


def default_pair_nm(offered_nm: Sequence[float]) -> tuple[float, ...]:
    """The paper's pair of wavelengths if it is on offer, or else the first two, or the only one."""
    return PAPER_ORDER_NM[:2] if set(PAPER_ORDER_NM[:2]) <= set(offered_nm) else tuple(offered_nm[:2])


class Setting(NamedTuple):
    """A hyperparameter of a pixel classifier."""

    method: str
    title: str
    chosen: float  # by the paper
    values: tuple[float, ...]  # of its validation sweep


SETTINGS = {
    "nodes": Setting("nn", "hidden nodes", 53, (2, 5, 12, 26, 53, 106)),
    "penalty": Setting("svm", "penalty C", 16.0, (0.25, 1, 4, 16, 64, 256)),
    "trees": Setting("forest", "trees", 50, (2, 10, 25, 50, 100)),
    "leaf": Setting("forest", "least pixels in a leaf", 1000, (100, 300, 1000, 5000)),
}


class Budget(NamedTuple):
    """How long one network trains, and on what batches."""

    steps: int | None  # None for the paper's 200 epochs
    batch: int
    crop: tuple[int, int] | None = None  # (z, x) in the live network's cells, or in pixels; None for all

    def __str__(self) -> str:
        length = f"{self.steps} steps" if self.steps else f"{PAPER_EPOCHS} epochs"
        return f"{length} on batches of {self.batch} {'crops' if self.crop else 'whole images'}"


class Preset(NamedTuple):
    """How much training each method gets."""

    live: Budget
    paper: Budget
    nn_epochs: int
    svm_pixels: int | None
    other_pixels: int | None = None  # for the neural network and the forest

    def __str__(self) -> str:
        return (
            f"live network {self.live}; paper's CNN {self.paper}; neural network up to "
            f"{self.nn_epochs} epochs; SVM on {self.svm_pixels or 'all'} pixels; "
            f"neural network and forest on {self.other_pixels or 'all'}"
        )


PAPER_EPOCHS = 200
PRESETS = {
    "quick": Preset(Budget(400, 16, (48, 64)), Budget(300, 8, (64, 144)), 20, 1500, 15_000),
    "standard": Preset(Budget(5000, 16, (48, 64)), Budget(2000, 8, (64, 144)), 200, 20_000),
    "paper": Preset(Budget(5000, 16, (48, 64)), Budget(None, 8), 200, None),
    "gpu": Preset(Budget(20_000, 128, (56, 128)), Budget(12_000, 24), 200, 20_000),
}


class ModelRecipe(NamedTuple):
    """One model to be trained."""

    method: str
    wavelengths_nm: tuple[float, ...]  # empty for a live network on random simulated ones
    preset: str = "standard"
    steps: int | None = None  # in place of the preset's
    start: Path | None = None  # a network to fine-tune
    seed: int = 0
    settings: dict[str, float] = {}  # noqa: RUF012 - in place of the paper's, for a pixel classifier

    @property
    def budget(self) -> Budget:
        """The preset's budget for this network, with the steps that are really to be taken."""
        preset = PRESETS[self.preset]
        budget = preset.live if self.method == "live" else preset.paper
        usual_steps = FINE_TUNING_STEPS if self.start else budget.steps
        return budget._replace(steps=self.steps or usual_steps)
