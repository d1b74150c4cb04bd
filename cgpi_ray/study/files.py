"""The study's file encodings. None of them can run code when read."""

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

if TYPE_CHECKING:
    import pandas as pd

_CHECKSUM = "sha256"


class DamagedError(ValueError):
    """A file is not what was written."""


def key_of(definition: Any) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"


def csv_bytes(table: "pd.DataFrame") -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()


def _checksum(arrays: dict[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return digest.digest()


def pack(arrays: dict[str, np.ndarray]) -> bytes:
    """safetensors, with a checksum among the arrays."""
    return safetensors.numpy.save(arrays | {_CHECKSUM: np.frombuffer(_checksum(arrays), np.uint8)})


def unpack(data: bytes) -> dict[str, np.ndarray]:
    try:
        arrays = safetensors.numpy.load(data)
        intact = arrays.pop(_CHECKSUM).tobytes() == _checksum(arrays)
    except (safetensors.SafetensorError, KeyError) as error:
        raise DamagedError(str(error)) from None
    if not intact:
        raise DamagedError("its checksum does not match")
    return arrays
