"""Who the finalists are, and the names that titles, legends and findings give them."""

from collections.abc import Iterable

from cgpi_ray.study.results import Finalist, Results


def has_several_algorithms(results: Results) -> bool:
    return len({finalist.algorithm for finalist in results.finalists}) > 1


def is_comparison(results: Results) -> bool:
    """Whether the results are those of `cgpi compare`, whose configurations are studies."""
    return results.ranking.empty


def is_external(results: Results, finalist: Finalist) -> bool:
    """Whether its curve is an External's: one point, with the steps taken. Any algorithm may log `env_steps`."""
    points = results.of_finalist("curves", finalist)
    return "env_steps" in points and points["env_steps"].notna().all() and points["steps"].nunique() == 1


def finalist_names(results: Results) -> dict[Finalist, str]:
    """For one environment, a name that tells each finalist from the others."""
    finalists = results.finalists
    if not has_several_algorithms(results):
        return {each: each.config for each in finalists}
    return {each: each.algorithm + f" ({each.config})" * is_comparison(results) for each in finalists}


def title_of(results: Results, finalist: Finalist) -> str:
    return f"{results.envs[0]}, {finalist_names(results)[finalist]}"


def listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last
