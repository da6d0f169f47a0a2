"""What train, select, report and score share."""

import argparse

from ...common.extras import require_extra
from .. import options


def wavelengths(text: str) -> tuple[float, ...]:
    """An argument type; `all` is the empty tuple."""
    listed = () if text == "all" else options.wavelength_list(text)
    if len(set(listed)) < len(listed):
        raise argparse.ArgumentTypeError("give the wavelengths, each listed once")
    return listed


def add_family(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--family",
        choices=("usual", "shifted"),
        default="usual",
        help="shifted blocks lie outside the training range of the paper's CNN",
    )


def require_training() -> None:
    require_extra("train", "torch", "onnx", "onnxscript", "safetensors", "sklearn", "skl2onnx")
