"""report.html, which needs no network, with its figures and tables as files beside it."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader

from cgpi_ray.paths import slug
from cgpi_ray.report import sections
from cgpi_ray.report.feature_sections import feature_sections
from cgpi_ray.report.figures import training as training_figures
from cgpi_ray.report.figures import transfer as transfer_figures
from cgpi_ray.report.figures.style import Drawing, figure_style
from cgpi_ray.report.headline import finding
from cgpi_ray.report.plan import plan_lines
from cgpi_ray.report.sections import Section
from cgpi_ray.report.tables import table_files
from cgpi_ray.settings.numbers import counted
from cgpi_ray.study.request import Arm, Request
from cgpi_ray.study.results import Results

_WORK_COLUMNS = ["env", "config", "role", "seed", "work", "steps"]


def request_report(request: Request, results: Results, provisional: str = "") -> dict[str, bytes]:
    """The report's files by relative path. `provisional` says why, if the sweep is not finished."""
    protocol = [f"A {request.budget_name} budget; request {request.key}.", *plan_lines(request)]
    return _report(
        request.name,
        results,
        {arm.name: arm for arm in request.arms},
        protocol,
        request.command,
        provisional,
    )


def comparison_report(requests: Mapping[str, Request], results: Results, command: str) -> dict[str, bytes]:
    protocol = ["The reported agents of all these studies share one normalisation."]
    for name, request in requests.items():
        protocol += [
            "",
            f"{name}: a {request.budget_name} budget; request {request.key}.",
            *plan_lines(request),
        ]
    return _report(" against ".join(requests), results, {}, protocol, command, "")


def contents(results: Results, arm: Arm | None) -> Iterator[tuple[str, Section | Drawing]]:
    """One environment's tables and figures in reading order, each with the configuration that it is about, if any."""
    scored = results.agent_scores["score"].notna().any()
    if scored:
        yield "", transfer_figures.aggregates(results)
        yield "", sections.differences_section(results)
    for finalist in results.finalists:
        yield finalist, sections.transfer_section(results, finalist)
        yield from ((finalist, section) for section in feature_sections(results, finalist))
        if scored:
            yield finalist, sections.aggregates_section(results, finalist)
            draw = (
                transfer_figures.profiles,
                transfer_figures.gains,
                transfer_figures.bounding,
                transfer_figures.over_training,
            )
            yield from ((finalist, drawing) for each in draw if (drawing := each(results, finalist)))
    yield "", training_figures.learning_curves(results)
    if arm and len(results.ranking) > 1:
        drawings = (
            training_figures.ranking(results),
            training_figures.effects(results, arm),
            training_figures.source_against_transfer(results),
        )
        yield from (("", drawing) for drawing in drawings if drawing)
        yield "", sections.ranking_section(results)


def _report(
    title: str, results: Results, arms: Mapping[str, Arm], protocol: list[str], command: str, provisional: str
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    envs = []
    with figure_style():
        for env in results.envs:
            own, items = results.on(env), []
            for finalist, item in contents(own, arms.get(env)):
                about = [env] * (len(results.envs) > 1) + [finalist] * (bool(finalist) and len(own.finalists) > 1)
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
