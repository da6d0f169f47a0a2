"""The validation sweeps of Wu et al., Figure 4: vary one setting, and score on blocks kept from training."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...models.metrics import dice
from ...models.pixels import normalised
from ...models.training.pixel_models import probability
from ..imaging.records import THRESHOLD
from .recipe import SETTINGS, ModelRecipe
from .samples import BalancedPixels, split
from .train import fit_pixels


class SettingSweep(NamedTuple):
    setting: str
    f1: list[float]  # for each of the setting's values
    depths: list[int]  # of a forest's deepest tree


def sweeps(recipe: ModelRecipe, pixels: BalancedPixels) -> Iterator[SettingSweep]:
    """A sweep of each setting that the recipe's method has."""
    fitted_blocks, checked_blocks = split(np.unique(pixels.block).tolist(), recipe.seed)
    fitted = pixels.of(fitted_blocks)
    checked = pixels.of(checked_blocks)
    spectra = normalised(fitted.spectra)
    images = [checked.image == each for each in np.unique(checked.image)]
    for name, setting in SETTINGS.items():
        if setting.method == recipe.method:
            sweep = SettingSweep(name, [], [])
            for value in setting.values:
                varied = recipe._replace(settings=recipe.settings | {name: value})
                model = fit_pixels(varied, spectra, fitted.ablated)
                found = probability(model, normalised(checked.spectra)) > THRESHOLD
                sweep.f1.append(float(np.mean([dice(found[each], checked.ablated[each]) for each in images])))
                if recipe.method == "forest":
                    sweep.depths.append(max(tree.get_depth() for tree in model.estimators_))
            yield sweep
