"""The paper's Reacher: Gymnasium's two-joint arm with nine torques and four fixed goals."""

import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import njit

from cgpi_ray.envs.vector import BuiltIn, VectorEnv, require_action
from cgpi_ray.settings.hyperparameters import Hyperparameters

GOALS = np.array([[0.1, 0.0], [0.0, 0.1], [-0.1, 0.0], [0.0, -0.1]])
TORQUES = np.array([[action % 3 - 1, action // 3 - 1] for action in range(9)], float)
PHYSICS_STEPS = 2
OBSERVATIONS = 11
# The arm's length plus a goal's distance from its base.
FARTHEST = 0.31


@njit(cache=True)
def _sense(qpos: np.ndarray, qvel: np.ndarray, tip: np.ndarray, obs: np.ndarray, phi: np.ndarray) -> None:
    """Fills zeroed `obs` and `phi`. The model's own target rests at the origin, level with the fingertip."""
    for joint in range(2):
        obs[joint] = math.cos(qpos[joint])
        obs[2 + joint] = math.sin(qpos[joint])
        obs[6 + joint] = qvel[joint]
        obs[8 + joint] = tip[joint]
    for goal in range(len(GOALS)):
        phi[goal] = -math.sqrt((tip[0] - GOALS[goal, 0]) ** 2 + (tip[1] - GOALS[goal, 1]) ** 2)


class Reacher(BuiltIn):
    """The reward is φ: minus the fingertip's distance to each goal."""

    chosen = Hyperparameters()

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = Box(-np.inf, np.inf, (OBSERVATIONS,), np.float64)
        self.action_space = Discrete(len(TORQUES))
        self.reward_space = Box(-FARTHEST, 0.0, (len(GOALS),), np.float64)
        self.model = mujoco.MjModel.from_xml_path(str(files("gymnasium") / "envs/mujoco/assets/reacher.xml"))
        # No two geoms of this model can collide; not looking saves a fifth of the time and changes no bit.
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
        self.data = mujoco.MjData(self.model)
        self.sensors = self.data.qpos, self.data.qvel, self.data.body("fingertip").xpos

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:] = *self.np_random.uniform(-0.1, 0.1, 2), 0, 0
        self.data.qvel[:2] = self.np_random.uniform(-0.005, 0.005, 2)
        mujoco.mj_forward(self.model, self.data)
        return self._observe()[0], {}

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict]:
        require_action(action, len(TORQUES))
        self.data.ctrl = TORQUES[action]
        mujoco.mj_step(self.model, self.data, PHYSICS_STEPS)
        return *self._observe(), False, False, {}

    def _observe(self) -> tuple[np.ndarray, np.ndarray]:
        obs, phi = np.zeros(OBSERVATIONS), np.zeros(len(GOALS))
        _sense(*self.sensors, obs, phi)
        return obs, phi

    def render(self) -> Any:
        from cgpi_ray.envs.builtin.pictures import reacher_picture  # loads Pillow

        return reacher_picture(
            np.array([self.data.body(name).xpos[:2] for name in ("body0", "body1", "fingertip")]), GOALS
        )

    def vector_env(self) -> VectorEnv:
        return _Arms(self)


@njit(cache=True)
def _swap_in(
    state: np.ndarray, action: int, qpos: np.ndarray, qvel: np.ndarray, warmstart: np.ndarray, ctrl: np.ndarray
) -> None:
    for dof in range(len(qpos)):
        qpos[dof], qvel[dof], warmstart[dof] = state[0, dof], state[1, dof], state[2, dof]
    ctrl[0], ctrl[1] = TORQUES[action, 0], TORQUES[action, 1]


@njit(cache=True)
def _swap_out(
    state: np.ndarray,
    obs: np.ndarray,
    phi: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    tip: np.ndarray,
    warmstart: np.ndarray,
) -> None:
    for dof in range(len(qpos)):
        state[0, dof], state[1, dof], state[2, dof] = qpos[dof], qvel[dof], warmstart[dof]
    _sense(qpos, qvel, tip, obs, phi)


class _Arms(VectorEnv):
    """All episodes take turns in one MjData, which then stays in the processor's cache."""

    def __init__(self, arm: Reacher) -> None:
        self._arm = arm

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        arm, count = self._arm, len(seeds)
        self._obs, self._phi = np.zeros((count, OBSERVATIONS)), np.zeros((count, len(GOALS)))
        self._ended = np.zeros(count, bool)
        self._episodes = list(zip(np.zeros((count, 3, arm.model.nv)), self._obs, self._phi, strict=True))
        for seed, episode in zip(seeds, self._episodes, strict=True):
            arm.reset(seed=seed)
            _swap_out(*episode, *arm.sensors, arm.data.qacc_warmstart)
        return self._obs

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        model, data = self._arm.model, self._arm.data
        (qpos, qvel, tip), warmstart, ctrl = self._arm.sensors, data.qacc_warmstart, data.ctrl
        for action, (state, obs, phi) in zip(actions.tolist(), self._episodes, strict=True):
            _swap_in(state, action, qpos, qvel, warmstart, ctrl)
            mujoco.mj_step(model, data, PHYSICS_STEPS)
            _swap_out(state, obs, phi, qpos, qvel, tip, warmstart)
        return self._obs, self._phi, self._ended
