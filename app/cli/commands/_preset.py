"""The option that `init`, `sim` and `demo` share."""

import argparse

from ...control.presets import DEFAULT_PRESET, PRESETS


def add_preset_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--preset",
        choices=tuple(PRESETS),
        default=DEFAULT_PRESET,
        help="paper (default): an L7-4 at 20 Hz; l11-5v: 10 Hz, with a 1.1 MHz focus 35 mm away; "
        "l22-14v: a small, high-frequency field",
    )
