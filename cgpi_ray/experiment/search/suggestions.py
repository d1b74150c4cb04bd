"""Optuna's suggestions, a round at a time. Each round is a function of the scores of those before it."""

from collections.abc import Mapping
from typing import Any

from cgpi_ray.errors import UsageError
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.ranges import Range
from cgpi_ray.settings.space import Axis, Configuration
from cgpi_ray.study.arm import Arm
from cgpi_ray.study.files import json_bytes, read_json
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.migrations import labelled_configuration
from cgpi_ray.study.request import Request

_RANDOM_FIRST, _TRIES_EACH = 8, 50


class Suggestions:
    """Rounds are stored, so that a study outlasts a version of Optuna and a longer search extends a shorter one."""

    def __init__(self, folder: Folder, request: Request, arm: Arm) -> None:
        self._folder, self._arm, self._size = folder, arm, request.budget_of(arm).round_size or 1
        self._path = folder.path / "searches" / f"{request.search_key(arm)}.json"
        stored = read_json(self._path, list) if self._path.exists() else []
        self._rounds = [[_stored(each, arm) for each in configs] for configs in stored]

    def require_stored(self, index: int) -> None:
        """That a round needs no asking, which another version of Optuna would answer differently."""
        if index >= len(self._rounds):
            raise UsageError(f"{self._path} is missing or incomplete; run the sweep again to recompute it")

    def round(self, index: int, scores: Mapping[str, float]) -> list[Configuration]:
        """`scores` holds every earlier configuration's by its label, in the order of their suggestion."""
        if index == len(self._rounds):
            self._rounds.append(self._ask(index, scores))
            if self._folder.is_writing:
                self._folder.write(self._path, json_bytes([[each.values for each in own] for own in self._rounds]))
        return self._rounds[index]

    def _ask(self, seed: int, scores: Mapping[str, float]) -> list[Configuration]:
        import optuna  # a sweep's settings are checked before it loads

        space, fresh = self._arm.space, dict[str, Configuration]()
        earlier = {config.label: config for configs in self._rounds for config in configs}
        distributions = {name: _distribution(axis) for name, axis in space.items()}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            study = optuna.create_study(
                direction="maximize",
                sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_FIRST, constant_liar=True),
            )
            for config, score in scores.items():
                values = earlier[config].items
                params = {name: _parameter(space[name], value) for name, value in values}
                study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
            for attempt in range(_TRIES_EACH * self._size):
                if attempt == 2 * self._size:  # it keeps to what has been tried
                    study.sampler = optuna.samplers.RandomSampler(seed)
                params = study.ask(distributions).params
                new = Configuration.of({name: _value(axis, params[name]) for name, axis in space.items()})
                if new.label not in scores:
                    fresh.setdefault(new.label, new)
                if len(fresh) == self._size:
                    break
        finally:
            optuna.logging.set_verbosity(verbosity)
        return list(fresh.values())


def _stored(config: Any, arm: Arm) -> Configuration:
    if isinstance(config, str):
        return labelled_configuration(config, arm.space)
    if not isinstance(config, dict) or list(config) != list(arm.space):
        raise UsageError(f"the study names the configuration {config!r}, which is not in its search space")
    return Configuration.of(config)


def _distribution(axis: Axis) -> Any:
    from optuna import distributions

    if not isinstance(axis, Range):
        return distributions.CategoricalDistribution(list(map(format_value, axis)))
    low, high = axis.ends
    if axis.step and not axis.log:
        return distributions.IntDistribution(0, _parameter(axis, high))
    return (distributions.IntDistribution if axis.whole else distributions.FloatDistribution)(low, high, axis.log)


def _parameter(axis: Axis, value: Any) -> Any:
    """A value as Optuna sees it. Evenly spaced values are numbered, as its own steps fail on one such as 1/3."""
    if not isinstance(axis, Range):
        return format_value(value)
    return round((value - axis.low) / axis.step) if axis.step and not axis.log else value


def _value(axis: Axis, parameter: Any) -> Any:
    """The inverse of `_parameter`."""
    if not isinstance(axis, Range):
        return next(each for each in axis if format_value(each) == parameter)
    return axis.rounded(axis.low + parameter * axis.step if axis.step and not axis.log else parameter)
