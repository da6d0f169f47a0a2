"""From folders of labelled images to a scored model file."""

import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...models.breast.frame import resize
from ...models.breast.network import PREPROCESSING, SHAPE, SHIPPED, Segmenter, standardise
from ...models.card import Card
from ...models.training.breast import Example, blend, train
from ...models.training.breast_network import ENCODER
from ...models.training.export import export
from .dataset import Case, Score, read_cases


class Recipe(NamedTuple):
    folders: Sequence[Path]
    start: Path | None  # None for the ImageNet encoder
    steps: int
    learning_rate: float
    hold_out: float
    seed: int
    credit: str = ""
    blend: Path | None = None

    def command(self, output: Path) -> str:
        """With names for paths: a model file gets passed around."""
        start = (
            "--imagenet "
            if not self.start
            else ""
            if self.start == SHIPPED
            else f"--start {self.start.name} "
        )
        return (
            f"lesionscope train-breast {' '.join(folder.resolve().name for folder in self.folders)} "
            f"-o {output.name} {start}--steps {self.steps} --learning-rate {self.learning_rate:g} "
            f"--hold-out {self.hold_out:g} --seed {self.seed}"
            + (f" --blend {self.blend.name}" if self.blend else "")
        )


def _score(segment: Segmenter, cases: Sequence[Case]) -> Score:
    return Score((segment(image), truth) for image, truth in (case.read() for case in cases))


def train_model(recipe: Recipe, output: Path, report: Callable[[str], None]) -> None:
    before = Segmenter(recipe.start) if recipe.start else None
    partner = Segmenter(recipe.blend).network.card if recipe.blend else None
    examples: list[Example] = []
    held: dict[str, list[Case]] = {}
    for folder in recipe.folders:
        name = folder.resolve().name
        for case in read_cases(folder):
            image, mask = case.read()  # held-out ones too, so that a bad file stops the run now
            if case.held_out(recipe.hold_out):
                held.setdefault(name, []).append(case)
            else:
                examples.append(Example.from_scan(image, mask, name, case.group))
    if not any(example.mask.any() for example in examples):
        raise ValueError("no image with a lesion is left to train on: add some, or lower --hold-out")
    report(f"Training on {len(examples)} images; {sum(map(len, held.values()))} are held out")

    # Only the same command on the same pixels resumes a checkpoint.
    command = recipe.command(output)
    key = zlib.crc32(command.encode())
    for example in examples:
        key = zlib.crc32(example.image.tobytes() + example.mask.tobytes(), key)
    checkpoint = output.with_suffix(f".{key:08x}.checkpoint")
    network = train(
        examples,
        recipe.start,
        steps=recipe.steps,
        learning_rate=recipe.learning_rate,
        seed=recipe.seed,
        checkpoint=checkpoint,
    )

    if recipe.blend:
        blend(network, recipe.blend)

    origin = before.network.card if before else None
    sources = ", ".join(dict.fromkeys(example.source for example in examples))
    if recipe.credit:
        sources += f" ({recipe.credit})"
    card = Card(
        name=output.stem,
        task="breast",
        preprocessing=PREPROCESSING,
        shape=SHAPE,
        simulated=origin.simulated if origin else False,
        trained_on=f"{origin.trained_on if origin else ENCODER}; then {len(examples)} images of {sources}",
        command=" && ".join(dict.fromkeys([*(card.command for card in (origin, partner) if card), command])),
    )
    features = standardise(resize(examples[0].image, SHAPE))
    scores: dict[str, float] = {}
    if held:
        with tempfile.TemporaryDirectory() as scratch:
            export(network, features, card, unscored := Path(scratch, "breast.onnx"))
            after = Segmenter(unscored)
        for name, cases in held.items():
            if before:
                report(f"{name}, held out, before: {_score(before, cases)}")
            report(f"{name}, held out, after:  {(score := _score(after, cases))}")
            scores |= {f"{name} held-out {measure}": value for measure, value in score.means().items()}
    export(network, features, msgspec.structs.replace(card, scores=scores), output)
    checkpoint.unlink()
