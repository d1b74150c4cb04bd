"""A request's plan, worded once for the terminal and the page."""

import dataclasses
from collections.abc import Iterator

from cgpi_ray.experiment.stages import Stage, stages
from cgpi_ray.settings.numbers import counted
from cgpi_ray.settings.space import axis_text
from cgpi_ray.study.records import Change, pin_flag
from cgpi_ray.study.request import Request
from cgpi_ray.study.runs.run import PAPER


def plan_lines(request: Request) -> Iterator[str]:
    for arm in request.arms:
        budget = request.budget_of(arm)
        is_named = len(request.suites[arm.name]) > 1 or arm.algorithm.name != PAPER
        axes = "; ".join(f"{name}={axis_text(axis)}" for name, axis in arm.space.items())
        configs = counted(budget.samples or len(arm.configurations), "configuration")
        asked = f" from Optuna, {budget.round_size} at a time" * bool(budget.samples)
        yield f"{arm.name}{f', {arm.algorithm.name}' * is_named}: {configs}{asked} ({axes or 'the defaults'})"
        for stage in stages(request, arm):
            if stage.round:
                continue
            if stage.round == 0:  # it speaks for all rounds
                stage = dataclasses.replace(stage, configs=budget.samples or 0)
            span = f"{stage.start:,} to {stage.stop:,}" if stage.start else f"{stage.stop:,}"
            yield f"  {_purpose(stage)} × {counted(len(stage.seeds), 'seed')} × {span} steps"
        yield (
            f"  evaluate each {'stored reported' if request.stored_only else 'full-budget'} agent: "
            f"{counted(len(request.methods_of(arm)), 'method')} × "
            f"{counted(len(arm.targets), 'target')} × {counted(budget.episodes, 'episode')}"
        )
        if earlier := [each for each in request.evaluations(arm, "reported") if each.step < budget.steps]:
            steps = " / ".join(f"{each.step:,}" for each in earlier)
            yield f"  and the reported agents at steps {steps}, with {counted(earlier[0].episodes, 'episode')}"


def change_line(change: Change) -> str:
    subject = change.subject
    if change.is_pinned:
        return f"Pinned: {subject} keeps its stored work, though it has changed in {change.listed}."
    redone = "played" if subject.kind == "method" else "trained"
    hint = f" If it does the same as before, keep the stored work with {pin_flag(change)}" * change.can_be_pinned
    what = "It is" if subject.kind == "method" else "Its agents are"
    return f"Changed: {subject}, in {change.listed}. {what} {redone} again, and nothing is deleted.{hint}"


def _purpose(stage: Stage) -> str:
    configs = counted(stage.configs, "configuration")
    if stage.shared:
        return f"train the plain half that the {stage.role} agents share: {configs}"
    if stage.role == "tuning":
        return f"tune on source tasks: {configs}"
    if stage.role == "specialist":
        return f"train specialists with the winner's settings: {counted(stage.configs, 'target')}"
    return "report: the winner" if stage.configs == 1 else "report: the winner and its plain twin"
