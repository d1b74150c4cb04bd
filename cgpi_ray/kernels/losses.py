"""The training step's equations. Each loss comes with its gradient by ψ, for the network to backpropagate."""

import numpy as np
from numba import njit


@njit(cache=True, inline="always")
def _best_action(psi: np.ndarray, state: int, policy: int, task: np.ndarray) -> tuple[int, np.float32]:
    best, highest = 0, np.float32(-np.inf)
    for action in range(psi.shape[2]):
        value = np.float32(0)
        for i in range(len(task)):
            value += psi[state, policy, action, i] * task[i]
        if value > highest:
            best, highest = action, value
    return best, highest


@njit(cache=True)
def behaviour_action(psi: np.ndarray, task: np.ndarray) -> int:
    """argmax_a max_z ψ(s, z)[a]·w, for psi (1, policies, actions, d) and task (d,)."""
    best, highest = _best_action(psi, 0, 0, task)
    for policy in range(1, psi.shape[1]):
        action, value = _best_action(psi, 0, policy, task)
        if value > highest or (value == highest and action < best):
            best, highest = action, value
    return best


@njit(cache=True)
def td_targets(
    next_psi: np.ndarray,
    z: np.ndarray,
    slots: np.ndarray,
    phi: np.ndarray,
    terminated: np.ndarray,
    target_psi: np.ndarray,
    gamma: float,
) -> np.ndarray:
    """y = φ + γ ψ_target(s', z)[a'], with a' = argmax ψ(s', z)·z, of shape (batch, policies, d).

    next_psi and z are the minibatch's; phi, terminated and target_psi are the whole buffer's, indexed by `slots`.
    """
    y = np.empty(z.shape, np.float32)
    for row, slot in enumerate(slots):
        discount = np.float32(0 if terminated[slot] else gamma)
        for policy in range(z.shape[1]):
            best, _ = _best_action(next_psi, row, policy, z[row, policy])
            for i in range(z.shape[2]):
                y[row, policy, i] = phi[slot, i] + discount * target_psi[slot, policy, best, i]
    return y


@njit(cache=True)
def td_loss(psi: np.ndarray, actions: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """mean (ψ(s, z)[a] − y)², for psi (batch, ≥ policies, actions, d), actions (batch,) and y (batch, policies, d)."""
    gradient = np.zeros(psi.shape, np.float32)
    scale, total = np.float32(2 / y.size), 0.0
    for row, action in enumerate(actions):
        for policy in range(y.shape[1]):
            for i in range(y.shape[2]):
                error = psi[row, policy, action, i] - y[row, policy, i]
                gradient[row, policy, action, i] = scale * error
                total += error * error
    return total / y.size, gradient


@njit(cache=True)
def add_bounds_loss(
    psi: np.ndarray, task: np.ndarray, lower: np.ndarray, upper: np.ndarray, weight: float, gradient: np.ndarray
) -> float:
    """weight × mean(relu(L − Q) + relu(Q − U)), for L and U (batch, actions). psi's last policy is w'."""
    scale, total, last = weight / lower.size, 0.0, psi.shape[1] - 1
    for row in range(lower.shape[0]):
        for action in range(lower.shape[1]):
            value = 0.0
            for i in range(len(task)):
                value += psi[row, last, action, i] * task[i]
            below, above = lower[row, action] - value, value - upper[row, action]
            total += max(below, 0.0) + max(above, 0.0)
            for i in range(len(task)):
                gradient[row, last, action, i] += scale * (int(above > 0) - int(below > 0)) * task[i]
    return scale * total
