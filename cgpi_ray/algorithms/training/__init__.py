"""The loop that trains any algorithm: it owns the environment, the seeds and the checkpoints."""
