"""The study folder: the one source of truth."""
