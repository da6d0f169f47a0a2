"""What every report shares: the page (base.html), the look of figures, and how they are embedded."""

import base64
import functools
import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from ...common.writing import replacing

INK, MUTED, RULE = "#1b2430", "#5b6675", "#d9dee5"
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"  # Okabe and Ito
DPI = 170
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # to find each title's place would take a fifth of the drawing's time
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler('color', {[BLUE, ORANGE, GREEN, RED, PURPLE]})",
    "legend.frameon": False,
    "text.color": INK,
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), MUTED),
}


@contextmanager
def styled_figure(width_in: float, height_in: float) -> Iterator[Figure]:
    """Draw and encode it inside the block, where the style holds. The page is 10 inches wide."""
    with matplotlib.rc_context(STYLE):  # pyright: ignore[reportArgumentType]
        yield Figure((width_in, height_in), DPI, layout="constrained")


def encode(figure: Figure, kind: str = "png") -> bytes:
    """ "png" suits charts and "jpeg" speckle."""
    content = io.BytesIO()
    figure.savefig(
        content, format=kind, pil_kwargs={"quality": 90, "subsampling": 0} if kind == "jpeg" else {}
    )
    return content.getvalue()


def spelt(text: str) -> str:
    """For a figure or a PDF: a letter that the font lacks becomes its code point, so that it is not lost."""
    return "".join(letter if ord(letter) in _letters() else f"[U+{ord(letter):04X}]" for letter in text)


@functools.cache
def _letters() -> set[int]:
    return {ord("\n"), *FT2Font(str(FONTS / "DejaVuSans.ttf")).get_charmap()}


def embed(picture: Figure | bytes, kind: str = "png") -> str:
    """For the `src` of an image."""
    content = picture if isinstance(picture, bytes) else encode(picture, kind)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_page(template: Path, out: Path, **values: Any) -> None:
    """Fill a template that extends "base.html", which needs `title` and `simulated`. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["embed"] = embed
    with replacing(out) as scratch:
        page = environment.get_template(template.name).render(version=version("lesionscope"), **values)
        scratch.write_text(page, "utf-8")
