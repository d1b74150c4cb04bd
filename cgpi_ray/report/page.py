"""report.html, which needs no network, with its figures and tables as files beside it."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader

from cgpi_ray.paths import slug
from cgpi_ray.report import sections
from cgpi_ray.report.algorithm_sections import algorithm_differences_section, algorithms_section
from cgpi_ray.report.feature_sections import feature_sections
from cgpi_ray.report.figures import training as training_figures
from cgpi_ray.report.figures import transfer as transfer_figures
from cgpi_ray.report.figures.style import Drawing, figure_style
from cgpi_ray.report.headline import finding
from cgpi_ray.report.names import finalist_names, has_several_algorithms
from cgpi_ray.report.plan import plan_lines
from cgpi_ray.report.sections import Section
from cgpi_ray.report.tables import table_files
from cgpi_ray.settings.numbers import counted
from cgpi_ray.study.request import Request
from cgpi_ray.study.results import Finalist, Results

_WORK_COLUMNS = ["env", "algorithm", "config", "role", "seed", "work", "steps"]


def request_report(request: Request, results: Results, provisional: str = "") -> dict[str, bytes]:
    """The report's files by relative path. `provisional` says why, if the sweep is not finished."""
    protocol = [f"A {request.budget_name} budget; request {request.key}.", *plan_lines(request)]
    return _report(request.name, results, request, protocol, request.command, provisional)


def comparison_report(requests: Mapping[str, Request], results: Results, command: str) -> dict[str, bytes]:
    protocol = ["The reported agents of all these studies share one normalisation."]
    for name, request in requests.items():
        protocol += [
            "",
            f"{name}: a {request.budget_name} budget; request {request.key}.",
            *plan_lines(request),
        ]
    return _report(" against ".join(requests), results, None, protocol, command, "")


def contents(results: Results, request: Request | None) -> Iterator[tuple[str, Section | Drawing]]:
    """One environment's tables and figures in reading order, each with whom it is about if there are several."""
    parts = [("", item) for item in _overview(results)]
    names = finalist_names(results)
    parts += [(name * (len(names) > 1), item) for each, name in names.items() for item in _transfer(results, each)]
    parts += [("", training_figures.learning_curves(results)), ("", training_figures.logged_numbers(results))]
    if request:
        parts += [(name, item) for name, own in sections.searches(results) for item in _tuning(own, request, name)]
    return ((name, item) for name, item in parts if item and not (isinstance(item, Section) and item.table.empty))


def _is_scored(results: Results) -> bool:
    return results.agent_scores["score"].notna().any()


def _overview(results: Results) -> Iterator[Section | Drawing | None]:
    if has_several_algorithms(results):
        yield algorithms_section(results)
        yield algorithm_differences_section(results)
    if _is_scored(results):
        yield transfer_figures.aggregates(results)
        yield sections.differences_section(results)


def _transfer(results: Results, finalist: Finalist) -> Iterator[Section | Drawing | None]:
    yield sections.transfer_section(results, finalist)
    yield from feature_sections(results, finalist)
    if _is_scored(results):
        yield sections.aggregates_section(results, finalist)
        yield transfer_figures.profiles(results, finalist)
        yield transfer_figures.gains(results, finalist)
        yield transfer_figures.bounding(results, finalist)
        yield transfer_figures.over_training(results, finalist)


def _tuning(results: Results, request: Request, algorithm: str) -> Iterator[Section | Drawing | None]:
    yield training_figures.ranking(results)
    yield training_figures.effects(results, request)
    yield training_figures.source_against_transfer(results)
    yield sections.ranking_section(results, algorithm=algorithm)


def _report(
    title: str, results: Results, request: Request | None, protocol: list[str], command: str, provisional: str
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    envs = []
    with figure_style():
        for env in results.envs:
            own, items = results.on(env), []
            for name, item in contents(own, request):
                about = [env] * (len(results.envs) > 1) + [name] * bool(name)
                items.append(_filed(item, about, files))
            envs.append({"name": env, "finding": finding(own), "contents": items, "failures": sections.failures(own)})
    origins = (
        results.provenance.drop(columns=_WORK_COLUMNS)
        .fillna("")
        .value_counts(sort=False)
        .reset_index()
        .to_dict("records")
    )
    templates = Environment(loader=PackageLoader("cgpi_ray.report", "."), autoescape=True, trim_blocks=True)
    facts = {
        "title": title,
        "envs": envs,
        "protocol": protocol,
        "command": command,
        "provisional": provisional,
        "origins": origins,
    }
    return files | {"report.html": templates.get_template("page.html").render(**facts, counted=counted).encode()}


def _filed(item: Section | Drawing, about: list[str], files: dict[str, bytes]) -> dict[str, Any]:
    """Adds the item's files, and returns what the page needs of it."""
    folder, made = ("figures", item.files()) if isinstance(item, Drawing) else ("tables", table_files(item))
    stem = f"{folder}/{'-'.join([*map(slug, about), item.name])}"
    while any(f"{stem}.{suffix}" in files for suffix in made):  # two names can share a slug
        stem += "-again"
    files |= {f"{stem}.{suffix}": data for suffix, data in made.items()}
    shown = {"item": item, "file": stem, "suffixes": list(made)}
    if isinstance(item, Drawing):
        return shown | {"title": ": ".join([item.title, *about[-1:]]), "png": base64.b64encode(made["png"]).decode()}
    return shown | {"title": item.title}
