"""What format 1 stored, in today's form. Each function leaves today's form as it is, and no file is rewritten."""

import re
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from cgpi_ray.arrays import Arrays
from cgpi_ray.errors import UsageError
from cgpi_ray.settings.numbers import format_value
from cgpi_ray.settings.ranges import Range
from cgpi_ray.settings.space import Axis, Configuration, Space

if TYPE_CHECKING:
    import pandas as pd

_SPECIALIST = r"(?:, specialist for task (\d+))?"


def labelled_configuration(label: str, space: Space) -> Configuration:
    """Format 1 kept a configuration only as its label."""
    texts = re.fullmatch((" ".join(f"{re.escape(name)}=(.*?)" for name in space) or "default") + _SPECIALIST, label)
    foreign = UsageError(f"the study names the configuration {label!r}, which is not in its search space")
    if not texts:
        raise foreign

    def value(name: str, axis: Axis, text: str) -> Any:
        if isinstance(axis, Range) and (name, text) != ("constraint", "0"):
            return int(text) if axis.whole else float(text)
        listed = [] if isinstance(axis, Range) else axis
        # Text such as FALSE was left unquoted.
        for each in chain((x for x in listed if format_value(x) == text), (x for x in listed if x == text)):
            return each
        if (name, text) != ("constraint", "0"):  # a plain twin's constraint is not listed
            raise foreign
        return 0.0

    *parts, task = texts.groups()
    values = {name: value(name, axis, text) for (name, axis), text in zip(space.items(), parts, strict=True)}
    return Configuration.of(values, None if task is None else int(task))


def upgraded_table(name: str, table: "pd.DataFrame") -> "pd.DataFrame":
    """Format 1 had only the paper's algorithm, with or without a constraint."""
    if "algorithm" in table or "config" not in table:
        return table
    table = table.copy()
    for side in filter(lambda side: f"{side}config" in table, ("", "versus_")):
        labels = table[f"{side}config"]
        is_constrained = labels.str.contains(r"(?:^| )constraint=(?!0(?:$|[ ,]))")
        names = is_constrained.map({False: "usfa", True: "constrained-usfa"}).astype("str")
        table.insert(table.columns.get_loc(f"{side}config") if side else 1, f"{side}algorithm", names)
    return table.assign(own_method="CGPI-T", config_values="") if name == "agents" else table


def agents_of_format_1(agents: "pd.DataFrame") -> "pd.DataFrame":
    """The agents table with only the columns that it had, to check against a stored hash."""
    return agents.drop(columns=["algorithm", "own_method", "config_values"])


def upgraded_point(point: dict[str, Any]) -> dict[str, Any]:
    """A point of a learning curve."""
    if "logged" in point:
        return point
    logged = _logged(point["updates"], point["total_loss"], point.get("reward_totals"))
    diagnostics = {f"singular_value{index}": value for index, value in enumerate(point.get("singular_values", []))}
    return {
        "source_returns": point["source_returns"],
        "logged": logged,
        "diagnostics": diagnostics,
        "origin": point["origin"],
    }


def upgraded_checkpoint(state: Arrays) -> Arrays:
    if "total_loss" not in state:
        return state
    logged = _logged(state["updates"], state["total_loss"], state.get("reward_totals"))
    return state | {
        "adam.steps": state["updates"],
        "replay.steps": state["steps"],
        "replay.truncated": np.zeros_like(state["replay.terminated"]),  # the paper's learner never reads it
        **{f"logged.{name}": np.array(totals, float) for name, totals in logged.items()},
    }


def _logged(updates: Any, total_loss: Any, reward_totals: Any) -> dict[str, list[Any]]:
    logged = {"loss": [updates, total_loss]}
    if reward_totals is not None:
        count, squared_error, below_floor = reward_totals
        logged |= {"reward_loss": [count, squared_error], "below_floor": [count, below_floor]}
    return logged
