"""From a sweep's `env` to its problems, each checked to be fit for training."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

from cgpi_ray.algorithms.memory import require_memory
from cgpi_ray.algorithms.networks.choice import Network, kind_of, require_applicable
from cgpi_ray.envs.info import EnvInfo
from cgpi_ray.envs.spec import Env
from cgpi_ray.envs.tasks import source_tasks, target_tasks
from cgpi_ray.errors import UsageError
from cgpi_ray.settings.hyperparameters import Hyperparameters
from cgpi_ray.settings.space import (
    Space,
    grid,
    is_owned,
    label,
    landmarks,
)
from cgpi_ray.study.request import Arm


def environments(
    given: Any, axes: Space, make: Callable[[Env], EnvInfo]
) -> tuple[dict[str, EnvInfo], dict[str, tuple[Any, dict[str, Any]]]]:
    """One for each combination of the env axes, as returns on different environments cannot be ranked together."""
    envs, recipes = {}, {}
    for each, values in product(given if isinstance(given, list | tuple) else [given], grid(axes)):
        env = make(Env(each, **values))
        shown = {name: value for name, value in Env(each).arguments.items() if isinstance(value, str | int | float)}
        name = f"{env.name} {label(shown | values)}" if shown or values else env.name
        if name in envs:
            raise UsageError(f"env lists {name} twice; tell variants apart by an argument, or an axis like env.horizon")
        envs[name], recipes[name] = env, (each, values)
    if not envs:
        raise UsageError("env is empty")
    return envs, recipes


def largest_settings(env: EnvInfo, space: Space) -> list[Hyperparameters]:
    axes = {name: values for name, values in landmarks(space).items() if not is_owned(name)}
    last = {name: values[-1] for name, values in axes.items()}
    return [env.defaults.changed(last | {"hidden": hidden}) for hidden in axes.get("hidden", [env.defaults.hidden])]


def arm_of(name: str, env: EnvInfo, space: Space, network: Network | None, fields: Mapping[str, Any]) -> Arm:
    sources = source_tasks(fields["sources"], env.d, env.goals)
    targets, kind = target_tasks(fields["targets"], env.d, env.goals), kind_of(env, network)
    require_applicable(kind, {name: values[-1] for name, values in landmarks(space).items()})
    for settings in largest_settings(env, space):
        require_memory(env, settings)
    arm = Arm(
        name=name,
        env=env.definition,
        sources=sources.tolist(),
        lowest_rewards=env.lowest_rewards(sources).tolist(),
        targets=targets.tolist(),
        defaults=env.defaults,
        space=space,
        network=kind,
    )
    env.require_ending()
    env.require_floors_hold(sources)
    return arm
