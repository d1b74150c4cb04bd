"""The paper's learner and its random numbers, below the public interface."""

from types import SimpleNamespace

import numpy as np

from cgpi_ray import Agent
from cgpi_ray.algorithms.choice import agent_spec, default_settings, network_kind
from cgpi_ray.algorithms.networks.kinds import MLP, with_settings
from cgpi_ray.algorithms.randomness import BLOCK_STEPS, StepDraws
from cgpi_ray.algorithms.training.learner import Learner
from cgpi_ray.algorithms.usfa import USFA
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.settings.hyperparameters import Hyperparameters


def paper_spec(env, sources, settings, network=None):
    return agent_spec(None, with_settings(network_kind(USFA, env, network), {}), network, dict(settings), sources)


def paper_learner(env, sources, settings, network=None, **facts):
    return Learner(env, paper_spec(env, sources, settings, network), **facts)


def mlp_agent(weights, sources):
    return Agent(agent_spec(None, MLP, None, dict(Hyperparameters()), sources), [weights])


def draw_block(seed, block, sources, actions, settings):
    draws, steps = StepDraws(seed, sources, actions, settings), range(block * BLOCK_STEPS, (block + 1) * BLOCK_STEPS)
    explored = (draws.random_action(step, settings.epsilon) for step in steps)
    return SimpleNamespace(
        task=np.array([draws.source(step) for step in steps], np.float32),
        policies=np.array([draws.source(step) + draws.noise(step) for step in steps], np.float32),
        random_action=[-1 if action is None else action for action in explored],
        minibatch=np.array([draws.slots(step) for step in steps]),
        spanned=np.array([draws.spanned_task(step) for step in steps]),
    )


def own_learner(env, algorithm, fork=0, **settings):
    env = EnvInfo(env)
    sources, kind = env.tasks.sources(None), with_settings(network_kind(algorithm, env, None), {})
    spec = agent_spec(algorithm, kind, None, dict(default_settings(algorithm, env).changed(settings)), sources)
    return Learner(env, spec, seed=0, fork=fork, lowest_rewards=env.lowest_rewards(sources))
