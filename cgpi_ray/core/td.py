"""The equations of one update. Each takes NumPy arrays or torch tensors.

Shapes are written with N for transitions, P for policy vectors, A for actions and d for features. The source is
Kim, Park and Kim (2022), "Constrained GPI for Zero-Shot Transfer in Reinforcement Learning", which trains the universal
successor features approximator of Borsa et al. (2019). docs/method.md has the whole step.
"""

from typing import Any

import numpy as np

Array = Any


def bootstrap(online_psi: Array, target_psi: Array, z: Array) -> Array:
    """ψ_target(s', z)[a'] (N, P, d), where a' = argmax_a ψ(s', z)[a]·z is chosen by the online network.

    Both ψ are (N, P, A, d) and z is (N, P, d). Choosing and valuing with different networks is double Q-learning
    (van Hasselt et al. 2016).
    """
    best = (online_psi * z[:, :, None]).sum(-1).argmax(-1)
    return target_psi[np.arange(len(z))[:, None], np.arange(z.shape[1]), best]


def td_target(phi: Array, discount: Array, next_psi: Array) -> Array:
    """y = φ + γ ψ' (N, P, d), for phi (N, d) and next_psi (N, P, d). The discount (N,) is 0 after a terminal step."""
    return phi[:, None] + discount[:, None, None] * next_psi


def td_loss(psi: Array, target: Array) -> Array:
    """The mean of (ψ(s, z)[a] − y)² over transitions, policy vectors and features. Both are (N, P, d)."""
    return ((psi - target) ** 2).mean()


def bounds_loss(q: Array, lower: Array, upper: Array) -> Array:
    """The mean of relu(L − Q) + relu(Q − U), which constrained training adds to the loss. All are (N, A)."""
    return ((lower - q).clip(0) + (q - upper).clip(0)).mean()
