"""A command is a module with `add_parser(subparsers)`."""

import argparse
import importlib
import pkgutil
from types import ModuleType


def add_commands(parser: argparse.ArgumentParser, package: ModuleType, *, required: bool = False) -> None:
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=required)
    for module in pkgutil.iter_modules(package.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{package.__name__}.{module.name}").add_parser(subparsers)
