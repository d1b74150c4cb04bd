"""`cgpi render`."""

from pathlib import Path

import gymnasium
import numpy as np
from pydantic import Field

from cgpi_ray.cli.commands.stored import ALGORITHM_HINT, NETWORK_HINT, moved_algorithms, stored_methods
from cgpi_ray.errors import UsageError, unknown
from cgpi_ray.evaluation.choice import playable
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.experiment.reader import Study
from cgpi_ray.report.video import MAX_STEPS, side_by_side
from cgpi_ray.settings.base import Settings
from cgpi_ray.settings.numbers import Count, Whole, format_value
from cgpi_ray.study.request import Trial
from cgpi_ray.study.runs.files import RunFiles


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
    algorithm: str | None = None,
    code: str | None = None,
) -> None:
    scene = _Scene.checked(seed=seed or 0, episode=episode or 0, steps=steps or MAX_STEPS)
    file = Path(out or "render.gif").expanduser()
    if file.suffix.lower() != ".gif":
        raise UsageError(f"--out must end in .gif; got {file}")
    stored = Study(study, request)
    asked = stored.files.request()
    name = env if env in asked.suites else next(iter(asked.suites))
    if env and env != name and ":" not in env and env not in gymnasium.registry:
        raise unknown("env", env, asked.suites)
    if not (algorithm or config):
        algorithm, config = stored.ranking.query("rank == 1 and env == @name")[["algorithm", "config"]].iloc[0]
    trial = stored.trial(scene.seed, config, name, algorithm)
    record = trial.arm.algorithm
    spec = stored.spec_of(
        trial, moved_algorithms(asked, code).get(record.name), network, (ALGORITHM_HINT, NETWORK_HINT)
    )
    names = methods or ("GPI-S,GPI-T,CGPI-T" if trial.arm.gives_psi else record.method)
    chosen = playable(names, stored_methods(asked, names), record.method)
    # The environment need only behave as it did, since one often learns to draw itself after training.
    world = asked.code_refs.environment(name, trial.arm.env, None if env == name else env)
    tasks = world.tasks.targets(target) if target else np.array([_most_telling(stored, trial)])
    if len(tasks) > 1:
        raise UsageError(f"--target takes one vector, such as {','.join(map(format_value, tasks[0].tolist()))}")

    weights = RunFiles(stored.files.folder, trial.run).late_weights(trial.steps)
    evaluator = Evaluator.of(spec, weights, world, trial.lowest_rewards, trial.run.seed)
    gif, totals = side_by_side(evaluator, world, chosen, tasks[0], scene.episode, scene.steps)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gif)
    returns = ", ".join(f"{method} {total:.2f}" for method, total in zip(chosen, totals, strict=True))
    print(
        f"{trial}, target {','.join(map(format_value, tasks[0].tolist()))}; returns: {returns}\nGIF: {file.absolute()}"
    )


def _most_telling(study: Study, trial: Trial) -> list[float]:
    """The target on which this agent's CGPI-T and GPI-T are furthest apart, in either direction."""
    scores = study.agent_scores.set_index(["env", "algorithm", "config", "seed"]).sort_index()
    if trial.place not in scores.index or not trial.arm.gives_psi:
        return trial.arm.targets[0]
    returns = scores.loc[trial.place].pivot(index="task", columns="method", values="episode_return")
    return trial.arm.targets[(returns["CGPI-T"] - returns["GPI-T"]).abs().idxmax()]
