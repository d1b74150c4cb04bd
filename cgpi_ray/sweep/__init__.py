"""The plan, the Tune trainable, the search and the evaluation pool."""
