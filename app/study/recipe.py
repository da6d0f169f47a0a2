"""What can be trained, and for how long. Light enough for `--help` to import."""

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


class Setting(NamedTuple):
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


class Preset(NamedTuple):
    live_steps: int
    paper_steps: int | None  # None for the paper's 200 epochs on whole images
    nn_epochs: int
    svm_pixels: int | None
    other_pixels: int | None = None  # for the neural network and the forest

    def __str__(self) -> str:
        paper = f"{self.paper_steps} steps on crops" if self.paper_steps else "200 epochs on whole images"
        return (
            f"live network {self.live_steps} steps; paper's CNN {paper}; neural network up to "
            f"{self.nn_epochs} epochs; SVM on {self.svm_pixels or 'all'} pixels; "
            f"neural network and forest on {self.other_pixels or 'all'}"
        )


PAPER_EPOCHS = 200
PRESETS = {
    "quick": Preset(400, 300, 20, 1500, 15_000),
    "standard": Preset(5000, 2000, 200, 20_000),
    "paper": Preset(5000, None, 200, None),
}


class Recipe(NamedTuple):
    method: str
    wavelengths_nm: tuple[float, ...]
    preset: str = "standard"
    steps: int | None = None  # in place of the preset's
    start: Path | None = None  # a network to fine-tune
    seed: int = 0
    settings: dict[str, float] = {}  # noqa: RUF012 - in place of the paper's, for a pixel classifier
