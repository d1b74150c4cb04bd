"""`cgpi render`."""

from pathlib import Path

import gymnasium
import numpy as np
from pydantic import Field

from cgpi_ray.cli.commands.stored import NETWORK_HINT, stored_methods
from cgpi_ray.envs.tasks import target_tasks
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.evaluation.choice import playable
from cgpi_ray.execution.work import evaluator_of
from cgpi_ray.experiment.identities import Identities
from cgpi_ray.experiment.launch.bundle import UserCode
from cgpi_ray.experiment.reader import Study
from cgpi_ray.report.video import MAX_STEPS, side_by_side
from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.numbers import Count, Whole, format_value
from cgpi_ray.study.request import Trial
from cgpi_ray.study.runs import RunFiles


class _Scene(Settings):
    seed: Whole
    episode: Whole = Field(ge=0)
    steps: Count = Field(le=MAX_STEPS)


def render(
    study: Path,
    request: str | None,
    target: str | None,
    methods: str | None,
    seed: str | None,
    config: str | None,
    env: str | None,
    network: str | None,
    episode: str | None,
    steps: str | None,
    out: str | None,
) -> None:
    scene = _Scene.checked(seed=seed or 0, episode=episode or 0, steps=steps or MAX_STEPS)
    names, file = methods or "GPI-S,GPI-T,CGPI-T", Path(out or "render.gif").expanduser()
    if file.suffix.lower() != ".gif":
        raise UsageError(f"--out must end in .gif; got {file}")
    stored = Study(study, request)
    winners = stored.ranking.query("rank == 1").set_index("env")["config"]
    name = env if env in winners.index else winners.index[0]
    trial = stored.trial(scene.seed, config or winners[name], name)
    if env and env != name and ":" not in env and env not in gymnasium.registry:
        raise unknown("env", env, winners.index)
    asked = stored.files.request()
    chosen = playable(names, stored_methods(asked, names))
    # The environment need only behave as it did, since one often learns to draw itself after training.
    world = asked.code_refs.environment(trial.arm.name, trial.arm.env, None if env == name else env)
    user_code = UserCode(world, asked.code_refs.network_of(trial.run.network, network, NETWORK_HINT), chosen)
    Identities(stored.files.folder).require_network(trial.run.network, user_code.network)
    tasks = (
        target_tasks(target, user_code.env.d, user_code.env.goals)
        if target
        else np.array([_most_telling(stored, trial)])
    )
    if len(tasks) > 1:
        raise UsageError(f"--target takes one vector, such as {','.join(map(format_value, tasks[0].tolist()))}")

    evaluator = evaluator_of(
        user_code, trial.run, RunFiles(stored.files.folder, trial.run).late_weights(trial.steps), trial.lowest_rewards
    )
    gif, totals = side_by_side(evaluator, user_code.env, chosen, tasks[0], scene.episode, scene.steps)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gif)
    returns = ", ".join(f"{method} {total:.2f}" for method, total in zip(chosen, totals, strict=True))
    print(
        f"{trial}, target {','.join(map(format_value, tasks[0].tolist()))}; returns: {returns}\nGIF: {file.absolute()}"
    )


def _most_telling(study: Study, trial: Trial) -> list[float]:
    """The target on which this agent's CGPI-T and GPI-T are furthest apart, in either direction."""
    scores = study.agent_scores.set_index(["env", "config", "seed"]).sort_index()
    if trial.place not in scores.index:
        return trial.arm.targets[0]
    returns = scores.loc[trial.place].pivot(index="task", columns="method", values="episode_return")
    return trial.arm.targets[(returns["CGPI-T"] - returns["GPI-T"]).abs().idxmax()]
