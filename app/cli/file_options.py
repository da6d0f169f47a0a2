"""The options of the commands that read other people's files."""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .options import add_overwrite_option, between, numbers, sound_speed, wavelength_list

if TYPE_CHECKING:
    from ..formats.readers.planning import Beamforming
    from ..formats.readers.source import Hints, Notes

FILES = "IPASC HDF5, a saved Verasonics workspace, channel data (.mat, .npy, .npz) or images (TIFF, NumPy)"
length = between(float, 0.1, 500, "mm")


def _or_word(word: str, meaning: object, parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def either(text: str) -> Any:
        return meaning if text == word else parse(text)

    either.__name__ = parse.__name__
    return either


def _span(item: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    def pair(text: str) -> tuple[Any, ...]:
        values = numbers(item)(text)
        if len(values) != 2 or values[0] > values[1]:
            raise argparse.ArgumentTypeError(f"{text} is not two numbers, the lower first")
        return values

    return pair


def add_file_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help=FILES)
    add = parser.add_argument_group("what the file does not say (these win over the file)").add_argument

    def real(option: str, low: float, high: float, unit: str, text: str) -> None:
        add(option, type=between(float, low, high, unit), metavar=unit.upper(), help=text)

    speed = _or_word("auto", "auto", sound_speed)
    add("--sound-speed", type=speed, metavar="M_PER_S", help='or "auto", to find the sharpest image')
    add(
        "--wavelengths",
        dest="wavelengths_nm",
        type=wavelength_list,
        metavar="NM,NM",
        help="in the data's order",
    )
    add("--energies", type=Path, metavar="TABLE", help="pulse energies by wavelength, frame or shot")
    add("--mode", choices=("photoacoustic", "echo"), help="echo is from plane waves")
    text = "of steered plane waves, in the data's order; write a first minus sign as --angles-deg=-9,0,9"
    add("--angles-deg", type=numbers(between(float, -89, 89, "degrees")), metavar="A,B,C", help=text)
    real("--rate-mhz", 0.1, 10_000, "MHz", "sampling rate")
    real("--pitch-mm", 0.01, 50, "mm", "element spacing")
    real("--radius-mm", -1000, 1000, "mm", "with --pitch-mm: positive if convex, negative if concave")
    real("--centre-mhz", 0.05, 500, "MHz", "the probe's centre frequency; band-pass sampled data needs it")
    real("--first-sample-us", -1000, 1000, "us", "time of the first sample")
    real("--lens-delay-us", 0, 20, "us", "one way")
    real("--pixel-mm", 0.001, 10, "mm", "the array holds ready images, with pixels of this size")
    add("--variable", metavar="NAME", help="which array of a .mat or .npz file, such as RF or scan.RF")
    add("--geometry", metavar="NAME", help="which struct of a .mat file describes it")
    add("--signed", choices=("envelope", "clip"), help="for ready images that have negative values")
    axes = "in stored order, from: time, element, bank, z, x, wavelength, angle, frame"
    add("--axes", type=lambda text: tuple(text.replace(" ", "").split(",")), metavar="A,B,C", help=axes)
    add("--buffer", type=between(int, 1, 1000), metavar="N", help="which cell of RcvData")


def add_imaging_options(parser: argparse.ArgumentParser) -> Callable[..., argparse.Action]:
    """Returns the function that adds a further option to their group."""
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="writes OUT.png and OUT.npz"
    )
    add_overwrite_option(parser, "an earlier result")
    add = parser.add_argument_group("imaging").add_argument
    add("--band-mhz", type=_span(between(float, 0.01, 1000, "MHz")), metavar="LOW,HIGH", help="pass band")
    text = "0 is the full aperture; default: 1, or 0 if curved"
    add("--f-number", type=between(float, 0, 10), metavar="F", help=text)
    delay = _or_word("auto", "auto", between(float, -50, 50, "us"))
    text = 'lag of the pulse, or "auto" on a point target'
    add("--time-zero", dest="time_zero_us", type=delay, metavar="US", help=text)
    add("--target-depth-mm", type=length, metavar="MM", help="of that target, if known")
    channels = _or_word("none", (), numbers(between(int, 0, 4095)))
    text = 'channels from 0, or "none"; default: the faulty ones'
    add("--mask", dest="masked", type=channels, metavar="N,N", help=text)
    text = "average these, from 1, at each wavelength and pose; default: the last ones that agree"
    add("--frames", type=_span(between(int, 1, 10**6)), metavar="FIRST,LAST", help=text)
    return add


def _given(kind: type, args: argparse.Namespace) -> dict[str, Any]:
    values = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(kind)}
    return {name: value for name, value in values.items() if value is not None}


def hints_from(args: argparse.Namespace) -> "Hints":
    from ..formats.readers.source import Hints

    return Hints(
        **_given(Hints, args), sound_speed_m_per_s=None if args.sound_speed == "auto" else args.sound_speed
    )


def imaging_from(args: argparse.Namespace) -> "Beamforming":
    from ..formats.readers.planning import Beamforming

    if args.target_depth_mm and args.time_zero_us != "auto":
        raise ValueError("--target-depth-mm goes with --time-zero auto")
    return Beamforming(**_given(Beamforming, args), autofocus=args.sound_speed == "auto")


def print_outcome(notes: "Notes", paths: list[Path]) -> None:
    for text in notes.assumed:
        print(f"Assumed: {text}")
    more = len(paths) // 2 - 1
    others = f", and the same for {more} more pose(s), up to {paths[-1].name}" if more else ""
    print(f"Wrote {paths[0]} and {paths[1]}{others}")
