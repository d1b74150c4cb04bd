"""`Env`: an environment with the settings that fit it for successor features."""

from collections.abc import Callable
from typing import Any

import gymnasium

SETTINGS = ("features", "reward_bounds", "lowest_rewards", "horizon", "action_grid")


class Env:
    """Stands wherever an `env` does. Nothing is made or checked until it is used.

    - `features`: φ for a scalar reward, as a function of any of obs, action, next_obs, reward and info, by name.
    - `reward_bounds`: (low, high) limits on φ, in place of the environment's `reward_space`.
    - `lowest_rewards`: the lowest one-step reward of all sources or of each, where that is tighter.
    - `horizon`: the most steps in an episode.
    - `action_grid`: for continuous actions, the values on each axis, or a list of the actions themselves.

    Other keywords go to the environment's constructor.
    """

    def __init__(
        self,
        env: "EnvLike",
        /,
        *,
        features: Callable[..., Any] | str | None = None,
        reward_bounds: Any = None,
        lowest_rewards: Any = None,
        horizon: int | None = None,
        action_grid: Any = None,
        **arguments: Any,
    ) -> None:
        given = zip(SETTINGS, (features, reward_bounds, lowest_rewards, horizon, action_grid), strict=True)
        self.env: str | Callable[..., gymnasium.Env] = env.env if isinstance(env, Env) else env
        self.settings: dict[str, Any] = env.settings if isinstance(env, Env) else {}
        self.settings = self.settings | {name: value for name, value in given if value is not None}
        self.arguments: dict[str, Any] = (env.arguments if isinstance(env, Env) else {}) | arguments


EnvLike = str | Callable[..., gymnasium.Env] | Env
