"""Python's, NumPy's and torch's global generators, as a user's algorithm sees them."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from cgpi_ray.algorithms.randomness import Stream, generator

_numpy: Any = np.random  # its stubs lack get_bit_generator and set_bit_generator


class GlobalGenerators:
    """A seeded set of its own for the algorithm, so that its draws never move the environment's, nor the reverse.

    The set that is not in use is parked here, which between steps is the algorithm's.
    """

    def __init__(self, seed: int) -> None:
        own = int(generator(seed, Stream.GLOBALS).integers(2**31))
        self.python, self.numpy = random.Random(own).getstate(), np.random.MT19937(own)
        self.torch = torch.Generator().manual_seed(own).get_state()

    def _swap(self) -> None:
        parked = self.python, self.numpy, self.torch
        self.python, self.numpy = random.getstate(), _numpy.get_bit_generator()
        self.torch = torch.default_generator.get_state()
        random.setstate(parked[0])
        _numpy.set_bit_generator(parked[1])
        torch.default_generator.set_state(parked[2])

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def parked_during(self, call: Callable[[int], Any]) -> Callable[[int], Any]:
        """For a call to the environment from inside `in_use`."""

        def parked(argument: int) -> Any:
            self._swap()
            try:
                return call(argument)
            finally:
                self._swap()

        return parked

    @staticmethod
    def end_step() -> None:
        """NumPy keeps a spare normal number that no checkpoint holds. This drops it."""
        _numpy.set_bit_generator(_numpy.get_bit_generator())
