"""Normalisation, aggregates and intervals."""
