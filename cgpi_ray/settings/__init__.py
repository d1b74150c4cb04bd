"""Validated settings, free of heavy imports."""
