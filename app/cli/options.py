"""Argument types and helpers that the commands share."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ...models.catalogue import STARTING_PAIR_NM, listed

if TYPE_CHECKING:
    from ..pipeline.remote.messages import GatewaySettings
    from ..pipeline.session import Extras

LOOPBACK, IGTL_PORT = "127.0.0.1", 18944
Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Number = TypeVar("Number", int, float)


def between(kind: type[Number], low: float, high: float, unit: str = "") -> Callable[[str], Number]:
    """An argument type for a finite number in a closed range."""

    def parse(text: str) -> Number:
        value = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is outside {low:g} to {high:g} {unit}".rstrip())
        return value

    parse.__name__ = "whole number" if kind is int else "number"
    return parse


def numbers(item: Callable[[str], Number]) -> Callable[[str], tuple[Number, ...]]:
    """An argument type for a comma-separated list."""

    def parse(text: str) -> tuple[Number, ...]:
        return tuple(item(part) for part in text.split(","))

    parse.__name__ = "comma-separated list"
    return parse


def address(text: str) -> tuple[str, int]:
    """An argument type for [HOST:]PORT. With no host, it is this computer alone."""
    match = re.fullmatch(r"(?:([\w-]{1,63}(?:\.[\w-]{1,63})*):)?(\d{1,5})", text, re.ASCII)
    if not match or not 0 < int(match[2]) < 65536:
        raise argparse.ArgumentTypeError(f"{text} is not a name or IPv4 address and a port, as HOST:PORT")
    return match[1] or LOOPBACK, int(match[2])


def wavelength_list(text: str) -> tuple[float, ...]:
    if ":" not in text:
        return numbers(between(float, 100, 20_000, "nm"))(text)
    first, last, step = map(float, text.split(":"))
    if not (100 <= first <= last <= 20_000 and step > 0 and (last - first) / step < 1000):
        raise argparse.ArgumentTypeError(f"{text} is not FIRST:LAST:STEP in nm, with 1000 steps at most")
    return tuple(round(first + step * index, 2) for index in range(int((last - first) / step + 1e-6) + 1))


wavelength_list.__name__ = "NM,NM or FIRST:LAST:STEP"


seed = between(int, 0, 2**32 - 1)
sound_speed = between(float, 1000, 2500, "m/s")
wavelengths = numbers(between(float, 690, 950, "nm"))


def add_simulated_wavelengths(parser: argparse.ArgumentParser, note: str = "") -> None:
    text = f"default: {listed(STARTING_PAIR_NM)}{note}"
    parser.add_argument(
        "--wavelengths", type=wavelengths, default=STARTING_PAIR_NM, metavar="NM,NM", help=text
    )


def add_overwrite_option(parser: argparse.ArgumentParser, what: str = "the output") -> None:
    """Pass `args.overwrite` on to `common.writing.check_output`."""
    parser.add_argument("--overwrite", action="store_true", help=f"replace {what} if it exists")


def add_watch_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--headless", action="store_true", help="do the same with no window")
    parser.add_argument(
        "--seconds", type=between(float, 0.5, 86400, "s"), metavar="N", help="end after N s of shots"
    )
    parser.add_argument("--json", action="store_true", help="print the run's figures as one JSON object")


def add_provider_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--provider",
        metavar="NAME",
        help="the ONNX Runtime provider for the model, such as cuda (default: cpu)",
    )


def add_remote_options(parser: argparse.ArgumentParser, role: str) -> None:
    parser.add_argument("address", type=address, metavar="HOST:PORT", help="as given to `run --listen`")
    parser.add_argument(
        "--keys", type=Path, required=True, metavar="FILE", help=f"{role}.key, from `lesionscope keys`"
    )


def add_live_options(parser: argparse.ArgumentParser) -> None:
    add_watch_options(parser)
    parser.add_argument("--record", type=Path, metavar="DIR", help="record the run in this new folder")
    parser.add_argument(
        "--igtl",
        type=address,
        nargs="?",
        const=(LOOPBACK, IGTL_PORT),
        metavar="[HOST:]PORT",
        help=f"stream to 3D Slicer by OpenIGTLink (given bare: {LOOPBACK}:{IGTL_PORT})",
    )
    add_provider_option(parser)


def extras_from(args: argparse.Namespace, gateway: "GatewaySettings | None" = None) -> "Extras":
    from ..pipeline.session import Extras, checked_provider

    return Extras(provider=checked_provider(args.provider), igtl=args.igtl, gateway=gateway)


def check_live_options(args: argparse.Namespace) -> None:
    if not args.headless:
        from ..gui.application import require_display

        require_display()


def print_figures(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures))
    else:
        for name, value in figures.items():
            print(f"{name:24} {'-' if value is None else value}")
