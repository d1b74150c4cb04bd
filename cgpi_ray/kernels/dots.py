"""Dot products over a table (rows, groups, choices, d), without the temporary arrays that NumPy would make."""

import numpy as np
from numba import njit


@njit(cache=True)
def max_dot(table: np.ndarray, weights: np.ndarray, values: np.ndarray) -> None:
    """values = np.einsum("ngcd,nd->ngc", table, weights).max(axis=1)"""
    rows, groups, choices, d = table.shape
    values[:] = -np.inf
    for n in range(rows):
        for group in range(groups):
            for choice in range(choices):
                value = 0.0
                for i in range(d):
                    value += table[n, group, choice, i] * weights[n, i]
                values[n, choice] = max(values[n, choice], value)


@njit(cache=True)
def group_dots(table: np.ndarray, weights: np.ndarray, values: np.ndarray) -> None:
    """values = np.einsum("ngcd,gd->ncg", table, weights)"""
    rows, groups, choices, d = table.shape
    for n in range(rows):
        for group in range(groups):
            for choice in range(choices):
                value = 0.0
                for i in range(d):
                    value += table[n, group, choice, i] * weights[group, i]
                values[n, choice, group] = value
