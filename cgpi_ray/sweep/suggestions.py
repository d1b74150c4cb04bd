"""Optuna's suggestions, a round at a time. Each round is a function of the scores of those before it."""

import json
from collections.abc import Mapping
from typing import Any

from cgpi_ray.settings.numbers import written
from cgpi_ray.settings.ranges import Range
from cgpi_ray.settings.space import Axis, label
from cgpi_ray.study.files import json_bytes
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.request import Problem, Request

_RANDOM_FIRST, _TRIES_EACH = 8, 50


class Suggestions:
    """Rounds are stored, so that a study outlasts a version of Optuna and a longer search extends a shorter one."""

    def __init__(self, folder: Folder, request: Request, problem: Problem) -> None:
        self._folder, self._problem, self._size = folder, problem, request.budget.round_size or 1
        self._path = folder.path / "searches" / f"{request.search_key(problem)}.json"
        self._rounds: list[list[str]] = json.loads(self._path.read_bytes()) if self._path.exists() else []

    def round(self, index: int, scores: Mapping[str, float]) -> list[str]:
        """`scores` holds every earlier configuration, in the order of their suggestion."""
        if index == len(self._rounds):
            self._rounds.append(self._ask(index, scores))
            if self._folder.is_writing:
                self._folder.write(self._path, json_bytes(self._rounds))
        return self._rounds[index]

    def _ask(self, seed: int, scores: Mapping[str, float]) -> list[str]:
        import optuna  # a sweep's settings are checked before it loads

        space, fresh = self._problem.space, list[str]()
        distributions = {name: _distribution(axis) for name, axis in space.items()}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            study = optuna.create_study(
                direction="maximize",
                sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_FIRST, constant_liar=True),
            )
            for config, score in scores.items():
                values = self._problem.values(config).items()
                params = {name: value if isinstance(space[name], Range) else written(value) for name, value in values}
                study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
            for attempt in range(_TRIES_EACH * self._size):
                if attempt == 2 * self._size:  # it keeps to what has been tried
                    study.sampler = optuna.samplers.RandomSampler(seed)
                params = study.ask(distributions).params
                config = label({name: _value(axis, params[name]) for name, axis in space.items()})
                if config not in scores and config not in fresh:
                    fresh.append(config)
                if len(fresh) == self._size:
                    break
        finally:
            optuna.logging.set_verbosity(verbosity)
        return fresh


def _distribution(axis: Axis) -> Any:
    from optuna import distributions

    if not isinstance(axis, Range):
        return distributions.CategoricalDistribution(list(map(written, axis)))
    low, high = axis.ends
    if axis.whole:
        return distributions.IntDistribution(low, high, axis.log, 1 if axis.log else int(axis.step or 1))
    return distributions.FloatDistribution(low, high, axis.log, None if axis.log else axis.step)


def _value(axis: Axis, suggested: Any) -> Any:
    return (
        axis.rounded(suggested)
        if isinstance(axis, Range)
        else next(each for each in axis if written(each) == suggested)
    )
