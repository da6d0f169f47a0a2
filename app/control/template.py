"""Write a rig file, with a comment on each key taken from the settings' own descriptions."""

import json
from typing import Any

import msgspec.inspect
import tomli_w

from ...drivers.registry import ROLES, driver_class, driver_names
from ..common.settings import to_tables
from .rig import Rig

NOTES = {
    "timer": "Only if a delay generator, not the scanner, times the Q-switch. Remove the # from its lines.",
    "hifu": "Delete this table on a rig that only images.",
    "stage": "Delete this table on a rig without a stage.",
    "meter": "Without a meter, delete this table and give calibration.pulse_energy_mj.",
}
HEADER = """\
# A LesionScope rig. Fill in each address and each key marked "required", then: lesionscope check FILE
"""


def rig_text(tables: dict[str, Any]) -> str:
    """Keys that `tables` lacks appear with their defaults, or as comments where they have none."""
    lines = [HEADER + tomli_w.dumps({"version": 1, "simulated": tables.get("simulated", False)})]
    for role in ROLES:
        table = tables.get(role, {})
        driver = table.get("driver", driver_names(role)[0])
        body = [f"[{role}]", f'driver = "{driver}"  # one of: {", ".join(driver_names(role))}']
        body += _keys(driver_class(role, driver).Settings, table)
        if not table:
            body = [line if line.startswith("#") else f"# {line}" for line in body]
        lines += [*([f"# {NOTES[role]}"] if role in NOTES else []), *body, ""]
    for field in msgspec.structs.fields(Rig):
        if isinstance(field.default, msgspec.Struct):
            lines += [f"[{field.name}]", *_keys(field.type, tables.get(field.name, {})), ""]
    return "\n".join(lines)


def _keys(kind: type, table: dict[str, Any]) -> list[str]:
    lines, info = [], msgspec.inspect.type_info(kind)
    assert isinstance(info, msgspec.inspect.StructType)
    for field in info.fields:
        if description := (getattr(field.type, "extra_json_schema", None) or {}).get("description"):
            lines.append(f"# {description}")
        value = table.get(field.name, None if field.required else field.default)
        if value is None:
            lines.append(f"# {field.name} = ...{'  (required)' * field.required}")
        else:  # JSON's numbers, strings and arrays are TOML's too, and stay on one line
            lines.append(f"{field.name} = {json.dumps(to_tables(value), ensure_ascii=False)}")
    return lines
