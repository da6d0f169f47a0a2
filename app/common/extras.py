"""The optional parts of the installation."""

import importlib.util


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command if one of an extra's modules is absent."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise ImportError(
            f'this needs {", ".join(missing)}: in the LesionScope checkout, run pip install ".[{extra}]"'
        )
