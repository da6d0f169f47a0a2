"""Find all the keys that a rig file still lacks, so that they need not be learnt of one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from ...drivers.registry import driver_class


class MissingKeysError(ValueError):
    """Each of `keys` is written as TABLE.KEY."""

    def __init__(self, where: str, keys: Sequence[str]) -> None:
        super().__init__(f"{where}: missing keys: {', '.join(keys)}")
        self.keys = keys


def missing_keys(role: str, table: Mapping[str, Any]) -> Iterator[str]:
    """Those that an instrument's table needs for its driver."""
    if not isinstance(name := table.get("driver"), str):
        yield f"{role}.driver"
        return
    for field in msgspec.structs.fields(driver_class(role, name).Settings):
        if field.required and field.encode_name not in table:
            yield f"{role}.{field.encode_name}"
