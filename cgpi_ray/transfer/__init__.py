"""Test-time methods and batched rollouts."""
