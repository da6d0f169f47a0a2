"""Name the axes of a plain array, where the user has not."""

import math
from collections.abc import Sequence

from .source import Hints, Notes

CHANNELS, IMAGES = ("element", "time"), ("z", "x")
BANK_CHANNELS = 32  # scanners have two or more banks
Shape = tuple[int, ...]


def by_length(shape: Shape, hints: Hints) -> list[int]:
    """The axes, longest first, without one that can only be the wavelengths'."""
    count = len(hints.wavelengths_nm or ())
    spare = count if len(shape) > 2 and shape.count(count) == 1 else None
    return sorted((axis for axis, size in enumerate(shape) if size != spare), key=lambda axis: -shape[axis])


def channel_plane(
    shape: Shape, elements: float | None, repeats: Sequence[float | None], hints: Hints, notes: Notes
) -> dict[int, str]:
    """Which axes are the element, the time and any bank.

    `elements` is the file's own count, and `repeats` are its counts of frames and of transmits.
    """
    longest, *others = by_length(shape, hints)
    counted = [axis for axis in (longest, *others) if shape[axis] == elements]
    if counted:
        element = counted[-1]
        return {element: "element", others[0] if element == longest else longest: "time"}
    if elements:
        for element in others:
            for bank in others:
                if element != bank and shape[element] * shape[bank] == elements:
                    notes.assume("each bank holds elements that lie side by side (--axes)")
                    return {element: "element", bank: "bank", longest: "time"}
        notes.missing.append(f"which axes of {shape} hold its {elements:g} elements (--axes)")
    for count in repeats:
        repeated = [axis for axis in others if shape[axis] == count]
        if repeated and len(others) > 1:
            others.remove(repeated[-1])
    banked = [axis for axis in others if shape[axis] >= 2 * BANK_CHANNELS and not shape[axis] % BANK_CHANNELS]
    if len(banked) > 1:
        notes.missing.append(f"which axis of {shape} has the elements (--axes)")
    return {(banked or others)[0]: "element", longest: "time"}


def name_axes(shape: Shape, plane: dict[int, str], cycle: str, length: int) -> tuple[str, ...]:
    """Name the axes beside those of the `plane`.

    One may be the `cycle`, "wavelength" or "angle", whose `length` is 0 if unknown. Another is "frame".
    """
    rest = [axis for axis in range(len(shape)) if axis not in plane]
    cyclic = [axis for axis in rest if shape[axis] == length]
    if not cyclic and (len(rest) == 2 or ("z" in plane.values() and not length)):
        cyclic = rest
    names = plane | dict.fromkeys(cyclic[:1], cycle)
    return tuple(names.get(axis, "frame") for axis in range(len(shape)))


def check_axes(axes: Sequence[str], shape: Shape, plane: tuple[str, str], optional: Sequence[str]) -> None:
    if not (len(set(axes)) == len(axes) == len(shape) and {*plane} <= {*axes} <= {*plane, *optional}):
        raise ValueError(
            f"--axes must name each axis of {shape} once: {', '.join(plane)}, and any {' or '.join(optional)}"
        )


def check_frame_count(axes: Sequence[str], shape: Shape, cycle: int, declared: float, notes: Notes) -> None:
    """A file's count of frames may or may not take in each of the `cycle` wavelengths or angles."""
    sizes = dict(zip(axes, shape, strict=True))
    records = math.prod(size for axis, size in sizes.items() if axis not in (*CHANNELS, "bank"))
    if records not in (declared, declared * cycle) and sizes.get("frame", 1) != declared:
        notes.missing.append(f"what the axes of {shape} are, as it counts {declared:g} frame(s) (--axes)")
