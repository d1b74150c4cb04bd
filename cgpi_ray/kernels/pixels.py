"""Stacks of RGB frames as a convolution's input."""

import numpy as np
from numba import njit

STACK, COLOURS = 4, 3
"""Constants, so that the loop over a pixel unrolls."""
_SCALE, _ONE = np.float32(2 / 255), np.float32(1)


@njit(cache=True)
def interleaved(frames: np.ndarray) -> np.ndarray:
    """Frames (N, stack, height, width, 3) as (N, height, width, stack × 3) in [-1, 1]. Torch does this slowly."""
    count, _, height, width, _ = frames.shape
    planes = frames.reshape(count, STACK, height * width * COLOURS)
    pixels = np.empty((count, height * width * STACK * COLOURS), np.float32)
    for n in range(count):
        source, row = planes[n], pixels[n]
        for place in range(height * width):
            for frame in range(STACK):
                for colour in range(COLOURS):
                    value = np.float32(source[frame, place * COLOURS + colour])
                    row[(place * STACK + frame) * COLOURS + colour] = value * _SCALE - _ONE
    return pixels.reshape(count, height, width, STACK * COLOURS)
