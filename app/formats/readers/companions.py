"""What a .mat or .npz file says beside its array: a struct of geometry, transmits, and counts."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import numpy as np

from .matlab import Struct
from .source import Hints, Notes
from .stored import Stored

Shapes = Mapping[str, tuple[int, ...]]  # of each array, by a path such as "scan.param.fs"

# The MUST toolbox's fields, in SI units. It ignores their case.
TRANSMITS = ("TXangle", "TXdelay")
GEOMETRY = ("fs", "pitch", "c", "t0", "fc", "radius", *TRANSMITS)
TELLING = {"fs", "pitch", "txangle", "txdelay"}  # a struct with only an fc or a radius may be the HIFU's
SI_RANGES = {"fs": (1e5, 1e10), "pitch": (1e-5, 0.05)}
MAX_VALUES = 2**22  # in one field
# What is counted, by the key under which the count is returned. The first stem that a file has is used.
COUNTS = {"elements": ("el(em(ent)?)?s?", "ch(an(nel)?)?s?"), "frames": ("frames?",)}
COUNT_NAME = "(n|num|number|numberof|no)({0})|({0})(num|number|count)"
# Names under which people keep their steering, in a unit and with a sign that only they know.
ANGLES_NAME = r"(?!rx).*(angle|tilt|theta|steer(ing)?)s?(deg(rees)?|rad(ians)?|list)?"
DELAYS_NAME = r"(tx|transmit|t0)del(ay)?s?|delays"


def owner_of(path: str) -> str:
    """The struct that holds a variable, or "" at the top of the file."""
    return path.rpartition(".")[0]


def is_geometry(path: str) -> bool:
    return _plain(path) in map(_plain, TRANSMITS) or bool(re.fullmatch(DELAYS_NAME, _plain(path)))


def _plain(path: str) -> str:
    """A variable's own name, without case or underscores."""
    return path.rpartition(".")[2].lower().replace("_", "")


def read_companions(
    variable: str,
    shapes: Shapes,
    load: Callable[[str], Stored],
    hints: Hints,
    notes: Notes,
    cell_arrays: Collection[str] = (),
) -> Struct:
    """GEOMETRY's fields and COUNTS' keys for this array.

    Under "unread_steering" is the path of any other variable that looks like transmit angles or delays.
    """
    by_owner: dict[str, dict[str, str]] = defaultdict(dict)  # each struct's paths, by their plain names
    for path, shape in shapes.items():
        if 0 < math.prod(shape) <= MAX_VALUES and path != variable:
            by_owner[owner_of(path)][_plain(path)] = path
    inside = _geometry_paths(variable, by_owner, load, hints, notes)
    beside = by_owner[""] | by_owner[owner_of(variable)]

    # A bare `c` or `t0` could be anything, in any unit, so those count only inside the struct.
    paths = {field: beside.get(field.lower()) for field in TRANSMITS}
    paths |= {field: inside[field.lower()] for field in GEOMETRY if field.lower() in inside}
    near = {name: path for name, path in (beside | inside).items() if math.prod(shapes[path]) == 1}
    for key, stems in COUNTS.items():
        named = (near[name] for stem in stems for name in near if re.fullmatch(COUNT_NAME.format(stem), name))
        paths[key] = next(named, None)
    fields: Struct = {key: _values(load(path)) for key, path in paths.items() if path}
    others = [path for path in (beside | inside).values() if path not in paths.values()]
    steering = [path for path in others if _is_steering(path) and _values(load(path)).any()]
    steering += filter(_is_steering, cell_arrays)
    lists = [path for path in steering if path in cell_arrays or math.prod(shapes[path]) > 1]
    # One number, such as a light's angle, is steering only in data that is known to be echoes.
    may_be_one = hints.mode == "echo" and not any(field in fields for field in TRANSMITS)
    fields["unread_steering"] = next(iter(lists or (steering if may_be_one else ())), None)
    return fields


def _is_steering(path: str) -> bool:
    return bool(re.fullmatch(f"{ANGLES_NAME}|{DELAYS_NAME}", _plain(path)))


def _values(array: Stored) -> np.ndarray:
    return np.squeeze(array[(slice(None),) * len(array.shape)])


def _geometry_paths(
    variable: str,
    by_owner: Mapping[str, dict[str, str]],
    load: Callable[[str], Stored],
    hints: Hints,
    notes: Notes,
) -> dict[str, str]:
    """The fields of the struct that describes this array, or of several that each describe a part."""
    if hints.geometry and hints.geometry not in by_owner:
        raise ValueError(
            f"it has no struct {hints.geometry}, only {', '.join(list(filter(None, by_owner))[:20])}"
        )
    structs = [hints.geometry] if hints.geometry else _likeliest_structs(variable, by_owner)
    fields = [name for owner in structs for name in by_owner[owner] if name in map(str.lower, GEOMETRY)]
    if len(set(fields)) < len(fields):
        notes.missing.append(f"which of {', '.join(structs[:20])} describes {variable} (--geometry)")
        notes.require_complete()
    paths = {name: path for owner in structs for name, path in by_owner[owner].items()}
    for name, (lowest, highest) in SI_RANGES.items():
        if name in paths and not lowest <= _values(load(paths[name])).flat[0] <= highest:
            notes.assume(f"{owner_of(paths[name])} is not read, as its {name} is not in SI units")
            return {}
    if structs:
        notes.understood["geometry"] = f"from {' and '.join(structs)}"
    return paths


def _likeliest_structs(variable: str, by_owner: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Of those that hold geometry: the nearest to the array, and then those with the same number."""
    structs = [
        owner
        for owner, names in by_owner.items()
        if owner and (TELLING & set(names) or _plain(owner).startswith("param"))
    ]
    structs = structs or [owner for owner, names in by_owner.items() if owner and "t0" in names]
    home = owner_of(variable)
    structs = [owner for owner in structs if home and home in (owner, owner_of(owner))] or structs
    return [owner for owner in structs if _ending(owner) == _ending(variable)] or structs


def _ending(path: str) -> str:
    """The 2 of RF2 and param2."""
    return path[len(path.rstrip("0123456789")) :]
