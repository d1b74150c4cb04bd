"""Choosing each algorithm's configuration on the source tasks."""
