"""The tables that compare algorithms. Each takes one environment's results."""

import pandas as pd

from cgpi_ray.report.estimates import estimate_text
from cgpi_ray.report.names import finalist_names, is_comparison, listed
from cgpi_ray.report.sections import (
    Section,
    gain_columns,
    gain_notes,
    left_out,
    missed_budget,
    source_return,
    too_few_seeds,
)
from cgpi_ray.settings.numbers import counted
from cgpi_ray.study.results import Finalist, Results

_SIDES = ["algorithm", "config", "method", "versus_algorithm", "versus_config", "versus"]


def algorithms_section(results: Results) -> Section:
    """A row for each algorithm, under its own method."""
    names, rows = finalist_names(results), []
    tried = {} if is_comparison(results) else results.ranking.groupby("algorithm", sort=False).size().to_dict()
    for finalist, name in names.items():
        method, summary = results.own_method(finalist), results.of_finalist("summary", finalist)
        iqms = summary[(summary["method"] == method) & (summary["metric"] == "iqm")]
        row = {"algorithm": name, "own method": method, "all targets": "–"}
        row |= {f"{each.targets} targets": estimate_text(each.value, each.low, each.high) for each in iqms.itertuples()}
        row["source return"] = f"{source_return(results, finalist):.2f}"
        if tried:
            row["tried"] = f"{tried[finalist.algorithm]:,}" if finalist.algorithm in tried else "–"
            row["configuration"] = finalist.config
        rows.append(row)

    notes = ["The source return is a mean over the reported agents."]
    if tried:
        notes[0] += " Configurations are chosen on source tasks only."
    if len(set(tried.values())) > 1:
        counts = listed(f"{count:,} for {name}" for name, count in tried.items())
        notes.append(f"The algorithms had different numbers of configurations to try: {counts}.")
    notes += [
        f"{name} was not tuned on its own: it has the settings of its constrained twin."
        for finalist, name in names.items()
        if tried and finalist.algorithm not in tried
    ]
    notes += [
        *(note for finalist in names for note in missed_budget(results, finalist)),
        *too_few_seeds(results.summary.query("role == 'reported'")),
    ]
    seeds = sorted({results.of_finalist("agent_scores", finalist)["seed"].nunique() for finalist in names})
    over = f"{seeds[0]} to " * (len(seeds) > 1) + counted(seeds[-1], "seed")
    title = f"{results.envs[0]}: Algorithms, by the IQM of normalised scores [95% interval], {over}"
    return Section("algorithms", title, pd.DataFrame(rows), notes + left_out(results))


def algorithm_differences_section(results: Results, *, pairs: int | None = None) -> Section:
    """Each algorithm against each earlier one, under their own methods, for at most that many `pairs`.

    Where the two methods differ, the pair also meets under each of them, which compares their training alone.
    """
    names = finalist_names(results)
    own = {finalist: results.own_method(finalist) for finalist in names}
    stored = set(results.differences[_SIDES].itertuples(index=False, name=None))
    every = [(later, earlier) for index, earlier in enumerate(names) for later in list(names)[index + 1 :]]

    def meetings(ours: Finalist, theirs: Finalist) -> list[tuple[str, str]]:
        wanted = dict.fromkeys([(own[ours], own[theirs]), (own[ours],) * 2, (own[theirs],) * 2])
        return [(method, versus) for method, versus in wanted if (*ours, method, *theirs, versus) in stored]

    rows = [(*pair, *methods) for pair in every[:pairs] for methods in meetings(*pair)]
    keys = [(*ours, method, *theirs, versus) for ours, theirs, method, versus in rows]
    # There are no differences if all returns were equal.
    table = pd.DataFrame(keys, columns=_SIDES).merge(results.differences) if keys else results.differences[:0]
    columns = {
        "comparison": [f"{names[ours]} over {names[theirs]}" for ours, theirs, *_ in rows],
        "under": [" / ".join(dict.fromkeys(methods)) for _, _, *methods in rows],
    }
    notes = gain_notes(results, table)
    if hidden := len(every) - len(every[:pairs]):
        notes.append(f"The report has {counted(hidden, 'more pair')}.")
    return Section(
        "algorithm-differences",
        f"{results.envs[0]}: paired differences between the algorithms [95% interval]",
        pd.DataFrame(columns | gain_columns(table, _SIDES)),
        notes,
    )
