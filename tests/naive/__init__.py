"""Slow, obvious twins of the fast routines, written from the formulas with NumPy and SciPy alone."""
