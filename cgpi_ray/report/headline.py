"""The finding that opens the report and closes the terminal's results."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from cgpi_ray.algorithms.base import POLICY
from cgpi_ray.evaluation.methods import REFERENCES
from cgpi_ray.experiment.scoring.scores import affordable_resamples
from cgpi_ray.report.estimates import NO_SPREAD, estimate_text
from cgpi_ray.report.names import finalist_names, has_several_algorithms, listed
from cgpi_ray.settings.numbers import counted
from cgpi_ray.stats.aggregates import metrics
from cgpi_ray.stats.contests import Standing, standings
from cgpi_ray.stats.intervals import MIN_SEEDS, Bootstrap
from cgpi_ray.stats.matrices import Matrix, matrices
from cgpi_ray.study.results import Finalist, Results


class Entrant(NamedTuple):
    """A finalist, by its name, under one method."""

    name: str
    method: str


def finding(results: Results) -> str:
    """For one environment: the best algorithm, or else the best of several configurations, or the best method."""
    env, names, several = results.envs[0], finalist_names(results), has_several_algorithms(results)
    scores = results.agent_scores.dropna(subset="score")
    scores = scores[(scores["role"] == "reported") & ~scores["method"].isin(list(REFERENCES))]
    if scores.empty:
        subjects = "algorithms" if several else "methods"
        return f"On {env}, every return on a target was the same, so nothing separates the {subjects}."
    codes, keys = pd.MultiIndex.from_frame(scores[["algorithm", "config", "method"]]).factorize()
    entrants = [Entrant(names[Finalist(algorithm, config)], method) for algorithm, config, method in keys]
    table = {entrants[code]: matrix for code, matrix in matrices(scores.assign(method=codes)).items()}
    bootstrap = Bootstrap(interval="agents", resamples=affordable_resamples(scores), seed=0)
    if not several:
        return headline(env, table, bootstrap)
    own = [Entrant(name, results.own_method(finalist)) for finalist, name in names.items()]
    return algorithms_headline(env, {entrant: table[entrant] for entrant in own}, bootstrap)


def algorithms_headline(env: str, table: Mapping[Entrant, Matrix], bootstrap: Bootstrap) -> str:
    """`table` holds each algorithm under its own method. One contest takes all the risk, so nothing else is claimed."""
    (standing,) = standings(table, [list(table)], bootstrap)
    first, second, *others = standing.iqm
    methods = list(dict.fromkeys(entrant.method for entrant in table))
    under = f"under {methods[0]}" if len(methods) == 1 and POLICY not in methods else "each under its own method"
    winner = f"{first.name} is {'the best algorithm' if others else 'better'}"
    text = (
        f"On {env}, {under}, {first.name} has the highest IQM, {standing.iqm[first]:.2f}, against "
        f"{standing.iqm[second]:.2f} for {'the next, ' * bool(others)}{second.name}: "
        f"{_verdict(table, standing, winner)}."
    )
    if standing.beaten and not standing.has_winner:
        text += f" {first.name} is better than {listed(rival.name for rival in standing.beaten)}."
    if len(through_psi := [method for method in methods if method != POLICY]) > 1:
        uses = "; ".join(
            f"{method} for {listed(entrant.name for entrant in table if entrant.method == method)}"
            for method in through_psi
        )
        text += (
            f" Their own methods differ ({uses}), so a lead may come from the way of acting. The differences under "
            "the same method compare the training alone."
        )
    return text


def headline(env: str, table: Mapping[Entrant, Matrix], bootstrap: Bootstrap) -> str:
    groups = _groups(table)
    if len({entrant.name for entrant in table}) > 1:
        return f"On {env} {_best_configuration(table, groups, bootstrap)}"
    if len(table) == 1:
        (iqm,) = (metrics(matrix.scores)[0, 0] for matrix in table.values())
        return f"On {env}, the agents' own policy has an IQM of {iqm:.2f}. There is no other method to compare it with."
    if len(groups) == 1:
        return f"On {env}, every method scored the same with every seed, so nothing separates them."
    return f"On {env}, {_best_method(table, groups, bootstrap)}"


def _groups(table: Mapping[Entrant, Matrix]) -> dict[str, list[str]]:
    """Methods with the same scores throughout, by the first one's name. Neither can beat the other, so one enters."""
    by_method: dict[str, dict[str, Matrix]] = {}
    for entrant, matrix in table.items():
        by_method.setdefault(entrant.method, {})[entrant.name] = matrix

    def are_equal(ours: dict[str, Matrix], theirs: dict[str, Matrix]) -> bool:
        return ours.keys() == theirs.keys() and all(ours[config].equals(theirs[config]) for config in ours)

    groups: dict[str, list[str]] = {}
    for method, own in by_method.items():
        groups.setdefault(next((first for first in groups if are_equal(by_method[first], own)), method), []).append(
            method
        )
    return groups


