"""CURVE key files. Each holds one role's secret key, and the public keys of those whom it talks to."""

import os
from pathlib import Path
from typing import Annotated, Literal

import tomli_w
import zmq
from msgspec import Meta
from zmq.utils import z85

from ...common.settings import Strict, checked, read_toml, to_tables

Role = Literal["controller", "processor", "viewer"]
Key = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
PEERS: dict[Role, tuple[Role, ...]] = {
    "controller": ("processor", "viewer"),
    "processor": ("controller",),
    "viewer": ("controller",),
}


class Keys(Strict, frozen=True, kw_only=True):
    version: Literal[1]
    role: Role
    secret: Key
    public: dict[Role, Key]


def make_keys(folder: Path) -> list[Path]:
    paths = {role: folder / f"{role}.key" for role in PEERS}
    if taken := next((path for path in paths.values() if os.path.lexists(path)), None):
        raise FileExistsError(f"{taken} exists, and keys are never overwritten: name another folder")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    pairs = {role: [z85.decode(key).hex() for key in zmq.curve_keypair()] for role in PEERS}
    written: list[Path] = []
    try:
        for role, peers in PEERS.items():
            keys = Keys(version=1, role=role, secret=pairs[role][1], public={p: pairs[p][0] for p in peers})
            with open(paths[role], "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                written.append(paths[role])
                tomli_w.dump(to_tables(keys), file)
    except OSError:
        for path in written:
            path.unlink()
        raise
    return written


def load_keys(path: Path, role: Role) -> Keys:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name its {role}.key")
    keys = checked(read_toml(path), Keys, f"{path} is not a key file that this release reads")
    if keys.role != role:
        raise ValueError(f"{path} holds the {keys.role}'s keys, and this needs {role}.key")
    if missing := [peer for peer in PEERS[role] if peer not in keys.public]:
        raise ValueError(f"{path} lacks the {missing[0]}'s public key")
    return keys
