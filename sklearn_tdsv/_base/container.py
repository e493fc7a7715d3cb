"""Plain values and arrays as checksummed bytes: the envelope of voiceprints and saved engines.

The layout is 8 bytes that name the content, a version and the length of a JSON text (both
little-endian uint32), that text, the arrays end to end, and the SHA-256 of all before it.
"""

import hashlib
import json
import math
import struct
from typing import Any

import numpy as np

_PREFIX = struct.Struct("<8sII")
_CHECKSUM_BYTES = 32


class NewerVersionError(ValueError):
    """The bytes are sound, but a later release wrote them."""

    def __init__(self, found: int, newest: int) -> None:
        super().__init__(found, newest)

    def __str__(self) -> str:
        return (
            "has format version {}, and this release reads up to {}. Upgrade sklearn-tdsv.".format(
                *self.args
            )
        )


def to_container(magic: bytes, version: int, tree: Any) -> bytes:
    """Write what JSON holds, and arrays of numbers or text. Equal arrays are written once."""
    starts: dict[bytes, int] = {}
    size = 0

    def place(array: np.ndarray) -> dict[str, Any]:
        nonlocal size
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        if (content := array.tobytes()) not in starts:
            starts[content], size = size, size + len(content)
        return {"$array": [array.dtype.str, array.shape, starts[content]]}

    text = json.dumps(tree, default=place, separators=(",", ":")).encode()
    body = b"".join([_PREFIX.pack(magic, version, len(text)), text, *starts])
    return body + hashlib.sha256(body).digest()


def checksum_of(container: bytes) -> bytes:
    """Return the checksum that a container ends in."""
    return container[-_CHECKSUM_BYTES:]


def from_container(magic: bytes, newest_version: int, container: bytes) -> Any:
    """Check the bytes, and read them. The arrays are read-only views."""
    body = memoryview(container)[:-_CHECKSUM_BYTES]
    if len(body) < _PREFIX.size or not container.startswith(magic):
        raise ValueError("it does not start as one")
    if hashlib.sha256(body).digest() != checksum_of(container):
        raise ValueError("its checksum is wrong")
    _, version, n_text = _PREFIX.unpack_from(body)
    if version > newest_version:
        raise NewerVersionError(version, newest_version)
    text, arrays = body[_PREFIX.size : _PREFIX.size + n_text], body[_PREFIX.size + n_text :]

    def fetch(entry: dict[str, Any]) -> Any:
        if "$array" not in entry:
            return entry
        dtype, shape, start = entry["$array"]  # NumPy refuses to read objects from a buffer.
        return np.frombuffer(arrays, dtype, math.prod(shape), start).reshape(shape)

    return json.loads(bytes(text), object_hook=fetch)
