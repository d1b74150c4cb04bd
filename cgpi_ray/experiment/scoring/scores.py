"""From episode returns to scores and their statistics. Frames here have a `task` column: the target's index."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.envs.tasks import is_harsh, task_columns
from cgpi_ray.evaluation.methods import DIAGNOSTICS, PAPER_METHODS
from cgpi_ray.stats.aggregates import aggregate
from cgpi_ray.stats.differences import act_alike, difference_table
from cgpi_ray.stats.intervals import Bootstrap
from cgpi_ray.stats.matrices import matrices
from cgpi_ray.stats.normalisation import normalised, scale_of

_AGENT = ["algorithm", "config", "role", "seed", "steps"]
_ESTIMATE = ["metric", "value", "low", "high"]
_SUMMARY = ["algorithm", "config", "role", "steps", "seeds", "targets", "method", *_ESTIMATE]
# The interval needs only a standard error, which 1,000 resamples give to 2%. More are taken where they are cheap.
_MOST_RESAMPLES, _SIDE_RESAMPLES, _FEWEST_RESAMPLES, _RESAMPLED_SCORES = 10_000, 2000, 1000, 5_000_000


def score_tables(
    targets: np.ndarray,
    reported: pd.DataFrame,
    others: Iterable[pd.DataFrame] = (),
    *,
    harsh: bool = True,
    own_methods: Mapping[tuple[str, str], str] = {},
) -> dict[str, pd.DataFrame]:
    """`reported` holds the reported agents' final episodes, and sets the scale. `others` are only scored on it.

    Without `harsh`, the targets are goals: none counts as harsh, and they do not weigh the rewards.
    `own_methods` holds the own way to act of each algorithm and configuration.
    """
    w = task_columns(targets.shape[1])
    tasks = pd.DataFrame(targets, columns=w).assign(harsh=is_harsh(targets) & harsh)
    scale = scale_of(
        reported[reported["method"].isin([*PAPER_METHODS, POLICY])], targets if harsh else np.ones((len(targets), 1))
    )

    def scored(returns: pd.DataFrame) -> pd.DataFrame:
        return returns.assign(score=normalised(returns, scale))

    def per_target(returns: pd.DataFrame) -> pd.DataFrame:
        groups = scored(returns).groupby([*_AGENT, "method", "task"], sort=False)
        return groups[["episode_return", "score", *DIAGNOSTICS]].mean().reset_index()

    final = per_target(reported).join(tasks, on="task")
    every = pd.concat([final[final.columns.drop(tasks.columns)], *map(per_target, others)], ignore_index=True).join(
        tasks, on="task"
    )
    is_earlier = (every.index >= len(final)) & (every["role"] == "reported")
    finals = _summaries(final, _MOST_RESAMPLES)
    summary = _stacked(finals + _summaries(every[every["role"] == "tuning"], _SIDE_RESAMPLES), _SUMMARY)
    transfer = _stacked(_summaries(every[is_earlier], _SIDE_RESAMPLES) + finals, _SUMMARY)
    return {
        "scores": scored(reported)[
            ["algorithm", "config", "seed", "steps", "method", *w, "episode", "episode_return", "score", *DIAGNOSTICS]
        ],
        "agent_scores": every.loc[
            ~is_earlier, [*_AGENT, "method", "task", *w, "harsh", "episode_return", "score", *DIAGNOSTICS]
        ],
        "summary": summary,
        "differences": _differences(final, own_methods),
        "transfer": transfer.drop(columns="role").sort_values("steps", kind="stable"),
        "scale": tasks.join(scale).reset_index(names="task"),
    }


def target_sets(agent_scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """All targets and the harsh ones, without those that separate nothing."""
    scores = agent_scores.dropna(subset="score")
    return ((name, chosen) for name, chosen in (("all", scores), ("harsh", scores[scores["harsh"]])) if len(chosen))


def affordable_resamples(scores: pd.DataFrame, wanted: int = _MOST_RESAMPLES) -> int:
    size = scores["seed"].nunique() * scores["task"].nunique()
    return max(_FEWEST_RESAMPLES, min(wanted, _RESAMPLED_SCORES // size))


def _stacked(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return (pd.concat(parts) if parts else pd.DataFrame()).reindex(columns=columns)


def _summaries(agent_scores: pd.DataFrame, resamples: int) -> list[pd.DataFrame]:
    return [
        aggregate(chosen, resamples=affordable_resamples(chosen, resamples)).assign(
            algorithm=algorithm, config=config, role=role, steps=steps, seeds=scores["seed"].nunique(), targets=name
        )
        for (algorithm, config, role, steps), scores in agent_scores.groupby(_SUMMARY[:4], sort=False)
        for name, chosen in target_sets(scores)
    ]


def _differences(final: pd.DataFrame, own_methods: Mapping[tuple[str, str], str]) -> pd.DataFrame:
    """Between the methods of each algorithm, and between algorithms under each method and under their own."""
    sides = ["algorithm", "config", "method"], ["versus_algorithm", "versus_config", "versus"]
    code, keys = pd.MultiIndex.from_frame(final[sides[0]]).factorize()
    players = list(keys)

    def are_compared(first: Any, second: Any) -> bool:
        are_own = all(own_methods.get(each[:2]) == each[2] for each in (first, second))
        return first[:2] == second[:2] or first[2] == second[2] or are_own

    def alike(first: int, second: int) -> bool:
        return players[first][:2] == players[second][:2] and act_alike(players[first][2], players[second][2])

    pairs = [(b, a) for a, b in combinations(range(len(players)), 2) if are_compared(players[a], players[b])]
    parts = []
    for name, chosen in target_sets(final.assign(method=code)) if pairs else ():
        bootstrap = Bootstrap(interval="agents", resamples=affordable_resamples(chosen), seed=0)
        table = difference_table(matrices(chosen), pairs, bootstrap, alike)
        named = (keys[table[names[-1]]].to_frame(index=False, name=names) for names in sides)
        parts.append(pd.concat([*named, table[_ESTIMATE]], axis=1).assign(targets=name))
    return _stacked(parts, ["targets", *sides[0], *sides[1], *_ESTIMATE])
