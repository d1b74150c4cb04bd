"""Each algorithm's search space and tuning budget, from the sweep's shared ones and its own."""

from collections.abc import Mapping
from typing import Any

from cgpi_ray.algorithms.choice import AlgorithmCode
from cgpi_ray.algorithms.external import External
from cgpi_ray.algorithms.usfa import USFA
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.experiment.variants import Variant
from cgpi_ray.settings.budget import Budget
from cgpi_ray.settings.space import MAX_CONFIGURATIONS, OWNERS, Space, checked_space, grid_size, has_ranges, is_owned

_SAMPLES, _ROUND_SIZE = 24, 4


def is_reported_axis(name: Any) -> bool:
    """Whether its values are all reported, as other environments or methods, and never selected."""
    return is_owned(name) and not name.startswith("network.")


def spaces_of(variants: Mapping[str, Variant], shared: Mapping[str, Any]) -> dict[str, Space]:
    """A shared axis goes to every algorithm that has a setting of its name."""
    codes = [variant.algorithm for variant in variants.values()]
    forking = any(getattr(code, "forks", False) for code in codes)

    def shares(code: AlgorithmCode, axis: Any) -> bool:
        # Beside a constrained algorithm, the plain ones stay plain.
        is_plain = isinstance(code, type) and issubclass(code, USFA) and not code.forks
        return _has_setting(code, axis) and not (axis == "constraint" and forking and is_plain)

    tuned = {axis: values for axis, values in shared.items() if not is_reported_axis(axis)}
    for axis in tuned:
        if not any(shares(code, axis) for code in codes):
            known = list(dict.fromkeys(name for code in codes for name in _setting_names(code)))
            raise unknown("hyperparameter", axis, [*known, *(f"{owner}.NAME" for owner in OWNERS)])
    spaces = {}
    for name, variant in variants.items():
        code = variant.algorithm
        for axis in variant.space:
            if is_reported_axis(axis):
                raise UsageError(
                    f"{axis} holds for all algorithms, so it belongs in the sweep's space, not in {name}'s"
                )
            if not _has_setting(code, axis):
                known = _setting_names(code)
                raise unknown(f"setting of {name}", axis, known) if known else UsageError(f"{name} has no settings")
        space = {axis: values for axis, values in tuned.items() if shares(code, axis)} | dict(variant.space)
        spaces[name] = checked_space(space, None if isinstance(code, External) else code.Settings())
    return spaces


def _setting_names(code: AlgorithmCode) -> list[str]:
    return code.setting_names() if isinstance(code, External) else list(code.Settings.model_fields)


def _has_setting(code: AlgorithmCode, axis: Any) -> bool:
    if is_owned(axis):
        return not isinstance(code, External) and not code.overrides("build_network")
    return axis in _setting_names(code)


def budget_of(fields: Mapping[str, Any], space: Space) -> Budget:
    """The sweep's budget, with what this space leaves open filled in."""
    given = {name: fields[name] for name in Budget.model_fields}
    defaults = {"tuning_steps": given["steps"], "search": "optuna" if has_ranges(space) else "grid"}
    budget = Budget.checked(**given | {name: value for name, value in defaults.items() if given[name] is None})
    changes: dict[str, Any] = {"samples": None, "round_size": None}
    if has_ranges(space) and budget.search != "optuna":
        raise UsageError(f"--search {budget.search} needs a list on each axis; for ranges, use --search optuna")
    if grid_size(space) == 1:
        # Nothing is tuned, so the tuning settings must not make this another request.
        changes |= {"tuning_steps": budget.steps, "tuning_seeds": 1, "search": "grid"}
    elif budget.search == "optuna":
        most = MAX_CONFIGURATIONS if has_ranges(space) else grid_size(space)
        changes = {"samples": min(budget.samples or _SAMPLES, most), "round_size": budget.round_size or _ROUND_SIZE}
    return budget.model_copy(update=changes)
