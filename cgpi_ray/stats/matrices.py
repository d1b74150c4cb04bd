"""From a table of scores to one matrix a method."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgpi_ray.errors import UsageError

_KEYS = ["method", "seed", "task"]


class Matrix(NamedTuple):
    seeds: list[Any]
    scores: np.ndarray
    """(seeds, tasks)"""

    def equals(self, other: "Matrix") -> bool:
        return self.seeds == other.seeds and np.array_equal(self.scores, other.scores)


def matrices(table: Any) -> dict[Any, Matrix]:
    """By method, in order of appearance. A hole is an error, since dropping it would move the result."""
    scores = pd.DataFrame(table)
    for column in [*_KEYS, "score"]:
        if column not in scores:
            raise UsageError(f"scores has no column {column!r}; it needs method, seed, task and score")
    if scores.empty:
        raise UsageError("scores has no rows")
    numbers = pd.to_numeric(scores["score"], errors="coerce").to_numpy(float, na_value=np.nan)
    method_of, methods = pd.factorize(scores["method"])
    (seed_of, seeds), (task_of, tasks) = (pd.factorize(scores[column], sort=True) for column in ("seed", "task"))
    cell = (method_of * len(seeds) + seed_of) * len(tasks) + task_of
    for faulty, fault in (
        ((method_of < 0) | (seed_of < 0) | (task_of < 0), "an empty method, seed or task"),
        (~np.isfinite(numbers), "a score that is not a finite number"),
        (pd.Index(cell).duplicated(), "more than one row (average an agent's episodes first)"),
    ):
        if faulty.any():
            raise UsageError(f"scores has {fault} at {_named(scores.loc[faulty, _KEYS].to_numpy().tolist())}")

    result = {}
    for index, method in enumerate(methods):
        own = method_of == index
        present, row = np.unique(seed_of[own], return_inverse=True)
        matrix = np.full((len(present), len(tasks)), np.nan)
        matrix[row, task_of[own]] = numbers[own]
        if holes := np.argwhere(np.isnan(matrix)).tolist():
            raise UsageError(
                f"scores has no row for {_named([(method, seeds[present[i]], tasks[j]) for i, j in holes])}"
            )
        result[method] = Matrix(seeds[present].tolist(), matrix)
    return result


def _named(cells: list[Any]) -> str:
    names = "; ".join(f"method {method}, seed {seed}, task {task}" for method, seed, task in cells[:3])
    return names + f" and {len(cells) - 3} more" * (len(cells) > 3)
