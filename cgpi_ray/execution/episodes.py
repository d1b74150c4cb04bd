"""A few of an agent's episodes, kept so that a later launch can check the environment where trained agents go."""

from itertools import islice

import numpy as np

from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.seeding import borrowed_generators
from cgpi_ray.evaluation.methods import METHODS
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
    episodes = []
    for task in tasks:
        with borrowed_generators(), env.make() as world:
            steps = list(
                islice(evaluator.episode(world, "GPI-ST", METHODS["GPI-ST"], np.array(task), 0), _MOST_STEPS + 1)
            )
        actions = [action for action, _ in steps[1:]]
        digest = env.episode_digest(task, actions)
        episodes.append(Episode(task=task, actions=actions, digest=digest, episode_return=steps[-1][1]))
    return episodes
