"""Selectors: the ways to choose sizes."""
