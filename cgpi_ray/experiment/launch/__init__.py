"""Checking a sweep's settings and code before anything starts."""
