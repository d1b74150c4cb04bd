"""A few of an agent's episodes, kept so that a later launch can check the environment where trained agents go."""

import numpy as np

from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.seeding import borrowed_generators
from cgpi_ray.evaluation.rollouts import Evaluator
from cgpi_ray.study.records import Episode

_TASKS_OF_EACH_KIND, _MOST_STEPS = 3, 500


def witness_tasks(sources: list[list[float]], targets: list[list[float]]) -> list[list[float]]:
    """Some of each, evenly spread."""
    return [
        tasks[index]
        for tasks in (sources, targets)
        for index in sorted(set(np.linspace(0, len(tasks) - 1, _TASKS_OF_EACH_KIND).astype(int).tolist()))
    ]


def witness_episodes(evaluator: Evaluator, env: EnvInfo, tasks: list[list[float]]) -> list[Episode]:
    return [_witnessed(evaluator, env, task) for task in tasks]


def _witnessed(evaluator: Evaluator, env: EnvInfo, task: list[float]) -> Episode:
    steps: list[tuple[int, float]] = []
    with borrowed_generators(), env.make() as world:
        method = evaluator.method_or_policy("GPI-ST")
        evaluator.watch(world, method, np.array(task), 0, _MOST_STEPS, lambda *step: steps.append(step))
    actions = [action for action, _ in steps[1:]]
    return Episode(task=task, actions=actions, digest=env.episode_digest(task, actions), episode_return=steps[-1][1])
