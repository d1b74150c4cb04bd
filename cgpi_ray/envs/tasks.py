"""Sets of task vectors w, as arrays (tasks, d)."""

import re
from typing import Any

import numpy as np

from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.settings.vectors import finite_array, require_nonzero

Tasks = str | Any
"""A name from `NAMES`, vectors typed as "1,-1;0,1", or anything that NumPy reads as an array."""

NAMES = ("one-hot", "signed-one-hot", "cube", "cube:COUNT", "cube:COUNT:SEED")
MAX_SOURCES = 256
MAX_TARGETS = 4096


def source_tasks(tasks: Tasks | None, d: int) -> np.ndarray:
    sources = task_set("sources", "one-hot" if tasks is None else tasks, d, MAX_SOURCES)
    require_nonzero(sources)
    return sources


def target_tasks(tasks: Tasks | None, d: int) -> np.ndarray:
    return distinct(task_set("targets", "cube" if tasks is None else tasks, d, MAX_TARGETS))


def distinct(targets: np.ndarray) -> np.ndarray:
    """Each target once, in the order given. A repeated one would count twice in every statistic."""
    return targets[np.sort(np.unique(targets, axis=0, return_index=True)[1])]


def is_harsh(targets: np.ndarray) -> np.ndarray:
    """Whether each target has at least as many negative entries as positive ones."""
    return (targets < 0).sum(axis=1) >= (targets > 0).sum(axis=1)


def task_columns(d: int) -> list[str]:
    return [f"w{index}" for index in range(d)]


def task_set(argument: str, tasks: Tasks, d: int, limit: int) -> np.ndarray:
    if isinstance(tasks, str) and not re.search(r"[a-df-zA-DF-Z]", tasks):
        rows = re.split(r";|[\])]\s*,?\s*[\[(]", tasks.replace("−", "-"))
        tasks = [numbers for row in rows if (numbers := re.findall(r"[^\s,\[\]()]+", row))]
    if isinstance(tasks, str):
        vectors = _named(argument, tasks, d, limit)
    else:
        vectors = np.atleast_2d(finite_array(argument, tasks))
        if vectors.ndim != 2 or vectors.shape[1] != d or not len(vectors):
            raise UsageError(f"{argument} must have shape (tasks, {d}) with at least one task; got {vectors.shape}")
    _require_at_most(argument, len(vectors), limit)
    return np.ascontiguousarray(vectors) + 0.0  # turns -0.0 into 0.0, which would otherwise name another run


def _named(argument: str, name: str, d: int, limit: int) -> np.ndarray:
    spelled = name.strip().lower().replace("_", "-")
    if spelled == "one-hot":
        return np.eye(d)
    if spelled == "signed-one-hot":
        return np.concatenate([np.eye(d), -np.eye(d)])
    cube = re.fullmatch(r"cube(?:: *([1-9]\d*)(?:: *(\d+))?)?", spelled)
    if not cube:
        raise unknown(argument, name, NAMES)
    count = min(int(cube[1] or 2**d), 2**d)
    _require_at_most(argument, count, limit)
    bits = _all_corners(d) if count == 2**d else _sampled_corners(d, count, int(cube[2] or 0))
    return 2.0 * bits - 1


def _all_corners(d: int) -> np.ndarray:
    return np.arange(2**d)[:, None] >> np.arange(d)[::-1] & 1


def _sampled_corners(d: int, count: int, seed: int) -> np.ndarray:
    """Distinct corners. A larger sample from the same seed contains the smaller one."""
    rng = np.random.default_rng(seed)
    corners: set[tuple[int, ...]] = set()
    while len(corners) < count:
        corners.add(tuple(rng.integers(2, size=d).tolist()))
    return np.array(sorted(corners))


def _require_at_most(argument: str, count: int, limit: int) -> None:
    if count > limit:
        raise UsageError(
            f"{argument} holds {count:,} tasks and the limit is {limit:,}; "
            f"sample them with {argument}='cube:100' (--{argument} cube:100)"
        )
