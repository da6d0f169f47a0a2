"""OpenIGTLink messages with header version 1, from Documents/Protocol of openigtlink/OpenIGTLink."""

import struct

import numpy as np
from numpy.typing import NDArray

from ....models.jit import kernel

POLYNOMIAL = 0x42F0E1EBA9EA3693  # ECMA-182: not reflected, from zero, with no final inversion
SCALAR, UINT8, LITTLE_ENDIAN, RAS, US_ASCII = 1, 3, 2, 1, 3


def _remainder(byte: int) -> int:
    crc = byte << 56
    for _ in range(8):
        crc = ((crc << 1) ^ (POLYNOMIAL * (crc >> 63))) % 2**64
    return crc


TABLE = np.array([_remainder(byte) for byte in range(256)], np.uint64)


@kernel
def _crc64(content: NDArray[np.uint8], table: NDArray[np.uint64]) -> np.uint64:
    crc = np.uint64(0)
    for byte in content:
        crc = table[(crc >> np.uint64(56)) ^ np.uint64(byte)] ^ (crc << np.uint64(8))
    return crc


def crc64(content: bytes) -> int:
    return int(_crc64(np.frombuffer(content, np.uint8), TABLE))


def _message(kind: str, device: str, unix_s: float, body: bytes) -> bytes:
    stamp = int(unix_s * 2**32)  # 32 bits of seconds, 32 of fraction
    return struct.pack(">H12s20sQQQ", 1, kind.encode(), device.encode(), stamp, len(body), crc64(body)) + body


def _columns(matrix: NDArray) -> bytes:
    return matrix[:3].T.astype(">f4").tobytes()


def image(device: str, unix_s: float, pixels: NDArray[np.uint8], to_ras: NDArray) -> bytes:
    """One slice, indexed (j, i). `to_ras` is the 4 x 4 matrix from (i, j, k) to millimetres."""
    size, centred = (*pixels.shape[::-1], 1), to_ras.copy()
    centred[:, 3] = to_ras @ (*((count - 1) / 2 for count in size), 1)
    fields = (1, SCALAR, UINT8, LITTLE_ENDIAN, RAS, *size, _columns(centred), 0, 0, 0, *size)
    return _message("IMAGE", device, unix_s, struct.pack(">H4B3H48s6H", *fields) + pixels.tobytes())


def transform(device: str, unix_s: float, matrix: NDArray) -> bytes:
    return _message("TRANSFORM", device, unix_s, _columns(matrix))


def string(device: str, unix_s: float, text: str) -> bytes:
    content = text.encode("ascii", "replace")[:1000]
    return _message("STRING", device, unix_s, struct.pack(">HH", US_ASCII, len(content)) + content)
