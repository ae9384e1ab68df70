"""Nonlinear reduction: the linear methods, on kernel features."""