def _best_method(table: Mapping[Entrant, Matrix], groups: dict[str, list[str]], bootstrap: Bootstrap) -> str:
    (standing,) = standings(table, [[entrant for entrant in table if entrant.method in groups]], bootstrap)
    first, second, *_ = standing.iqm
    name, *alike = groups[first.method]
    text = (
        f"{name} has the highest IQM, {standing.iqm[first]:.2f}, against {standing.iqm[second]:.2f} for the next, "
        f"{second.method}: {_verdict(table, standing, f'{name} is the best method')}."
    )
    if standing.beaten and not standing.has_winner:
        text += f" {name} is better than {listed(each for rival in standing.beaten for each in groups[rival.method])}."
    return text + (f" {listed(alike)} scored the same as {name} throughout." if alike else "")


def _best_configuration(table: Mapping[Entrant, Matrix], groups: dict[str, list[str]], bootstrap: Bootstrap) -> str:
    """Configurations meet under the same method. One that lacks the method enters with all that it has."""
    entrants = [entrant for entrant in table if entrant.method in groups]
    contests = [
        [entrant for entrant in entrants if entrant.method == method or (entrant.name, method) not in table]
        for method in groups
    ]
    outcomes = dict(zip(groups, standings(table, contests, bootstrap), strict=True))
    led = {method: each for method, each in outcomes.items() if next(iter(each.iqm)).method == method}
    method = max(led, key=lambda method: max(led[method].iqm.values()))
    standing = led[method]
    first, second, *_ = standing.iqm

    def named(entrant: Entrant, method: str) -> str:
        return entrant.name + f" under {entrant.method}" * (entrant.method != method)

    winner = f"{first.name} is {'better' if len(standing.iqm) == 2 else 'the best'}"
    text = (
        f"under {method}, {first.name} has an IQM of {standing.iqm[first]:.2f} against "
        f"{standing.iqm[second]:.2f} for {named(second, method)}: {_verdict(table, standing, winner)}."
    )
    claims: dict[str, list[str]] = {}
    for other, each in led.items():
        if each.beaten and not (other == method and each.has_winner):
            rivals = listed(sorted(named(rival, other) for rival in each.beaten))
            claims.setdefault(f"{next(iter(each.iqm)).name} is better than {rivals}", []).extend(groups[other])
    return text + "".join(f" Under {listed(methods)}, {claim}." for claim, methods in claims.items())


def _verdict(table: Mapping[Entrant, Matrix], standing: Standing, winner: str) -> str:
    value, low, high = standing.lead
    *fewer, most = seeds = sorted({len(table[entrant].seeds) for entrant in list(standing.iqm)[:2]})
    over = "over " + listed([*map(str, fewer), counted(most, "seed")])
    difference = f"a difference of {estimate_text(value, low, high, '+')} {over}"
    if seeds[0] < MIN_SEEDS:
        return f"{difference}, so there are too few seeds to judge it"
    if math.isnan(low):
        return f"{difference}. It has no interval: {NO_SPREAD}"
    level = f"a {100 * standing.confidence:.4g}% interval, as the two were picked on these scores"
    if standing.has_winner:
        return f"{difference} ({level}), so {winner}"
    if low > 0 and len(standing.iqm) > 2:
        return f"{difference} ({level}), but it is not shown to beat all the rest"
    return f"{difference} ({level}), so neither is shown to be better"
