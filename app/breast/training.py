"""From folders of labelled images to a scored model file."""

import shutil
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...models.breast.frame import resize
from ...models.breast.network import PREPROCESSING, SHAPE, SHIPPED, BreastSegmenter, standardise
from ...models.card import Card
from ...models.training import breast_convnext, breast_encoder
from ...models.training.breast import train
from ...models.training.breast_layers import halve_storage
from ...models.training.breast_network import blend
from ...models.training.breast_parts import Schedule
from ...models.training.breast_views import Example
from ...models.training.export import export, with_card
from ..common.writing import replacing
from .dataset import Case, Score, read_sets
from .outlining import Outliner

Report = Callable[[str], None]


class Recipe(NamedTuple):
    folders: Sequence[Path]
    start: Path | None  # None for the published encoders
    steps: int
    learning_rate: float
    hold_out: float
    seed: int
    credit: str = ""
    blend: Path | None = None

    def command(self, output: Path) -> str:
        """The command that makes this model, with names for paths: a model file gets passed around."""
        words = ["lesionscope train-breast", *(folder.resolve().name for folder in self.folders)]
        words.append(f"-o {output.name}")
        if self.start is None:
            words.append("--imagenet")
        elif self.start != SHIPPED:
            words.append(f"--start {self.start.name}")
        words.append(f"--steps {self.steps} --learning-rate {self.learning_rate:g}")
        words.append(f"--hold-out {self.hold_out:g} --seed {self.seed}")
        if self.blend:
            words.append(f"--blend {self.blend.name}")
        return " ".join(words)


def train_model(recipe: Recipe, output: Path, report: Report) -> None:
    """Train, score on the held-out groups, and write the model with its card."""
    examples, held_out = _read(recipe)
    card = _card(recipe, examples, output)
    report(f"Training on {len(examples)} images; {sum(map(len, held_out.values()))} are held out")
    checkpoints = _checkpoint_folder(recipe, examples, output)
    checkpoints.mkdir(exist_ok=True)
    schedule = Schedule(recipe.steps, recipe.learning_rate, recipe.seed, checkpoints)
    network, validated = train(examples, recipe.start, schedule)
    if recipe.blend:
        blend(network, recipe.blend)
    halve_storage(network)
    scores = {f"cross-validated {measure}": value for measure, value in validated.items()}
    if not validated:
        report("There are too few normal images to set the threshold for a lesion, so it stays as it was")
    with tempfile.TemporaryDirectory() as folder:
        unscored = Path(folder, "breast.onnx")
        export(network, standardise(resize(examples[0].image, SHAPE)), card, unscored)
        for name, cases in held_out.items():
            if recipe.start:
                report(f"{name}, held out, before: {_score(recipe.start, cases)}")
            score = _score(unscored, cases)
            report(f"{name}, held out, after:  {score}")
            scores |= {f"{name} held-out {measure}": value for measure, value in score.means().items()}
        with replacing(output) as scratch:
            scratch.write_bytes(
                with_card(unscored.read_bytes(), msgspec.structs.replace(card, scores=scores))
            )
    shutil.rmtree(checkpoints)


def _read(recipe: Recipe) -> tuple[list[Example], dict[str, list[Case]]]:
    """An example for each pane to train on, and each data set's held-out cases."""
    examples = []
    held_out: dict[str, list[Case]] = {}
    for folder, cases in read_sets(recipe.folders).items():
        name = folder.resolve().name
        for case in cases:
            scan, mask = case.read()  # held-out ones too, so that a bad file stops the run now
            if case.held_out(recipe.hold_out):
                held_out.setdefault(name, []).append(case)
                continue
            for pane in scan.panes:
                examples.append(Example.from_scan(scan.image[pane.box], mask[pane.box], name, case.group))
    if not any(example.mask.any() for example in examples):
        raise ValueError("no image with a lesion is left to train on: add some, or lower --hold-out")
    return examples, held_out


def _card(recipe: Recipe, examples: Sequence[Example], output: Path) -> Card:
    """Without scores. It tells of the models that this one starts from, too."""
    earlier = [BreastSegmenter(path).network.card for path in (recipe.start, recipe.blend) if path]
    origin = (
        earlier[0].trained_on if recipe.start else f"{breast_convnext.SOURCE} and {breast_encoder.SOURCE}"
    )
    sources = ", ".join(dict.fromkeys(example.source for example in examples))
    if recipe.credit:
        sources += f" ({recipe.credit})"
    commands = [*(card.command for card in earlier), recipe.command(output)]
    return Card(
        name=output.stem,
        task="breast",
        preprocessing=PREPROCESSING,
        shape=SHAPE,
        simulated=any(card.simulated for card in earlier),
        trained_on=f"{origin}; then {len(examples)} images of {sources}",
        command=" && ".join(dict.fromkeys(commands)),
    )


def _checkpoint_folder(recipe: Recipe, examples: Sequence[Example], output: Path) -> Path:
    """Its name lets only the same command, on the same pixels and groups, resume."""
    key = zlib.crc32(recipe.command(output).encode())
    for example in examples:
        key = zlib.crc32(example.image.tobytes() + example.mask.tobytes() + example.group.encode(), key)
    return output.with_suffix(f".{key:08x}.checkpoints")


def _score(model: Path, cases: Sequence[Case]) -> Score:
    outliner = Outliner(model)
    return Score((outliner.outline(scan).mask, truth) for scan, truth in (case.read() for case in cases))
