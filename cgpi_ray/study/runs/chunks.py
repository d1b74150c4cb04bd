"""A large replay buffer's frames, in chunks that are written once. A checkpoint lists the ones that it needs."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import safetensors

from cgpi_ray.study.files import DamagedError, digest, pack, unpack

LIST, FOLDER = "chunks", "frames"
_LENGTH_BYTES = 8


def sealed(arrays: dict[str, np.ndarray]) -> bytes:
    import pyarrow

    data = pack(arrays)
    return len(data).to_bytes(_LENGTH_BYTES, "little") + pyarrow.compress(data, "zstd", asbytes=True)


def opened(data: bytes) -> dict[str, np.ndarray]:
    import pyarrow

    length = int.from_bytes(data[:_LENGTH_BYTES], "little")
    return unpack(pyarrow.decompress(data[_LENGTH_BYTES:], length, "zstd", asbytes=True))


def chunk_name(index: int, data: bytes) -> str:
    """By content too, since an engine that cannot be replayed fills the same steps differently after a resume."""
    return f"{index}-{digest(data)}"


def index_of(name: str) -> int:
    return int(name.partition("-")[0])


def as_list(names: Iterable[str]) -> dict[str, np.ndarray]:
    text = " ".join(names)
    return {LIST: np.frombuffer(text.encode(), np.uint8)} if text else {}


def listed(state: Mapping[str, np.ndarray]) -> list[str]:
    names = state[LIST].tobytes().decode(errors="replace").split() if LIST in state else []
    if not all(re.fullmatch(r"[0-9]+-[0-9a-f]+", name) for name in names):  # they become paths
        raise DamagedError("it lists something other than chunks")
    return names


def require_intact(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        path = folder / name
        if not path.is_file() or chunk_name(index_of(name), path.read_bytes()) != name:
            raise DamagedError(f"chunk {name} is missing or damaged")


def prune(folder: Path, checkpoints: Iterable[Path]) -> None:
    """Deletes the chunks that no checkpoint lists."""
    if folder.is_dir():
        needed = {name for path in checkpoints for name in _listed_in(path)}
        for path in folder.iterdir():
            if path.name not in needed:
                path.unlink()


def _listed_in(checkpoint: Path) -> list[str]:
    try:
        with safetensors.safe_open(checkpoint, "numpy") as file:
            return listed({LIST: file.get_tensor(LIST)})
    except (safetensors.SafetensorError, ValueError):  # it lists none, or is itself damaged
        return []
