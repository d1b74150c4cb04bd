"""Runs: what defines one, and what is stored of it under runs/KEY."""
