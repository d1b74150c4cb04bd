"""The method's equations, as small pure functions."""
