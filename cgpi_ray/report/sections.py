"""The plan and the result tables, worded once for the terminal and the page."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from cgpi_ray.envs.tasks import task_columns
from cgpi_ray.settings.numbers import written
from cgpi_ray.stats.aggregates import MIN_SEEDS
from cgpi_ray.study.request import Problem, Request
from cgpi_ray.study.results import Results
from cgpi_ray.study.stages import Stage, stages
from cgpi_ray.transfer.methods import METHODS

_TARGETS_NAMED = 8


class Section(NamedTuple):
    title: str
    table: pd.DataFrame
    """Text only."""
    notes: list[str]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def plan_lines(request: Request) -> Iterator[str]:
    budget = request.budget
    for problem in request.problems:
        axes = "; ".join(f"{name}={','.join(map(written, values))}" for name, values in problem.space.items())
        yield f"{problem.name}: {_counted(len(problem.configurations), 'configuration')} ({axes or 'the defaults'})"
        for stage in stages(problem, budget):
            span = f"{stage.start:,} to {stage.stop:,}" if stage.start else f"{stage.stop:,}"
            yield f"  {_purpose(stage)} × {_counted(len(stage.seeds), 'seed')} × {span} steps"
        yield (
            f"  evaluate each full-budget agent: {len(METHODS)} methods × {_counted(len(problem.targets), 'target')} × "
            f"{_counted(budget.episodes, 'episode')}"
        )
        replay = max(problem.space.get("replay_size", [problem.defaults.replay_size]))
        if min(budget.steps, budget.tuning_steps) < replay:
            yield f"  note: learning starts only at step {replay:,} (replay_size), so some agents stay untrained"


def _purpose(stage: Stage) -> str:
    configs = _counted(stage.configs, "configuration")
    if stage.shared:
        return f"train the plain half that the {stage.role} agents share: {configs}"
    if stage.role == "tuning":
        return f"tune on source tasks: {configs}"
    return "report: the winner" if stage.configs == 1 else "report: the winner and its plain twin"


def result_sections(request: Request, results: Results, ranks: int | None = None) -> list[Section]:
    sections = []
    for problem in request.problems:
        if len(problem.configurations) > 1:
            sections.append(_ranking(problem, results.ranking[results.ranking["env"] == problem.name], ranks))
        reported = results.agents[(results.agents["env"] == problem.name) & (results.agents["role"] == "reported")]
        sections += [_transfer(problem, agents, results) for _, agents in reported.groupby("config", sort=False)]
    return sections


def _ranking(problem: Problem, ranking: pd.DataFrame, ranks: int | None) -> Section:
    shown = ranking.iloc[:ranks]
    table = pd.DataFrame(
        {
            "configuration": shown["config"],
            "steps": shown["steps"].map("{:,}".format),
            "source score": [f"{row.source_score:.2f}" if not row.failure else "failed" for row in shown.itertuples()],
        }
    )
    notes = [f"{len(ranking) - len(shown)} more are in ranking.csv."] * (len(ranking) > len(shown))
    notes += [
        f"Failed, {row.config}: {row.failure}" for row in ranking[ranking["failure"] != ""].iloc[:ranks].itertuples()
    ]
    return Section(f"{problem.name}: configurations by source score, best first", table, notes)


def _transfer(problem: Problem, agents: pd.DataFrame, results: Results) -> Section:
    config, seeds = agents["config"].iloc[0], len(agents)

    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["env"] == problem.name) & (table["config"] == config) & (table["role"] == "reported")]

    summary = own(results.summary)
    iqm = {
        (row.targets, row.method): _with_interval(row.value, row.low, row.high)
        for row in summary[summary["metric"] == "iqm"].itertuples()
    }
    shares = own(results.agent_scores).groupby("method").mean(numeric_only=True)
    columns = {"method": list(METHODS)}
    columns |= {
        f"{targets} targets": [iqm.get((targets, name), "–") for name in METHODS] for targets in ("all", "harsh")
    }
    for heading, share in (
        ("changed", "action_change"),
        ("raised", "lower_bounded"),
        ("lowered", "upper_bounded"),
        ("tied", "tied"),
    ):
        columns[heading] = [
            f"{shares.loc[name, share]:.1%}" if method.constrained else "" for name, method in METHODS.items()
        ]

    notes = [
        "Shares of: actions changed by the bounds, values raised by L and lowered by U, tied choices.",
        f"Mean source return of these agents: {agents['source_return'].mean():.2f}",
    ]
    if seeds < MIN_SEEDS:
        notes.append(f"No intervals: they need at least {MIN_SEEDS} seeds.")
    if unbounded := shares.loc["CGPI-T", "no_upper_bound"]:
        notes.append(f"{unbounded:.2%} of CGPI-T's action-values had no upper bound.")
    notes += _left_out(problem, results.scale[results.scale["env"] == problem.name])
    failed = results.agents[
        (results.agents["env"] == problem.name) & results.agents["failure"].str.contains("in evaluation")
    ]
    notes += [
        f"Not scored, tuning seed {row.seed} of {row.config}: {row.failure}" for row in failed.head(3).itertuples()
    ]
    title = f"{problem.name}, {config}: IQM of normalised scores [95% interval], {_counted(seeds, 'seed')}"
    return Section(title, pd.DataFrame(columns), notes)


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.2f}" if math.isnan(low) else f"{value:.2f} [{low:.2f}, {high:.2f}]"


def _left_out(problem: Problem, scale: pd.DataFrame) -> list[str]:
    flat = scale.loc[scale["lowest"] == scale["highest"], task_columns(len(problem.targets[0]))].to_numpy().tolist()
    names = [f"({', '.join(map(written, target))})" for target in flat[:_TARGETS_NAMED]]
    more = f" and {len(flat) - len(names)} more (see scale.csv)" * (len(flat) > len(names))
    return [f"Left out, as all returns were equal: {', '.join(names)}{more}"] if flat else []
