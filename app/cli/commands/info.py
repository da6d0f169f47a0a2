"""`lesionscope info`: say what a file holds, what would be assumed, and what is missing."""

import argparse
import math
from typing import TYPE_CHECKING

from ..file_options import add_file_options, hints_from
from ..options import Subparsers

if TYPE_CHECKING:
    from ...formats.readers.source import Source


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "info",
        help="say what was understood of a data file, and what is missing",
        description="Describe a file as reconstruct and segment would read it with the same options.",
        usage="%(prog)s FILE [options]",
    )
    add_file_options(parser)
    parser.add_argument(
        "--quick", action="store_true", help="read only the description, and none of the data"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ...formats.readers.opening import open_file
    from ...formats.readers.source import IncompleteError

    try:
        with open_file(args.file, hints_from(args)) as source:
            notes = source.notes
            try:
                _rehearse(source, quick=args.quick)
            except ValueError as error:
                notes.missing.append(f"reconstruct would refuse it: {error}")
            if math.isnan(source.wavelengths_nm[0]) and not source.holds_echoes:
                notes.missing.append("the wavelengths, which segment and --unmix need (--wavelengths)")
    except IncompleteError as error:
        notes = error.notes
    understood = [f"{name:<18} {text}" for name, text in notes.understood.items()]
    for heading, lines in (
        ("Understood", understood),
        ("Assumed", notes.assumed),
        ("Missing", notes.missing),
    ):
        print(f"{heading}:", *(lines or ["nothing"]), sep="\n  ")


def _rehearse(source: "Source", *, quick: bool) -> None:
    """Do what `reconstruct` would, so that the notes and any refusal are the same."""
    from ...formats.readers.geometry import ChannelLayout
    from ...formats.readers.planning import Beamforming, plan
    from ...formats.readers.reconstruction import note_averaging, reconstruct

    if isinstance(source.layout, ChannelLayout):
        grid, _ = plan(source.layout, Beamforming(), source.notes)
        size = f"{grid.columns} x {grid.rows} pixels of {grid.pixel_mm:.3g} mm"
        source.notes.understood["default image"] = f"{size}, z {grid.z_mm[0]:.1f} to {grid.z_mm[-1]:.1f} mm"
    if quick:
        note_averaging(source)
        source.notes.assume("its data can be imaged, as --quick reads none")
        return
    for _ in reconstruct(source):
        pass
