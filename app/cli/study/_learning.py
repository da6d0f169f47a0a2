"""What train, select, report and score share."""

import argparse
from pathlib import Path

from ...common.extras import require_extra
from .. import options


def wavelengths(text: str) -> tuple[float, ...]:
    """An argument type; `all` is the empty tuple."""
    listed = () if text == "all" else options.wavelength_list(text)
    if len(listed) == 1 or len(set(listed)) < len(listed):
        raise argparse.ArgumentTypeError("a spectrum needs two or more wavelengths, each listed once")
    return listed


def add_family(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--family",
        choices=("usual", "shifted"),
        default="usual",
        help="shifted blocks lie outside the shipped models' training range",
    )


def require_training() -> None:
    require_extra("train", "torch", "onnx", "onnxscript", "safetensors", "sklearn", "skl2onnx")


def check_output(path: Path, overwrite: bool) -> None:
    """Before the long work, not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: name a file in a folder that exists")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists: choose another name, or pass --overwrite")
