"""Posterior distributions of y, and the fits that have one."""
