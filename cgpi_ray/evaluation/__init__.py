"""Trained agents, test-time methods and batched rollouts."""
