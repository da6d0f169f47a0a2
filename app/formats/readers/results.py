"""Write each pose's arrays and figure: all of them, or none."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.writing import replacing_set
from ...imaging.records import THRESHOLD, Thermometry
from ...imaging.unmixing import unmix
from ...recording.shading import decibels
from .figure import GREY, HEAT, FigurePanel, draw
from .reconstruction import Images
from .segmentation import Segmentation
from .source import Source

FORMAT_VERSION = 1
MAX_PANELS = 6
RANGE_DB = 40
LEAST_SHOWN_PERCENT = 10.0  # at the top of the colour bar, so that noise alone stays dark


class PoseResult(NamedTuple):
    images: Images
    panels: list[FigurePanel]
    arrays: dict[str, Any]
    remark: str = ""


def image_result(images: Images, *, echo: bool = False, unmixed: bool = False) -> PoseResult:
    count = len(images.image)
    shown = np.linspace(0, count - 1, min(count, MAX_PANELS // (1 + unmixed))).round().astype(int)
    peak, panels = images.image.max(), []
    for index in shown:
        nm = images.wavelengths_nm[index]
        title = "B-mode" if echo else f"Photoacoustic image {index + 1}" if math.isnan(nm) else f"{nm:g} nm"
        panels.append(_decibels(title, images.image[index], peak, GREY if echo else HEAT))
    remark = f"{len(shown)} of {count} wavelengths shown" if len(shown) < count else ""
    if not unmixed:
        return PoseResult(images, panels, {}, remark)
    amounts = unmix(images.image, images.wavelengths_nm)
    stack = np.stack(list(amounts.values()))
    panels += [
        FigurePanel(name, each / (stack.max() or 1), (0, 1), "relative") for name, each in amounts.items()
    ]
    remark = "; ".join(filter(None, [remark, "unmixed with no fluence correction"]))
    return PoseResult(images, panels, {"unmixed": stack, "chromophores": list(amounts)}, remark)


def lesion_result(found: Segmentation) -> PoseResult:
    images, card, views = found.images, found.card, found.views
    blind = views.on_pixels(views.blind, images.grid)
    arrays: dict[str, Any] = {"blind": blind, "referenced": found.referenced}
    picture = _decibels(f"{images.wavelengths_nm[0]:g} nm", images.image[0], images.image[0].max(), GREY)
    panels = [picture._replace(hatched=blind)]
    remarks = ["hatched: too little signal to judge"]
    mask = None
    if card and found.probability is not None:
        mask = found.probability > THRESHOLD
        title = f"{picture.title}, with the outline: {found.area_mm2:.2f} sq mm"
        panels = [
            picture._replace(title=title, outlined=mask, hatched=blind),
            FigurePanel("Lesion probability", found.probability, (0, 1), "", hatched=blind),
        ]
        arrays |= {"probability": found.probability, "mask": mask, "area_mm2": found.area_mm2}
        arrays |= {"model": card.name, "model_trained_on_simulation": card.simulated}
        arrays["depth_mm"] = np.array([each.depth_mm for each in found.lesions])
        arrays["depth_is_at_least"] = np.array([each.at_least for each in found.lesions], bool)
        remarks.insert(0, f"model {card.name}" + (", TRAINED ON SIMULATION" if card.simulated else ""))
    if views.spectral_change_percent is not None:
        change = arrays["spectral_change_percent"] = views.on_pixels(
            views.spectral_change_percent, images.grid
        )
        most = max(float(np.quantile(np.nan_to_num(change), 0.998)), LEAST_SHOWN_PERCENT)
        panels.append(
            FigurePanel(
                "Change of spectrum", np.nan_to_num(change), (0, most), "%", outlined=mask, hatched=blind
            )
        )
    if views.temperature_rise_c is not None:
        rise_c = arrays["temperature_rise_c"] = views.on_pixels(views.temperature_rise_c, images.grid)
        title = "Brightening as heat: untrue in a lesion, or over 50 C"
        limits = (0, Thermometry().most_rise_c)
        panels.append(
            FigurePanel(title, np.nan_to_num(rise_c), limits, "rise, C", outlined=mask, hatched=blind)
        )
    return PoseResult(images, panels, arrays, "; ".join(remarks))


def _decibels(title: str, image: NDArray, peak: float, colours: str) -> FigurePanel:
    return FigurePanel(title, decibels(image, peak or 1), (-RANGE_DB, 0), "dB", colours)


def write_results(
    results: Iterable[PoseResult],
    source: Source,
    out: Path,
    *,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
) -> list[Path]:
    """OUT.npz and OUT.png for the first pose, OUT-pose2.npz and so on for the others.

    Neither the source nor any of the other `inputs` is ever replaced.
    """
    if out.name in ("", "..") or out.is_dir():
        raise ValueError(f"{out} is a folder: name the output files, as in {out / 'result'}")
    stem = out.stem if out.suffix.lower() in (".npz", ".png") else out.name
    poses = len(source.scenes)
    stems = [stem, *(f"{stem}-pose{number}" for number in range(2, poses + 1))]
    paths = [out.with_name(name + suffix) for name in stems for suffix in (".npz", ".png")]
    names = rf"{re.escape(stem)}(-pose\d+)?\.(npz|png)"
    for path in out.parent.glob("*"):
        if (
            re.fullmatch(names, path.name)
            and path.exists()
            and any(map(path.samefile, [source.path, *inputs]))
        ):
            raise ValueError(f"{path} is the input: choose another -o")
    with replacing_set(out.parent, names, overwrite=overwrite) as scratch_for:
        scratch = [scratch_for(path) for path in paths]
        for number, result in enumerate(results):
            images, focusing = result.images, result.images.focusing
            arrays: dict[str, Any] = {
                "format_version": FORMAT_VERSION,
                "image": images.image,
                "x_mm": images.grid.x_mm,
                "z_mm": images.grid.z_mm,
                "wavelengths_nm": images.wavelengths_nm,
                "pose": images.pose,
                "poses": poses,
                "stage_mm": images.stage_mm,
                "frames_averaged": images.averaged,
                "simulated": images.simulated,
                "assumed": np.array(source.notes.assumed, str),
            }
            facts = ["SIMULATED DATA"] * images.simulated
            if poses > 1:
                place = f" at ({', '.join(f'{mm:g}' for mm in images.pose[:3])}) mm" * bool(images.pose)
                facts.append(f"pose {number + 1} of {poses}{place}")
            facts += [f"mean of {images.averaged} frames"] * (images.averaged > 1)
            if focusing and focusing.band_mhz:
                kept = ("sound_speed_m_per_s", "time_zero_us", "band_mhz", "f_number")
                arrays |= {name: getattr(focusing, name) for name in kept}
                arrays["masked_channels"] = np.array(images.masked, int)
                arrays["coherence"] = images.coherence
                facts += ["coherence-weighted"] * images.coherence
                low, high = focusing.band_mhz
                facts += [f"{focusing.sound_speed_m_per_s:.0f} m/s", f"{low:.3g} to {high:.3g} MHz"]
            np.savez(scratch[2 * number], **arrays, **result.arrays)
            figure = draw(
                result.panels, images.grid, source.path.name, "; ".join(filter(None, [*facts, result.remark]))
            )
            figure.save(scratch[2 * number + 1], compress_level=1)
    return paths
