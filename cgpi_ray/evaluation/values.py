"""What a test-time method sees."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cgpi_ray.core.gpi import gpi_values


class Values:
    """For N states, each with its own target w'. Each array is computed when it is first read."""

    def __init__(
        self,
        psi: np.ndarray,
        sources: np.ndarray,
        target: np.ndarray,
        upper: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> None:
        """psi (N, policies, actions, d) holds the sources' policies, then the target's."""
        self._upper = upper
        self.sources = sources
        """w_i (sources, d)."""
        self.target = target
        """w' (N, d)."""
        self.source_psi = psi[:, : len(sources)]
        """ψ(s, w_i) (N, sources, actions, d)."""
        self.target_psi = psi[:, -1]
        """ψ(s, w') (N, actions, d)."""

    @cached_property
    def q(self) -> np.ndarray:
        """ψ(s, w')·w' (N, actions), on which GPI-T acts."""
        return gpi_values(self.target_psi[:, None], self.target)

    @cached_property
    def lower(self) -> np.ndarray:
        """L (N, actions), on which GPI-S acts."""
        return gpi_values(self.source_psi, self.target)

    @cached_property
    def upper(self) -> np.ndarray:
        """U (N, actions); +inf where there is no bound."""
        return self._upper(self.source_psi, self.target)
