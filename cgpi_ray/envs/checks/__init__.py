"""Checks on what an environment returns."""
