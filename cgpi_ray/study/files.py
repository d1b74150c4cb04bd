"""The study's file encodings. None of them can run code when read."""

import hashlib
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import safetensors.numpy

from cgpi_ray.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

_CHECKSUM = "sha256"
# Columns that could be mistaken for numbers, or be empty throughout.
_TEXT_COLUMNS = (
    *("env", "algorithm", "config", "method", "versus_algorithm", "versus_config", "versus"),
    *("config_values", "run", "failure", "commit", "code"),
)
_COLUMN_TYPES = dict.fromkeys(_TEXT_COLUMNS, "str") | {"tied_with_best": "boolean"}

_Content = TypeVar("_Content")


class DamagedError(ValueError):
    """A file is not what was written."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def checked_key(key: Any, holder: Path) -> str:
    """A key or an id that was read from `holder`. It becomes part of a path, so it must be one plain word."""
    if not (isinstance(key, str) and re.fullmatch(r"[\w-]{1,64}", key)):
        raise UsageError(f"{holder} is damaged: {key!r} is not a key")
    return key


def key_of(definition: Any) -> str:
    return digest(json.dumps(definition, sort_keys=True).encode())


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"


def require_present(path: Path) -> Path:
    if not path.exists():
        raise UsageError(f"{path} is missing; run the sweep again to recompute it")
    return path


def decoded(path: Path, decode: Callable[[bytes], _Content]) -> _Content:
    """A file's content, or an error that names the file if it is missing or damaged."""
    data = require_present(path).read_bytes()
    try:
        return decode(data)
    except (ValueError, OSError):
        raise UsageError(f"{path} is damaged; delete it and run the sweep again to recompute it") from None


def read_json(path: Path, kind: type = dict) -> Any:
    def decode(data: bytes) -> Any:
        if not isinstance(value := json.loads(data), kind):
            raise DamagedError(f"it holds no {kind.__name__}")
        return value

    return decoded(path, decode)


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which `read_csv` takes off again."""
    text = [column for column in table if table[column].dtype == "str"]
    guarded = {column: table[column].str.replace(r"^([=+\-@\t\r'])", r"'\1", regex=True) for column in text}
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n").encode()


def read_csv(path: Path) -> "pd.DataFrame":
    return parse_csv(path.read_bytes())


def parse_csv(data: bytes) -> "pd.DataFrame":
    import pandas as pd  # a sweep's settings are checked before pandas loads

    table = pd.read_csv(io.BytesIO(data), dtype=_COLUMN_TYPES, keep_default_na=False, na_values=[""])
    text = [column for column in table if table[column].dtype == "str"]
    return table.assign(**{column: table[column].fillna("").str.removeprefix("'") for column in text})


def _checksum(arrays: dict[str, np.ndarray]) -> bytes:
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype} {array.shape}".encode())
        total.update(array.data)
    return total.digest()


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
