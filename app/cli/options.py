"""Argument types and helpers that the commands share."""

import argparse
import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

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


seed = between(int, 0, 2**32 - 1)
sound_speed = between(float, 1000, 2500, "m/s")
wavelengths = numbers(between(float, 690, 950, "nm"))


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command if one of an extra's modules is absent."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise ImportError(
            f'this needs {", ".join(missing)}: in the LesionScope checkout, run pip install ".[{extra}]"'
        )


def add_live_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--headless", action="store_true", help="run the same processes with no window")
    parser.add_argument(
        "--seconds", type=between(float, 0.5, 86400, "s"), metavar="N", help="end after N s of shots"
    )
    parser.add_argument("--record", type=Path, metavar="DIR", help="record the run in this new folder")
    parser.add_argument("--json", action="store_true", help="print the run's figures as one JSON object")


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
