"""Arithmetic compiled by Numba. It knows arrays and nothing about reinforcement learning."""
